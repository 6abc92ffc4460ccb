"""Follows every source from alert to alert."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
from numpy.typing import NDArray

from forewarn.agent.alert import Alert
from forewarn.agent.attackers.destinations import IPV4_ADDRESSES, Destinations, number_of
from forewarn.agent.attackers.ranker import ACTUAL, EXCLUDED, NOTHING, OWN_FACTS, Context, Ranker
from forewarn.agent.attackers.results import NextHost, Sent, SourceForecast, Visit
from forewarn.agent.attackers.sources import Leg, Source, Sources
from forewarn.agent.forecast.explain import iso_time
from forewarn.agent.forecast.results import Candidate
from forewarn.agent.forecast.saved import ArrayPart, array_parts, batches
from forewarn.agent.forecast.site import Site
from forewarn.core.runtime.clock import DAY
from forewarn.core.runtime.deferred import Deferred

_SOURCE, _SIGNATURE, _SIGNATURES, _HOST, _EARLIER_HOST, _ADDRESS, _FACTS = range(
    OWN_FACTS, OWN_FACTS + 7
)
_FOR_HOSTS = (
    Context(_SOURCE),
    Context(_SOURCE, kept_per_visit=0.99),
    Context(_SOURCE, _HOST, address=_HOST),
    Context(_SOURCE, _SIGNATURE),
    Context(_HOST, kept_per_visit=0.95, address=_HOST),
    Context(_EARLIER_HOST, address=_EARLIER_HOST),
    Context(NOTHING, kept_per_visit=0.95),
    Context(_SOURCE, origin=_ADDRESS),
    Context(NOTHING, origin=_ADDRESS, kept_per_visit=0.99),
)
_FOR_SIGNATURES = (
    Context(_SOURCE),
    Context(_SOURCE, _SIGNATURES),
    Context(_SIGNATURES, kept_per_visit=0.99),
    Context(_SIGNATURE, kept_per_visit=0.99),
    Context(_SIGNATURE, _HOST, address=_HOST),
)
LESSONS_AT_ONCE = 4096
SECONDS_PER_LESSON = 0.25
"""Past so many at once, alerts are learned from at this pace. All enter their source's record."""
_EXPIRE_EVERY = 32


class Pace(msgspec.Struct, array_like=True, gc=False):
    alerts: int = 0
    wiped_before: float = 0.0
    lessons: float = LESSONS_AT_ONCE
    """How many may be taken now."""
    last_lesson: float = 0.0


class TrackerPart(msgspec.Struct, tag=True):
    sources: list[Source] = []
    names: list[tuple[int, tuple[str, float]]] = []
    pace: Pace | None = None


class Attackers:
    """Asking changes no answer: two trackers that observe the same alerts answer alike."""

    def __init__(self, site: Callable[[], Site], limit: int) -> None:
        self._site, self._limit = site, limit
        self.alerts = Deferred(self._follow)
        self.restore([])

    @property
    def sources(self) -> Sources:
        self.alerts.catch_up()
        return self._sources

    def observe(self, alert: Alert, now: float, swept: bool) -> None:
        site = self._site()
        self.alerts.call(alert, now, swept, site.latest, site.kept_from)

    def order_by_date(self, now: float) -> None:
        self.sources.order_by_date(now)
        self._destinations.date_back(now)

    def predict(self, address: str, k: int = 3) -> SourceForecast:
        if (source := self.sources.roster.get(address)) is None:
            return SourceForecast(address, 0)
        likely = self._next_signatures(source, k)
        sent, path = self._summary(source.legs())
        times = self._date(source.first), self._date(source.seen)
        listed = sum(visit.alerts for visit in path)
        hosts = self.next_hosts(address, k)
        return SourceForecast(address, source.alerts, likely, hosts, *times, sent, path, listed)

    def ahead(self, address: str, k: int = 3) -> tuple[list[Candidate], list[str]]:
        """Only what it will send, and where."""
        source, hosts = self.sources.roster.get(address), self.next_hosts(address, k)
        return self._next_signatures(source, k) if source else [], [one.host for one in hosts]

    def next_hosts(self, address: str, k: int = 3) -> list[NextHost]:
        if (source := self.sources.roster.get(address)) is None:
            return []
        facts = _facts(source)
        facts[EXCLUDED] = source.destination
        return [
            NextHost(name, chance)
            for number, chance in self._hosts.rank(facts, k + 2)
            if (name := self._destinations.name(number)) and name != address
        ][:k]

    def forget(self, address: str) -> None:
        number = number_of(address)
        self.sources.forget(address, number)
        self._destinations.names.pop(number, None)
        self._hosts.forget_follower(number)
        for ranker in (self._hosts, self._signatures):
            ranker.forget_contexts(number)

    def snapshot(self) -> Iterator[bytes]:
        self.alerts.catch_up()
        parts = chain(
            [TrackerPart(pace=self._pace)],
            (TrackerPart(sources=some) for some in batches(self.sources.roster)),
            (TrackerPart(names=some) for some in batches(self._destinations.names.items())),
            array_parts(self._arrays()),
        )
        return map(msgspec.msgpack.encode, parts)

    def restore(self, parts: Iterable[bytes]) -> None:
        self.alerts.catch_up()
        self._sources, self._destinations = Sources(self._limit), Destinations(self._limit)
        self._hosts = Ranker(_FOR_HOSTS, _FACTS, rows=1 << 15)
        self._signatures = Ranker(_FOR_SIGNATURES, _FACTS, rows=1 << 15)
        self._pace = Pace()
        for part in map(msgspec.msgpack.Decoder(TrackerPart | ArrayPart).decode, parts):
            if isinstance(part, ArrayPart):
                part.fill(self._arrays())
                continue
            self._pace = part.pace or self._pace
            self._destinations.names.update(part.names)
            for source in part.sources:
                self._sources.admit(source)

    def _follow(self, alert: Alert, now: float, swept: bool, id_: int, before: float) -> None:
        pace = self._pace
        pace.alerts += 1
        if not pace.alerts % _EXPIRE_EVERY:
            self._expire(now, before)
        if (address := alert.src) is None or not (name := destination_of(alert)):
            return
        sources, destination = self._sources, self._destinations.note(name, now)
        source = sources.roster.get(address)
        if source is not None and source.seen < before:
            sources.remove(source)  # On a quiet site, it may be back before its turn to expire.
            source = None
        if source is None:
            source = sources.admit(Source(address, pace.alerts, now))
        elif (lessons := pace.lessons + abs(now - pace.last_lesson) / SECONDS_PER_LESSON) >= 1:
            pace.lessons, pace.last_lesson = min(lessons, LESSONS_AT_ONCE) - 1, now
            sources.expire_legs(source, before)
            facts = _facts(source, int(now), swept)
            facts[ACTUAL] = id_
            self._signatures.learn(facts)
            if destination != source.destination:
                facts[ACTUAL], facts[EXCLUDED] = destination, source.destination
                self._hosts.learn(facts)
        if destination != source.destination:
            source.earlier_destination, source.destination = source.destination, destination
        source.earlier_signature, source.signature = source.signature, id_
        source.alerts, source.seen = source.alerts + 1, now
        sources.roster.touch(source, source.alerts > 1)
        sources.add_leg(source, now, swept)

    def _next_signatures(self, source: Source, k: int) -> list[Candidate]:
        site, likely = self._site(), []
        for id_, chance in self._signatures.rank(_facts(source), 2 * k):
            if (signature := site.signatures.find(id_)) is not None:
                likely.append(Candidate(signature.name, *site.described(signature), chance))
        return likely[:k]

    def _summary(self, legs: Iterable[Leg]) -> tuple[list[Sent], list[Visit]]:
        site = self._site()
        sent: dict[str, Sent] = {}
        visits: dict[str, list[tuple[float, float, int, str]]] = {}
        for number, id_, alerts, first, last in legs:
            name, signature = self._destinations.name(number), site.signatures.find(id_)
            if name is None or signature is None:
                continue
            visits[name] = visits.pop(name, [])
            visits[name].append((first, last, alerts, signature.name))
            if signature.name not in sent:
                sent[signature.name] = Sent(signature.name, *site.described(signature), 0, 0)
            sent[signature.name].alerts += alerts
            sent[signature.name].hosts += 1
        path = []
        for name, rows in visits.items():
            firsts, lasts, counts, signatures = zip(*sorted(rows), strict=True)
            times = self._date(firsts[0]), self._date(max(lasts))
            path.append(Visit(name, *times, sum(counts), list(signatures)))
        return sorted(sent.values(), key=attrgetter("alerts"), reverse=True), path

    def _date(self, time: float) -> str:
        return iso_time(self._site().traffic.clock.on_calendar(time))

    def _expire(self, now: float, before: float) -> None:
        self._sources.expire(before)
        self._destinations.expire(before)
        if abs(before - self._pace.wiped_before) > DAY:
            self._pace.wiped_before = before
            self._hosts.expire(before, now)
            self._signatures.expire(before, now)
            for source in self._sources.roster:
                self._sources.expire_legs(source, before)

    def _arrays(self) -> list[NDArray[Any]]:
        return [*self._hosts.arrays(), *self._signatures.arrays()]


def destination_of(alert: Alert) -> str | None:
    """A log that names no destination may still name the host that it is about."""
    return alert.dst or (alert.host if alert.host != alert.src else None)


def _facts(source: Source, now: int = 0, swept: bool = False) -> list[int]:
    """The hosts of a sweep get no rows, which would crowd out those of real hosts."""
    last = source.destination
    return [
        0,
        now,
        int(source.seen),
        -1,
        0,
        source.serial,
        source.signature,
        source.signature << 31 | source.earlier_signature,
        -1 if swept else last,
        -1 if swept else source.earlier_destination,
        last if last < IPV4_ADDRESSES else -1,
    ]
