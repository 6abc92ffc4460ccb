"""One source on many hosts is one incident, and takes its alerts out of those hosts' own."""

from copy import copy

import msgspec

from forewarn.agent.incidents.casebook import Casebook
from forewarn.agent.incidents.habits import HOUR
from forewarn.agent.incidents.incident import MAX_TRACES, Incident, Trace

SWEEP_HOSTS = 5
SWEEP_SECONDS = 3 * HOUR
"""A source sweeps once it has reached SWEEP_HOSTS within this time."""
MAX_SOURCES = 4096
MAX_MERGED = 64
_REMEMBERED = 16


class Spread(msgspec.Struct, array_like=True, gc=False):
    """What a source has reached lately."""

    since: float
    hosts: list[str] = []
    """The first SWEEP_HOSTS."""
    incidents: list[str] = []
    """The ids of hosts' own incidents that hold alerts of this source."""

    def remember(self, id_: str) -> None:
        if id_ not in self.incidents:
            self.incidents = [*self.incidents[1 - _REMEMBERED :], id_]


class Spreads:
    """In two generations, so that a flood of sources costs no search for the stalest."""

    def __init__(self) -> None:
        self.young: dict[str, Spread] = {}
        self.old: dict[str, Spread] = {}

    def note(self, source: str, host: str, now: float) -> Spread:
        if (spread := self.young.get(source)) is None:
            if len(self.young) >= MAX_SOURCES:
                self.young, self.old = {}, self.young
            spread = self.young[source] = (
                self.old.pop(source) if source in self.old else Spread(now)
            )
        if abs(now - spread.since) > SWEEP_SECONDS:
            spread = self.young[source] = Spread(now)
        if len(spread.hosts) < SWEEP_HOSTS and host not in spread.hosts:
            spread.hosts.append(host)
        return spread

    def forget(self, address: str) -> None:
        for spreads in (self.young, self.old):
            spreads.pop(address, None)
            for spread in spreads.values():
                if address in spread.hosts:
                    spread.hosts.remove(address)

    def expire(self, before: float) -> None:
        self.young, self.old = (
            {source: spread for source, spread in spreads.items() if spread.since >= before}
            for spreads in (self.young, self.old)
        )


def gather(sweep: Incident, spread: Spread, casebook: Casebook) -> bool:
    """An attack stays with its host, unless the source tries that on many hosts too.

    A host that has answered keeps all of its story. Returns whether anything moved.
    """
    source, kept, moved = sweep.subject, [], False
    owners = [one for one in map(casebook.by_id.get, spread.incidents) if one and not one.sent]
    attacked = sum(
        any(trace.is_attack and source in trace.parties for trace in owner.received.values())
        for owner in owners
    )
    for owner in owners:
        had = len(owner.received)
        for trace in [trace for trace in owner.received.values() if source in trace.parties]:
            if attacked >= SWEEP_HOSTS or not trace.is_attack or trace.signature in sweep.sent:
                _move(trace, owner, sweep)
                casebook.reached_by[owner.subject], moved = sweep, True
        if not owner.received:
            _merge(owner, sweep, casebook)
            continue
        if len(owner.received) < had or source not in owner.parties:
            casebook.unscored[owner.id] = owner
        if source in owner.parties:
            kept.append(owner.id)
    spread.incidents = kept
    if not sweep.score:  # It was opened by its last host, and is to be listed under its first.
        reached = sweep.parties
        sweep.parties = {host: reached[host] for host in spread.hosts if host in reached} | reached
    return moved


def _move(trace: Trace, owner: Incident, sweep: Incident) -> None:
    source = sweep.subject
    alerts = trace.parties.pop(source)
    if (moved := sweep.sent.get(trace.signature)) is None:
        moved = copy(trace)
        moved.sent, moved.alerts, moved.parties = True, 0, {}
        if len(sweep.sent) < MAX_TRACES:
            sweep.sent[trace.signature] = moved
        else:
            sweep.untraced += alerts
    if moved.raise_rarity(trace.rarity):
        moved.host_hours = trace.host_hours
    moved.first, moved.unusual = min(moved.first, trace.first), moved.unusual or trace.unusual
    sweep.count(moved, owner.subject, alerts)
    trace.alerts -= alerts
    if not trace.alerts:
        del owner.received[trace.signature]
    if (left := owner.parties.pop(source, 0) - alerts) > 0:
        owner.parties[source] = left
    sweep.cover(min(owner.start + max(trace.first - owner.opened, 0.0), owner.end))
    sweep.cover(min(owner.start + max(trace.last - owner.opened, 0.0), owner.end))


def _merge(emptied: Incident, sweep: Incident, casebook: Casebook) -> None:
    """A sweep that is just being formed goes on under the id of its first host's incident."""
    casebook.remove(emptied)
    sweep.untraced += emptied.untraced
    sweep.announced = max(sweep.announced, emptied.announced)
    sweep.announced_phase = max(sweep.announced_phase, emptied.announced_phase)
    if not sweep.score and not sweep.merged:
        first_id, emptied.id = emptied.id, sweep.id
        casebook.rename(sweep, first_id)
    if len(sweep.merged) < MAX_MERGED:
        sweep.merged.append(emptied.id)
