"""Ranks the signatures that a host has not had."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec

if TYPE_CHECKING:
    from forewarn.agent.rules import Rule
    from forewarn.core.version import SharedVersion


class NewSignature(NamedTuple):
    signature: str
    probability: float
    """Given that the host next gets a signature that is new to it."""
    federation_share: float
    new_to_site: bool


class NewSignatures:
    def __init__(self, rules: Mapping[str, "Rule"]) -> None:
        self._counts: Counter[str] = Counter()

    def use_version(self, version: "SharedVersion | None") -> None:
        self._version = version

    def learn(self, had: Sequence[str], signature: str, source: str | None) -> None:
        if signature in self._counts or len(self._counts) < 4096:
            self._counts[signature] += 1

    def rank(self, had: Sequence[str], source: str | None, k: int) -> list[NewSignature]:
        old = set(had)
        fresh = [(s, n) for s, n in self._counts.most_common() if s not in old]
        total = 1 + sum(n for _, n in fresh)
        return [NewSignature(s, n / total, 0.0, False) for s, n in fresh[:k]]

    def snapshot(self) -> bytes:
        return msgspec.msgpack.encode(self._counts)

    def restore(self, data: bytes) -> None:
        self._counts = Counter(msgspec.msgpack.decode(data, type=dict[str, int]))
