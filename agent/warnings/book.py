"""The warnings that were given, and what came of them."""

from collections import OrderedDict
from collections.abc import Iterator
from math import log

import msgspec
from msgspec.structs import replace

from forewarn.agent.forecast.saved import batches
from forewarn.agent.warnings.episodes import (
    HORIZON_SECONDS,
    LEAST_LEAD_SECONDS,
    faded,
    host_of,
    is_useful,
    pair_name,
)
from forewarn.agent.warnings.results import HostWarning, Outcome
from forewarn.core.runtime.clock import DAY

RECORD_SECONDS = 7.0 * DAY
MAX_KEPT = 6000
PAIR_WARNINGS_A_DAY = 6
"""Or a beacon, which is easy to foresee, would crowd out all else."""
MAX_WARNED_PAIRS = 50_000
MOST_RAISED = 0.1
_CORRECTION_RATE = 0.2
_CORRECTION_LIFE_SECONDS = 1.0 * DAY


class Entry(msgspec.Struct, array_like=True, gc=False):
    time: float
    """By the site's clock."""
    warning: HostWarning


class BookPart(msgspec.Struct, tag=True):
    entries: list[Entry] = []
    warned: list[tuple[str, tuple[float, ...]]] = []
    surplus: tuple[float, float] | None = None


class Book:
    def __init__(self) -> None:
        self.open: dict[str, Entry] = {}
        """By pair, oldest first."""
        self._warned: OrderedDict[str, tuple[float, ...]] = OrderedDict()
        self._entries: list[Entry] = []
        # How many more came true than was stated, and when that was last counted.
        self._surplus = 0.0, 0.0

    def add(self, warning: HostWarning, now: float) -> None:
        pair = self._enter(Entry(now, warning))
        self._warned[pair] = (now, *self._warned.get(pair, ())[: PAIR_WARNINGS_A_DAY - 1])
        self._warned.move_to_end(pair)
        if len(self._warned) > MAX_WARNED_PAIRS:
            self._warned.popitem(last=False)
        del self._entries[:-MAX_KEPT]

    def allows(self, pair: str, now: float, repeat_after: float) -> bool:
        if (times := self._warned.get(pair)) is None:
            return True
        spent = len(times) == PAIR_WARNINGS_A_DAY and abs(now - times[-1]) < DAY
        return not (spent or pair in self.open or abs(now - times[0]) < repeat_after)

    def fired(self, pair: str, now: float) -> HostWarning:
        lead = max(now - self.open[pair].time, 0.0)
        return self._settle(pair, "came_true" if is_useful(lead) else "too_soon", lead, now)

    def expire(self, now: float) -> list[HostWarning]:
        over = [pair for pair, entry in self.open.items() if _is_over(entry, now)]
        return [self._settle(pair, "expired", None, now) for pair in over]

    def correction(self, now: float) -> float:
        """In log-odds. Warnings are picked for a high estimate, which tends to be too high.

        An open warning counts by how much of its chance has gone, taking leads to be spread
        evenly on a log scale. Otherwise good news would always arrive first.
        """
        surplus = self._faded_surplus(now)
        for entry in self.open.values():
            age = min(max(now - entry.time, LEAST_LEAD_SECONDS), HORIZON_SECONDS)
            passed = log(age / LEAST_LEAD_SECONDS) / log(HORIZON_SECONDS / LEAST_LEAD_SECONDS)
            stated = entry.warning.probability
            surplus += stated * (1 - passed) / (1 - stated * passed) - stated
        return min(_CORRECTION_RATE * surplus, MOST_RAISED)

    def as_of(self, now: float) -> list[HostWarning]:
        """Oldest first. `now` may be later than the last alert."""
        return [
            replace(entry.warning, outcome="expired")
            if entry.warning.outcome == "open" and _is_over(entry, now)
            else entry.warning
            for entry in self._entries
            if now - entry.time <= RECORD_SECONDS
        ]

    def whole_since(self) -> float:
        return self._entries[0].time if len(self._entries) == MAX_KEPT else 0.0

    def date_back(self, now: float) -> None:
        """After a jump is taken back, or those dated by it would shield the rest from expiry."""
        for entry in self._entries:
            entry.time = min(entry.time, now)
        for pair, times in self._warned.items():
            if max(times) > now:
                self._warned[pair] = tuple(min(time, now) for time in times)

    def drop_before(self, time: float) -> None:
        while self._entries and self._entries[0].time < time:
            del self._entries[0]
        while self._warned and next(iter(self._warned.values()))[0] < time:
            self._warned.popitem(last=False)

    def forget(self, address: str) -> None:
        entries, self._entries, self.open = self._entries, [], {}
        for entry in entries:
            if address in (entry.warning.src, entry.warning.dst):
                entry.warning = replace(entry.warning, src=None, dst=None)
            if entry.warning.host != address:
                self._enter(entry)
        for pair in [pair for pair in self._warned if host_of(pair) == address]:
            del self._warned[pair]

    def parts(self) -> Iterator[BookPart]:
        yield BookPart(surplus=self._surplus)
        yield from (BookPart(entries=some) for some in batches(self._entries))
        yield from (BookPart(warned=some) for some in batches(self._warned.items()))

    def restore(self, part: BookPart) -> None:
        self._surplus = part.surplus or self._surplus
        self._warned.update(part.warned)
        for entry in part.entries:
            self._enter(entry)

    def _enter(self, entry: Entry) -> str:
        pair = pair_name(entry.warning.host, entry.warning.signature)
        self._entries.append(entry)
        if entry.warning.outcome == "open":
            self.open[pair] = entry
        return pair

    def _settle(self, pair: str, outcome: Outcome, lead: float | None, now: float) -> HostWarning:
        entry = self.open.pop(pair)
        entry.warning = replace(entry.warning, outcome=outcome, lead_seconds=lead)
        gained = (outcome == "came_true") - entry.warning.probability
        self._surplus = self._faded_surplus(now) + gained, now
        return entry.warning

    def _faded_surplus(self, now: float) -> float:
        surplus, counted = self._surplus
        return faded(surplus, now - counted, _CORRECTION_LIFE_SECONDS)


def _is_over(entry: Entry, now: float) -> bool:
    """The site's clock goes back when it has taken back a jump."""
    return abs(now - entry.time) > HORIZON_SECONDS
