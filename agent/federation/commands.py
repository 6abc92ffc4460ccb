"""What an operator does to a membership: join, leave, offer history, see what has left."""

import asyncio
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

from forewarn.agent.alert import Alert
from forewarn.agent.federation.host_days import HostDays
from forewarn.agent.federation.ledger import DaySpent, Ledger
from forewarn.agent.federation.privacy_floor import PrivacyFloor
from forewarn.agent.federation.tables import add_tables
from forewarn.agent.store import Store
from forewarn.core import joining
from forewarn.core.backup import RESTORED
from forewarn.core.charter import Invitation
from forewarn.core.clock import DAY
from forewarn.core.database import Facts, transaction
from forewarn.core.enrolment import FILE_NAME, Enrolment, load_enrolment
from forewarn.core.errors import ForewarnError, PeerError
from forewarn.core.identity import parse_fingerprint

_ALERTS_PER_TRANSACTION = 2000


def join(state: Path, token: str, keyholder: str, floor: PrivacyFloor) -> Enrolment:
    invitation, pinned = Invitation.from_token(token), parse_fingerprint(keyholder)
    charter = invitation.charter
    if invitation.role != "member":
        raise ForewarnError("this is the key holder's token; ask for one for a member")
    if pinned == charter.federation:
        raise ForewarnError(
            "that is the coordinator's fingerprint; ask the key holder's operator for theirs"
        )
    try:
        floor.check_budget(charter.policy.epsilon, charter.policy.delta)
    except PeerError as error:
        raise ForewarnError(str(error)) from None
    return asyncio.run(joining.join(state, invitation, pinned))


def member_of(state: Path) -> Enrolment:
    enrolment = load_enrolment(state)
    if enrolment is None or enrolment.role != "member":
        raise ForewarnError(f"{state} has joined no federation; see `forewarn agent join --help`")
    return enrolment


def leave(state: Path) -> str | None:
    """Leaves whether or not the coordinator hears of it, and returns why not if it did not.

    The ledger stays: leaving refunds no budget.
    """
    enrolment = member_of(state)
    (state / FILE_NAME).unlink()
    with _database(state) as db:
        ledger = Ledger(db)
        for update in ledger.outbox():
            ledger.settle(update.digest, "withdrawn")
        host_days = HostDays(db)
        while host_days.retire_some(float("inf")):
            pass
    try:
        asyncio.run(joining.say_goodbye(enrolment))
    except ForewarnError as error:
        return str(error)
    return None


def days_spent(state: Path) -> list[DaySpent]:
    if not state.is_dir():
        raise ForewarnError(f"{state} does not exist; give the agent's --state or --config")
    with _database(state) as db:
        return Ledger(db).days()


def offered_days(state: Path) -> list[int]:
    with _database(state) as db:
        return list(Facts(db).get("offered_days", []))


def unspent_days(state: Path, days: Iterable[int]) -> set[int]:
    """Those from before the join of which this state directory has spent nothing."""
    if (state / RESTORED).exists():
        raise ForewarnError(
            "this agent was restored from a backup, and cannot know which days it offered after "
            f"that; if it offered none, delete {state / RESTORED}"
        )
    first_live = member_of(state).joined // DAY - 1
    spent = {one.day for one in days_spent(state)}.union(offered_days(state))
    return {day for day in days if day < first_live and day not in spent}


def offer_history(state: Path, days: set[int], alerts: Iterable[Alert]) -> None:
    """Old host-days join today's pool, so each is spent once, in tomorrow's ordinary slots."""
    pool = int(time.time() // DAY)
    chosen = (alert for alert in alerts if alert.time // DAY in days)
    with _database(state) as db:
        host_days, facts = HostDays(db), Facts(db)
        # Marked first: a run that breaks off may lose days, but never offers one twice.
        with transaction(db):
            if days.intersection(before := facts.get("offered_days", [])):
                raise ForewarnError("some of these days were offered meanwhile; run it again")
            facts.set("offered_days", sorted(days.union(before)))
        while batch := list(islice(chosen, _ALERTS_PER_TRANSACTION)):
            with transaction(db):
                host_days.add(batch, pool)


@contextmanager
def _database(state: Path) -> Iterator[sqlite3.Connection]:
    with closing(Store(state)) as store:
        add_tables(store.connection)
        yield store.connection
