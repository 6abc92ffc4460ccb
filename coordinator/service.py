"""The coordinator's process."""

import asyncio
import time
from contextlib import closing, suppress
from pathlib import Path

from forewarn.coordinator.protocol import CAPACITY, Coordinator
from forewarn.coordinator.status import Activity, status_of
from forewarn.coordinator.store import Store
from forewarn.core.clock import WALL_CLOCK, Clock
from forewarn.core.database import STORAGE_ERRORS, transaction
from forewarn.core.files import sole_owner
from forewarn.core.lifetime import run_together
from forewarn.core.link import Link
from forewarn.core.metrics import Samples, serve_metrics
from forewarn.core.systemd import keep_alive


async def run_coordinator(
    state: Path,
    metrics_port: int | None = None,
    capacity: int = CAPACITY,
    clock: Clock = WALL_CLOCK,
) -> None:
    with closing(Store.load(state)) as store, sole_owner(state):
        coordinator = Coordinator(store, clock, capacity)
        link = Link(
            coordinator,
            lambda: store.founding.credentials(time.time()),
            min(coordinator.pace.tick, 0.5),
        )
        await run_together(
            _report(coordinator, link, store),
            link.run(),
            serve_metrics(metrics_port, lambda: _samples(store, state)),
            keep_alive(),
        )


async def _report(coordinator: Coordinator, link: Link, store: Store) -> None:
    reported = None
    while True:
        with suppress(*STORAGE_ERRORS):
            ring, newest = coordinator.ring, coordinator.ring.newest
            activity = Activity(
                broker_fault=link.fault,
                keyholder_heard=ring.is_heard(time.time()),
                key_bits=newest.public.n.bit_length() if newest else None,
                key_issued=newest.key.issued if newest else None,
                min_members=newest.key.least_members if newest else None,
                unapproved=[
                    one for one in store.roster.active_members() if one not in ring.approved
                ],
                leases=len(coordinator.scheduler.leases.held),
                refused=dict(coordinator.refused),
            )
            if activity != reported:
                with transaction(store.db):
                    store.facts.set("activity", activity)
                reported = activity
        await asyncio.sleep(1)


def _samples(store: Store, state: Path) -> Samples:
    status, now = status_of(store, state), time.time()
    return {
        "budget_epsilon_total": store.updates.epsilon_total,
        "key_rotation_age": status.key_issued and now - status.key_issued,
        "forewarn_broker_connected": status.broker_fault is None,
        "forewarn_refused_total": status.refused,
        "forewarn_model_version": status.version,
        "forewarn_version_age_seconds": now - status.version_time,
        "forewarn_members": status.members,
        "forewarn_updates_waiting": status.updates_waiting,
        "forewarn_leases": status.leases,
        "forewarn_audit_mismatches": status.audit_mismatches,
    }
