"""A table by name that a flood of new names cannot wash out."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from itertools import chain, takewhile
from operator import attrgetter
from typing import Generic, Protocol, TypeVar

ESTABLISHED_SHARE = 0.8
_CHALLENGE = 8
"""So many times the stalest established entry's alerts take its place."""
_RELEASED_THRESHOLD = 4


class Counted(Protocol):
    name: str
    alerts: int
    established: bool | None
    """None in a snapshot that does not say: there, four alerts established an entry."""


class Dated(Counted, Protocol):
    seen: float


Entry = TypeVar("Entry", bound=Counted)
DatedEntry = TypeVar("DatedEntry", bound=Dated)


class Roster(Generic[Entry]):
    """Established entries keep their place. The others pass through what room is left."""

    def __init__(self, limit: int) -> None:
        self._places = int(limit * ESTABLISHED_SHARE)
        self._all: dict[str, Entry] = {}
        self.get: Callable[[str], Entry | None] = self._all.get
        self._passing: OrderedDict[str, Entry] = OrderedDict()
        self._established: OrderedDict[str, Entry] = OrderedDict()
        self._maybe_unordered = [self._passing, self._established]
        """As they were restored, or by a demotion."""

    def __len__(self) -> int:
        return len(self._all)

    def __iter__(self) -> Iterator[Entry]:
        """In an order in which `add` builds the same table again."""
        return chain(self._passing.values(), self._established.values())

    def add(self, entry: Entry) -> None:
        if entry.established is None:
            entry.established = entry.alerts >= _RELEASED_THRESHOLD
        (self._established if entry.established else self._passing)[entry.name] = entry
        self._all[entry.name] = entry
        if len(self._established) > self._places:
            self._demote_stalest()

    def touch(self, entry: Entry, may_establish: bool = True) -> None:
        if entry.established:
            self._established.move_to_end(entry.name)
        elif may_establish and self._has_place_for(entry):
            del self._passing[entry.name]
            entry.established = True
            self.add(entry)
        else:
            self._passing.move_to_end(entry.name)

    def stalest(self) -> Entry:
        """The last to arrive is spared, as it is in use."""
        return _first(self._passing if len(self._passing) > 1 else self._established)

    def idle(self: "Roster[DatedEntry]", before: float, most: int) -> Iterator[DatedEntry]:
        """Up to so many of each kind, last seen before that time. The caller removes each."""
        for table in (self._passing, self._established):
            for _ in range(most):
                if not table or (entry := _first(table)).seen >= before:
                    break
                yield entry

    def order_by_date(self: "Roster[DatedEntry]", now: float) -> list[DatedEntry]:
        """Lets no entry shield an older one from `idle`. Those that a jump had dated later than
        now are dated back, and returned."""
        for table in self._maybe_unordered:
            for entry in sorted(table.values(), key=attrgetter("seen")):
                table.move_to_end(entry.name)
        self._maybe_unordered = []
        ahead: list[DatedEntry] = []
        for table in (self._passing, self._established):
            ahead += takewhile(lambda one: one.seen > now, reversed(table.values()))
        for entry in ahead:
            entry.seen = now
        return ahead

    def remove(self, name: str) -> None:
        self._all.pop(name, None)
        self._passing.pop(name, None)
        self._established.pop(name, None)

    def _has_place_for(self, entry: Entry) -> bool:
        full = len(self._established) >= self._places
        return not full or entry.alerts >= _CHALLENGE * _first(self._established).alerts

    def _demote_stalest(self) -> None:
        name, entry = self._established.popitem(last=False)
        entry.established = False
        self._passing[name] = entry
        self._passing.move_to_end(name, last=False)
        self._maybe_unordered = self._maybe_unordered or [self._passing]


def _first(table: OrderedDict[str, Entry]) -> Entry:
    return next(iter(table.values()))
