"""Destinations as numbers. An IPv4 address is its own, so that a sweep's steps can be counted."""

from collections import OrderedDict
from hashlib import blake2b
from socket import AF_INET, inet_ntoa, inet_pton

IPV4_ADDRESSES = 1 << 32
_HASHED = 1 << 57


def number_of(name: str) -> int:
    try:
        return int.from_bytes(inet_pton(AF_INET, name))
    except (OSError, ValueError):
        digest = blake2b(name.encode("utf-8", "replace"), digest_size=7).digest()
        return _HASHED + int.from_bytes(digest)


class Destinations:
    """Keeps the names of the others, the latest last."""

    def __init__(self, limit: int) -> None:
        self.names: OrderedDict[int, tuple[str, float]] = OrderedDict()
        self._limit = limit

    def note(self, name: str, now: float) -> int:
        if (number := number_of(name)) >= IPV4_ADDRESSES:
            self.names[number] = name, now
            self.names.move_to_end(number)
            if len(self.names) > self._limit:
                self.names.popitem(last=False)
        return number

    def name(self, number: int) -> str | None:
        if 0 <= number < IPV4_ADDRESSES:
            return inet_ntoa(number.to_bytes(4))
        return self.names[number][0] if number in self.names else None

    def expire(self, before: float, now: float) -> None:
        while self.names and not before <= next(iter(self.names.values()))[1] <= now:
            name, seen = self.names.popitem(last=False)[1]
            if seen > now:  # Dated by a jump that was taken back.
                self.note(name, now)
