"""The signatures that have fired at this site, each under a small number."""

from collections.abc import Callable, Iterable

import msgspec
import numpy as np

from forewarn.agent.alert import Alert
from forewarn.agent.forecast.roster import Roster

SLOT_MASK = 0xFFFF
_GENERATIONS = 0x7FFF


class Signature(msgspec.Struct, array_like=True, gc=False):
    name: str
    id: int
    """A slot in the low bits, under a generation: old counts do not pass to a slot's next owner."""
    title: str | None = None
    severity: int | None = None
    alerts: int = 0
    established: bool | None = None
    """See `Roster`."""
    newcomers_until: float = 0.0
    """When the new hosts that it has reached will have been paid for; see `Site`."""


class Signatures:
    def __init__(self, limit: int) -> None:
        self.roster: Roster[Signature] = Roster(limit)
        self._by_id: dict[int, Signature] = {}
        self._names: dict[int, str] = {}
        self.find: Callable[[int], Signature | None] = self._by_id.get
        self.owners = np.zeros(SLOT_MASK + 1, np.int64)
        """The id that holds each slot, or 0."""
        self.before_admitting: Callable[[], None] = lambda: None
        """Work that was put off must be done while the ids still mean what they did."""
        self._limit = limit
        self._next_slot = 1

    def restore(self, saved: Iterable[Signature]) -> None:
        for signature in saved:
            self.roster.add(signature)
            self._seat(signature)
            if len(self._by_id) > self._limit:
                self._drop_stalest()

    def names(self, ids: Iterable[int]) -> list[str]:
        return list(filter(None, map(self._names.get, ids)))

    def record(self, alert: Alert) -> Signature:
        signature = self.roster.get(alert.signature) or self._admit(alert.signature)
        signature.title = alert.name or signature.title
        signature.severity = alert.severity or signature.severity
        signature.alerts += 1
        self.roster.touch(signature)
        return signature

    def _admit(self, name: str) -> Signature:
        self.before_admitting()
        if len(self._by_id) < self._limit:
            while self.owners[self._next_slot]:
                self._next_slot += 1
            id_ = self._next_slot
        else:
            id_ = self._drop_stalest().id + SLOT_MASK + 1
            id_ %= _GENERATIONS * (SLOT_MASK + 1)
        self.roster.add(signature := Signature(name, id_))
        return self._seat(signature)

    def _seat(self, signature: Signature) -> Signature:
        self._by_id[signature.id], self.owners[signature.id & SLOT_MASK] = signature, signature.id
        self._names[signature.id] = signature.name
        return signature

    def _drop_stalest(self) -> Signature:
        stalest = self.roster.stalest()
        self.roster.remove(stalest.name)
        self.owners[stalest.id & SLOT_MASK] = 0
        del self._names[stalest.id]
        return self._by_id.pop(stalest.id)
