"""What each source has sent to whom, packed, in bounded memory."""

import struct
from collections.abc import Iterable, Iterator

import msgspec

from forewarn.agent.forecast.roster import Roster
from forewarn.agent.forecast.traffic import address_key
from forewarn.core.runtime.compiled import ByteArray, Bytes, bound, kernel

MOST_LEGS = 512
MEAN_LEGS = 6
_EXPIRED_AT_ONCE = 32
_SWEEP_LEGS = 16
"""A sweep seldom comes back, so only so many legs are searched for it."""

# A leg is all that a source has sent of one signature to one destination.
_LEG = struct.Struct("<qiqdd")
_LEG_BYTES = _LEG.size
_DESTINATION = struct.Struct("<q")
_ROUTE = struct.Struct("<qi")
Leg = tuple[int, int, int, float, float]
"""The destination, the signature, the number of alerts, and the times of the first and last."""


@kernel
def _find_leg(packed: ByteArray, route: Bytes, most: int) -> int:
    """Where it starts, among the latest so many, or -1. `rfind` would try every byte."""
    start = len(packed) - _LEG_BYTES
    while start >= 0 and most:
        same = 0
        while same < len(route) and packed[start + same] == route[same]:
            same += 1
        if same == len(route):
            return start
        start, most = start - _LEG_BYTES, most - 1
    return -1


class Source(msgspec.Struct, array_like=True, gc=False):
    name: str
    serial: int
    """Stands for the source in the counts. Never given twice, so a forgotten source's are lost."""
    first: float
    seen: float = 0.0
    alerts: int = 0
    established: bool | None = False
    signature: int = 0
    earlier_signature: int = 0
    destination: int = -1
    earlier_destination: int = -1
    packed: bytearray = msgspec.field(default_factory=bytearray)
    """Its legs, the latest last."""

    def legs(self) -> Iterator[Leg]:
        return _LEG.iter_unpack(bytes(self.packed))


class Sources:
    def __init__(self, limit: int) -> None:
        self.roster: Roster[Source] = Roster(limit)
        self.by_key: dict[int, Source] = {}
        """By `address_key`, as hosts' histories name them."""
        self._find_leg = bound(_find_leg)
        self._limit, self._bytes = limit, 0
        # The floor lets a small table hold a few sources that have sent very much.
        self._most_bytes = _LEG_BYTES * MEAN_LEGS * max(limit, 10_000)

    def admit(self, source: Source) -> Source:
        self.roster.add(source)
        self.by_key[address_key(source.name)] = source
        self._bytes += len(source.packed)
        self._make_room()
        return source

    def add_leg(self, source: Source, now: float, swept: bool) -> None:
        """Counts an alert of the source's present signature to its present destination."""
        packed, route = source.packed, (source.destination, source.signature)
        start = self._find_leg(packed, _ROUTE.pack(*route), _SWEEP_LEGS if swept else MOST_LEGS)
        if start >= 0:
            _, _, alerts, first, _ = _LEG.unpack_from(packed, start)
            del packed[start : start + _LEG_BYTES]
            packed += _LEG.pack(*route, alerts + 1, first, now)
            return
        packed += _LEG.pack(*route, 1, now, now)
        if len(packed) > MOST_LEGS * _LEG_BYTES:
            del packed[:_LEG_BYTES]
        else:
            self._bytes += _LEG_BYTES
            self._make_room()

    def forget(self, address: str, number: int) -> None:
        if (source := self.roster.get(address)) is not None:
            self.remove(source)
        spelled = _DESTINATION.pack(number)
        for source in self.roster:
            if spelled in source.packed:
                self._set_legs(source, (leg for leg in source.legs() if leg[0] != number))
            if number in (source.destination, source.earlier_destination):
                source.earlier_destination = -1
                source.destination = -1 if source.destination == number else source.destination

    def expire(self, before: float) -> None:
        """Some of those that have been idle for too long."""
        for source in self.roster.idle(before, _EXPIRED_AT_ONCE):
            self.remove(source)

    def order_by_date(self, now: float) -> None:
        for source in self.roster.order_by_date(now):
            source.first = min(source.first, now)
            legs = ((*leg[:3], min(leg[3], now), min(leg[4], now)) for leg in source.legs())
            self._set_legs(source, legs)

    def expire_legs(self, source: Source, before: float) -> None:
        """The earlier destination goes with its last leg."""
        if source.packed and _LEG.unpack_from(source.packed)[-1] < before:
            self._set_legs(source, (leg for leg in source.legs() if leg[-1] >= before))
        packed, earlier = source.packed, source.earlier_destination
        if earlier >= 0 and self._find_leg(packed, _DESTINATION.pack(earlier), MOST_LEGS) < 0:
            source.earlier_destination = -1

    def remove(self, source: Source) -> None:
        self.roster.remove(source.name)
        self.by_key.pop(address_key(source.name), None)
        self._bytes -= len(source.packed)

    def _set_legs(self, source: Source, legs: Iterable[Leg]) -> None:
        packed = bytearray().join(_LEG.pack(*leg) for leg in legs)
        self._bytes += len(packed) - len(source.packed)
        source.packed = packed

    def _make_room(self) -> None:
        while self._bytes > self._most_bytes or len(self.roster) > self._limit:
            self.remove(self.roster.stalest())
