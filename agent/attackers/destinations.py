"""Destinations as numbers. An IPv4 address is its own, so that a sweep's steps can be counted."""

from collections import OrderedDict
from hashlib import blake2b
from itertools import takewhile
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

    def expire(self, before: float) -> None:
        while self.names and next(iter(self.names.values()))[1] < before:
            self.names.popitem(last=False)

    def date_back(self, now: float) -> None:
        ahead = takewhile(lambda item: item[1][1] > now, reversed(self.names.items()))
        self.names.update([(number, (name, now)) for number, (name, _) in ahead])
