"""The signatures that have fired at this site, each under a small number."""

from collections.abc import Iterable

import msgspec

from forewarn.agent.alert import Alert
from forewarn.agent.forecast.roster import Roster

SLOT_MASK = 0xFFFF
HEAT_DECAY = 0.95
_GENERATIONS = 0x7FFF


class Signature(msgspec.Struct, array_like=True, gc=False):
    name: str
    id: int
    """A slot in the low bits, under a generation: old counts do not pass to a slot's next owner."""
    title: str | None = None
    severity: int | None = None
    alerts: int = 0
    time: float = 0.0
    step: int = 0
    """The number of the site's alert in which it last fired."""
    heat: float = 0.0
    """Its fading count as of that step."""


class Signatures:
    def __init__(self, limit: int) -> None:
        self.roster: Roster[Signature] = Roster()
        self.by_slot: dict[int, Signature] = {}
        self._limit = limit
        self._next_slot = 1

    def restore(self, saved: Iterable[Signature]) -> None:
        for signature in saved:
            self.roster.touch(signature)
            self.by_slot[signature.id & SLOT_MASK] = signature
            if len(self.by_slot) > self._limit:
                self._drop_stalest()

    def find(self, id_: int) -> Signature | None:
        found = self.by_slot.get(id_ & SLOT_MASK)
        return found if found is not None and found.id == id_ else None

    def names(self, ids: Iterable[int]) -> list[str]:
        return [found.name for found in map(self.find, ids) if found is not None]

    def record(self, alert: Alert, time: float, step: int) -> Signature:
        signature = self.roster.get(alert.signature) or self._admit(alert.signature, step)
        signature.title = alert.name or signature.title
        signature.severity = alert.severity or signature.severity
        signature.heat = signature.heat * HEAT_DECAY ** (step - signature.step) + 1
        signature.alerts += 1
        signature.time, signature.step = time, step
        self.roster.touch(signature)
        return signature

    def _admit(self, name: str, step: int) -> Signature:
        if len(self.by_slot) < self._limit:
            while self._next_slot in self.by_slot:
                self._next_slot += 1
            id_ = self._next_slot
        else:
            id_ = self._drop_stalest().id + SLOT_MASK + 1
            id_ %= _GENERATIONS * (SLOT_MASK + 1)
        signature = self.by_slot[id_ & SLOT_MASK] = Signature(name, id_, step=step)
        return signature

    def _drop_stalest(self) -> Signature:
        stalest = self.roster.stalest()
        self.roster.remove(stalest.name)
        return self.by_slot.pop(stalest.id & SLOT_MASK)
