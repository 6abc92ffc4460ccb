"""When each signature has started to fire on each host, and which signatures came of which.

An episode is a spell of one signature on one host, with no pause that would leave time to act.
"""

from collections.abc import Iterator
from math import exp
from typing import TypeVar

import msgspec

from forewarn.agent.alert import Alert
from forewarn.agent.forecast.roster import Roster
from forewarn.agent.forecast.saved import batches

LEAST_LEAD_SECONDS = 60.0
HORIZON_SECONDS = 3600.0
MAX_PAIRS = 30_000
MAX_HOSTS = 10_000
MAX_SIGNATURES = 5_000
SLOW_LIFE_SECONDS = 86_400.0
_PAUSES_KEPT = 5
_STARTS_KEPT = 6
_SEQUELS_KEPT = 12
_KEPT_PER_EPISODE = 0.98
_EXPIRED_AT_ONCE = 256


class Remembered(msgspec.Struct, array_like=True, gc=False):
    name: str
    alerts: int = 0
    """Its episodes, by which `Roster` weighs it."""
    established: bool | None = False
    seen: float = 0.0


class Pair(Remembered):
    """One signature on one host."""

    src: str | None = None
    dst: str | None = None
    started: float = 0.0
    lately: float = 0.0
    """Episodes, fading within the horizon. Like `today`, as of `started`."""
    today: float = 0.0
    pauses: tuple[float, ...] = ()
    """Before its last episodes, newest first."""
    repeated: float = 0.0
    """The share of its recent episodes that had more than one alert."""


class HostEpisodes(Remembered):
    lately: float = 0.0
    starts: tuple[tuple[str, float], ...] = ()
    """Of its last episodes, newest first."""


class SignatureEpisodes(Remembered):
    episodes: float = 0.0
    """This and the counts below fade with each episode."""
    returns: float = 0.0
    """Those after which it came back to the host, in time for a warning to be useful."""
    sequels: dict[str, float] = {}
    """Those after which each other signature came in that way."""

    def share(self, count: float) -> float:
        """Of its episodes, held back while they are few."""
        return min(count / (self.episodes + 2), 1.0)


class EpisodesPart(msgspec.Struct, tag=True):
    pairs: list[Pair] = []
    hosts: list[HostEpisodes] = []
    signatures: list[SignatureEpisodes] = []


Entry = TypeVar("Entry", bound=Remembered)


def pair_name(host: str, signature: str) -> str:
    return f"{host} {signature}"


def host_of(pair: str) -> str:
    return pair.partition(" ")[0]


def is_useful(lead: float) -> bool:
    return LEAST_LEAD_SECONDS <= lead <= HORIZON_SECONDS


class Episodes:
    def __init__(self) -> None:
        self.pairs: Roster[Pair] = Roster(MAX_PAIRS)
        self.hosts: Roster[HostEpisodes] = Roster(MAX_HOSTS)
        self.signatures: Roster[SignatureEpisodes] = Roster(MAX_SIGNATURES)

    def start(self, name: str, host: str, alert: Alert, now: float) -> Pair:
        pair = self.pairs.get(name) or _admit(self.pairs, Pair(name), MAX_PAIRS)
        target = self.hosts.get(host) or _admit(self.hosts, HostEpisodes(host), MAX_HOSTS)
        fired = self.signatures.get(alert.signature) or _admit(
            self.signatures, SignatureEpisodes(alert.signature), MAX_SIGNATURES
        )
        for signature, time in target.starts:
            if time > pair.seen and is_useful(now - time):
                self._count_sequel(signature, alert.signature)
        others = [start for start in target.starts if start[0] != alert.signature]
        target.starts = ((alert.signature, now), *others[: _STARTS_KEPT - 1])
        target.lately = faded(target.lately, now - target.seen, HORIZON_SECONDS) + 1

        fired.episodes = fired.episodes * _KEPT_PER_EPISODE + 1
        fired.returns *= _KEPT_PER_EPISODE
        for sequel in fired.sequels:
            fired.sequels[sequel] *= _KEPT_PER_EPISODE
        if pair.alerts:
            fired.returns += is_useful(now - pair.seen)
            pair.pauses = (abs(now - pair.seen), *pair.pauses[: _PAUSES_KEPT - 1])
            pair.repeated += ((pair.seen > pair.started) - pair.repeated) / min(pair.alerts, 4)
        pair.lately = faded(pair.lately, now - pair.started, HORIZON_SECONDS) + 1
        pair.today = faded(pair.today, now - pair.started, SLOW_LIFE_SECONDS) + 1
        pair.started, pair.src, pair.dst = now, alert.src, alert.dst
        _touch(self.pairs, pair, now)
        _touch(self.hosts, target, now)
        _touch(self.signatures, fired, now)
        return pair

    def expire(self, before: float) -> None:
        for roster in (self.pairs, self.hosts):
            for entry in roster.idle(before, _EXPIRED_AT_ONCE):
                roster.remove(entry.name)

    def order_by_date(self, now: float) -> None:
        self.hosts.order_by_date(now)
        for pair in self.pairs.order_by_date(now):
            pair.started = min(pair.started, now)

    def forget(self, address: str) -> None:
        self.hosts.remove(address)
        for pair in list(self.pairs):
            if host_of(pair.name) == address:
                self.pairs.remove(pair.name)
            elif address in (pair.src, pair.dst):
                pair.src = pair.dst = None

    def parts(self) -> Iterator[EpisodesPart]:
        yield from (EpisodesPart(pairs=some) for some in batches(self.pairs))
        yield from (EpisodesPart(hosts=some) for some in batches(self.hosts))
        yield from (EpisodesPart(signatures=some) for some in batches(self.signatures))

    def restore(self, part: EpisodesPart) -> None:
        for pair in part.pairs:
            self.pairs.add(pair)
        for host in part.hosts:
            self.hosts.add(host)
        for signature in part.signatures:
            self.signatures.add(signature)

    def _count_sequel(self, earlier: str, later: str) -> None:
        if (fired := self.signatures.get(earlier)) is not None:
            sequels = fired.sequels
            if later not in sequels and len(sequels) == _SEQUELS_KEPT:
                del sequels[min(sequels, key=sequels.__getitem__)]
            sequels[later] = sequels.get(later, 0.0) + 1


def faded(count: float, seconds: float, life: float) -> float:
    return count * exp(-abs(seconds) / life)


def _admit(roster: Roster[Entry], entry: Entry, limit: int) -> Entry:
    if len(roster) >= limit:
        roster.remove(roster.stalest().name)
    roster.add(entry)
    return entry


def _touch(roster: Roster[Entry], entry: Entry, now: float) -> None:
    entry.alerts, entry.seen = entry.alerts + 1, now
    roster.touch(entry, may_establish=entry.alerts > 1)
