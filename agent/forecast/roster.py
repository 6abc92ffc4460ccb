"""A table by name that a flood of one-off names cannot wash out."""

from collections import OrderedDict
from collections.abc import Iterator
from itertools import chain
from typing import Generic, Protocol, TypeVar

SETTLED_ALERTS = 4


class Counted(Protocol):
    name: str
    alerts: int


Entry = TypeVar("Entry", bound=Counted)


class Roster(Generic[Entry]):
    """Entries with few alerts give way first, as long as they hold a fifth of the table."""

    def __init__(self) -> None:
        self._passing: OrderedDict[str, Entry] = OrderedDict()
        self._settled: OrderedDict[str, Entry] = OrderedDict()

    def __len__(self) -> int:
        return len(self._passing) + len(self._settled)

    def __iter__(self) -> Iterator[Entry]:
        """In an order in which `touch` builds the same table again."""
        return chain(self._passing.values(), self._settled.values())

    def get(self, name: str) -> Entry | None:
        return self._settled.get(name) or self._passing.get(name)

    def touch(self, entry: Entry) -> None:
        table = self._passing
        if entry.alerts >= SETTLED_ALERTS:
            table.pop(entry.name, None)
            table = self._settled
        table[entry.name] = entry
        table.move_to_end(entry.name)

    def stalest(self) -> Entry:
        crowded = 4 * len(self._passing) > len(self._settled)
        return next(iter((self._passing if crowded else self._settled).values()))

    def stalest_of_each_kind(self) -> list[Entry]:
        return [next(iter(table.values())) for table in (self._passing, self._settled) if table]

    def remove(self, name: str) -> None:
        self._passing.pop(name, None)
        self._settled.pop(name, None)
