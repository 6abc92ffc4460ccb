"""What a day's contribution costs a gateway: its updates, each made by a fresh training process."""

import asyncio
import resource
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from forewarn.agent.federation.host_days import HostDays
from forewarn.agent.federation.job import Job
from forewarn.agent.federation.tables import add_tables
from forewarn.agent.federation.trainer import Trainer
from forewarn.agent.store import Store
from forewarn.core.clock import DAY
from forewarn.core.messages import Update
from forewarn.core.policy import Policy
from forewarn.keyholder.protocol import KeySettings
from forewarn.lab.bench.row import Row
from forewarn.lab.federation import FIRST_DAY, Federation
from forewarn.lab.synthetic import synthetic_alerts


def run() -> list[Row]:
    policy, rows = Policy(), []
    for hosts in (100, 1000, 10_000):
        with TemporaryDirectory() as folder, closing(Store(Path(folder))) as store:
            add_tables(store.connection)
            pool, alerts = (
                HostDays(store.connection),
                synthetic_alerts(1, FIRST_DAY, hosts, 2 * hosts),
            )
            with store.transaction():
                pool.add(alerts)
            seconds, size = _one_update(policy, Path(folder, "agent.db"))
        unit = (
            f"CPU s a day, {len({alert.host for alert in alerts}):,} hosts, {len(alerts):,} alerts"
        )
        rows.append(Row(f"contribution_{hosts}", policy.slots * seconds, unit))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    return [
        *rows,
        Row("contribution_bytes", policy.slots * size, "bytes of ciphertext a day"),
        Row("contribution_memory", peak, "MiB, the training process's peak"),
    ]


def _one_update(policy: Policy, database: Path) -> tuple[float, int]:
    federation, updates = Federation(policy, KeySettings()), []

    async def train(job: Job) -> Update:
        trainer = Trainer(database)
        # The federation's time is simulated, and the trainer's deadline is not.
        key = replace(job.key, expiry=time.time() + DAY)
        updates.append(await trainer.train(replace(job, key=key)))
        await trainer.stop()
        return updates[0]

    federation.add_member("member").make_update = lambda job: asyncio.run(train(job))
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    while not updates:
        federation.run(1)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, len(
        updates[0].ciphertexts
    )
