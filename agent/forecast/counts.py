"""What followed each context: fading counts in one hashed table of fixed size."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ROWS = 1 << 18
WAYS = 4
KEPT = 8
"""Signatures counted in one context."""
DECAY_PER_VISIT = 0.995
DECAY_WHEN_CROWDED = 0.98
HALF_LIFE_SECONDS = 30 * 86_400.0
# A context's lease runs this many alerts longer each time that its count grows e-fold.
_LEASE_STEPS = 20_000

_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_SHIFT = np.uint64(64 - (ROWS // WAYS).bit_length() + 1)


class Followers(NamedTuple):
    """One row per context; all zero for a context that is not in the table."""

    rows: NDArray[np.intp]
    keys: NDArray[np.int64]
    signatures: NDArray[np.int32]
    counts: NDArray[np.float32]
    totals: NDArray[np.float32]


class ContextCounts:
    """A new context takes the row whose lease ends first, so nothing is ever pruned or resized."""

    def __init__(self) -> None:
        self._keys = np.zeros((ROWS // WAYS, WAYS), np.int64)
        self._leases = np.zeros((ROWS // WAYS, WAYS), np.float64)
        self._seen = np.zeros(ROWS, np.float32)
        self._signatures = np.zeros((ROWS, KEPT), np.int32)
        self._counts = np.zeros((ROWS, KEPT), np.float32)
        self.arrays: list[NDArray[Any]] = [
            self._keys,
            self._leases,
            self._seen,
            self._signatures,
            self._counts,
        ]

    def look_up(self, keys: NDArray[np.int64], time: float) -> Followers:
        buckets = (keys.view(np.uint64) * _SPREAD >> _SHIFT).view(np.int64)
        found = self._keys.take(buckets, axis=0) == keys[:, None]
        rows = buckets * WAYS + np.where(found, -1.0, self._leases.take(buckets, axis=0)).argmin(1)
        known = self._keys.take(rows) == keys
        kept = np.exp2(np.abs(self._seen.take(rows) - time) / -HALF_LIFE_SECONDS) * known
        counts = self._counts.take(rows, axis=0) * kept[:, None]
        signatures = self._signatures.take(rows, axis=0) * known[:, None]
        totals = counts @ _ONES
        return Followers(rows, keys, signatures, counts, totals)

    def count(self, followers: Followers, signature: int, time: float, step: int) -> None:
        rows, keys, signatures, counts, totals = followers
        cells = np.where(signatures == signature, -1, counts).argmin(1)
        cells += np.arange(0, counts.size, KEPT)
        displaced = counts.take(cells) * (signatures.take(cells) != signature)
        # Without the faster decay, old favourites would keep a full row for themselves.
        decay = np.where(displaced > 0, DECAY_WHEN_CROWDED, DECAY_PER_VISIT).astype(np.float32)
        counts, signatures = counts * decay[:, None], signatures.copy()
        counts.put(cells, counts.take(cells) - displaced * decay + 1)
        signatures.put(cells, signature)
        self._counts[rows], self._signatures[rows] = counts, signatures
        self._keys.put(rows, keys)
        self._leases.put(rows, _LEASE_STEPS * np.log1p(totals, dtype=np.float64) + step)
        self._seen.put(rows, time)


_ONES = np.ones(KEPT, np.float32)
