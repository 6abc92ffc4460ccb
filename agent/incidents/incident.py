"""An incident as it is kept."""

from collections.abc import Iterator

import msgspec

from forewarn.agent.incidents import census
from forewarn.agent.incidents.habits import HOUR, Fired
from forewarn.agent.incidents.stages import ATTACK, phase

RELATED_SECONDS = 1200.0
"""A further signature joins an incident for so long after the last that was unusual,"""
NEAR_SECONDS = 180.0
"""or for so long if only the time relates them, or if the incident is an hour old."""
MAX_TRACES = 48
"""In each direction. Past it, the least telling one makes way."""
MAX_PARTIES = 256
MAX_TRACE_PARTIES = 8


class Trace(msgspec.Struct, array_like=True, gc=False):
    """The alerts of one signature in one direction."""

    signature: str
    name: str | None
    severity: int | None
    stage: str | None
    phase: int
    sent: bool
    reply: bool
    """It comes from a service, such as an error page, and is no attack."""
    policy: bool
    rarity: float
    host_hours: float
    site_hours: float
    """In how many hours it had fired before, on the host and anywhere."""
    first: float
    last: float
    """By the site's clock."""
    unusual: bool = False
    alerts: int = 0
    parties: dict[str, int] = {}
    surge: float = 0.0
    burst: int = 0
    peak: float = 0.0
    """The surge's alerts in one hour, and the most that the host had had before."""
    muted: bool = False

    @property
    def is_attack(self) -> bool:
        return self.phase >= ATTACK if self.stage else self.severity == 1 and not self.policy

    def raise_rarity(self, rarity: float) -> bool:
        """Over several hosts, a signature is as rare as on the one that least expected it.

        Returns whether that changed it.
        """
        self.rarity, before = max(self.rarity, rarity), self.rarity
        return rarity > before

    def may_have_reached(self, party: str) -> bool:
        return party in self.parties or len(self.parties) == MAX_TRACE_PARTIES


class Earlier(msgspec.Struct, array_like=True, gc=False):
    """The furthest stage that the host had reached in the day before."""

    id: str
    stage: str
    phase: int
    time: float
    sent: bool = False


class Incident(msgspec.Struct, array_like=True, gc=False):
    id: str
    subject: str
    """The host, or the source of a sweep."""
    start: float
    end: float
    """As its alerts state them. The other times are the site's."""
    opened: float
    news: float
    """When it last had an unusual signature added."""
    active: float
    """When one of its unusual signatures last fired."""
    earlier: Earlier | None = None
    suspicion: float = 0.0
    """What was left of the score of the host's last incident when this one opened."""
    received: dict[str, Trace] = {}
    sent: dict[str, Trace] = {}
    parties: dict[str, int] = {}
    unnamed: list[int] = []
    """A census of the hosts that a sweep has reached beyond its `parties`."""
    untraced: int = 0
    sweep: bool = False
    attacked: bool = False
    first_to_send: bool = False
    """The subject is at home, and had never been the source of an alert."""
    score: float = 0.0
    announced: float = 0.0
    """Its score when it last was."""
    announced_phase: int = 0
    merged: list[str] = []
    """The ids of the incidents that turned out to be part of this sweep."""

    def traces(self) -> Iterator[Trace]:
        """Those that are not muted."""
        for traces in (self.received, self.sent):
            for trace in traces.values():
                if not trace.muted:
                    yield trace

    def furthest(self) -> Trace | None:
        """The unusual trace of the latest stage."""
        staged = (trace for trace in self.traces() if trace.unusual and trace.stage)
        return max(staged, key=lambda trace: (trace.phase, trace.rarity), default=None)

    def takes_more(self, now: float, related: bool = True) -> bool:
        patient = related and now - self.opened < HOUR
        return abs(now - self.news) <= (RELATED_SECONDS if patient else NEAR_SECONDS)

    def cover(self, stated: float) -> None:
        if stated > self.end:
            self.end = stated
        elif stated < self.start:
            self.start = stated

    def count(self, trace: Trace, party: str | None, alerts: int = 1) -> None:
        trace.alerts += alerts
        if party is not None:
            if party in trace.parties:
                trace.parties[party] += alerts
            elif len(trace.parties) < MAX_TRACE_PARTIES:
                trace.parties[party] = alerts
            if party in self.parties:
                self.parties[party] += alerts
            elif len(self.parties) < MAX_PARTIES:
                self.parties[party] = alerts

    def forget(self, address: str) -> None:
        self.parties.pop(address, None)
        if (hashed := census.hash_of(address)) in self.unnamed:
            # Blurred and not dropped, so that the estimate stays.
            self.unnamed[self.unnamed.index(hashed)] = hashed | 0xFFFF
            self.unnamed.sort()
        for traces in (self.received, self.sent):
            for trace in traces.values():
                trace.parties.pop(address, None)

    @property
    def size(self) -> int:
        """In units of about the memory of a trace."""
        return 2 + len(self.received) + len(self.sent) + len(self.parties) // 8


def is_attack(fired: Fired, severity: int | None) -> bool:
    return (
        phase(fired.stage, severity) >= ATTACK
        if fired.stage
        else severity == 1 and not fired.policy
    )
