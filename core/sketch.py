"""A signed count-sketch of which signatures host-days had, summed over members and days."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from forewarn.core.errors import PeerError
from forewarn.core.hashing import is_site_local, signature_hashes

ROWS = 4


class SketchSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    width: int = 4096
    budget_share: float = 0.85
    half_life_days: float = 14.0

    @property
    def size(self) -> int:
        return ROWS * self.width


class Sketch(msgspec.Struct, frozen=True):
    counts: bytes
    variance: float
    day: int


def empty_sketch(spec: SketchSpec) -> Sketch:
    return Sketch(bytes(4 * spec.size), 0.0, 0)


def check_sketch(spec: SketchSpec, sketch: Sketch) -> None:
    if len(sketch.counts) != 4 * spec.size:
        raise PeerError("bad sketch", "the sketch's size is not the one that its spec states")
    if not (np.isfinite(np.frombuffer(sketch.counts, "<f4")).all() and 0 <= sketch.variance < 1e30):
        raise PeerError("bad sketch", "the sketch holds a value out of range")


def cells(
    spec: SketchSpec, salt: bytes, signatures: Sequence[str]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    words = np.array([signature_hashes(salt, s)[:ROWS] for s in signatures], np.uint64)
    words = words.reshape(-1, ROWS)
    columns = ((words >> 1) % spec.width).astype(np.intp)
    return columns + spec.width * np.arange(ROWS), np.where(words & 1, 1.0, -1.0) / np.sqrt(ROWS)


class Sketcher:
    def __init__(
        self, spec: SketchSpec, salt: bytes, published: Sketch, slot: int, slots: int
    ) -> None:
        self._spec = spec
        self._salt = salt

    def host_day(self, signatures: Sequence[str]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        shared = [s for s in dict.fromkeys(signatures) if not is_site_local(s)]
        indices, values = cells(self._spec, self._salt, shared)
        return indices.ravel(), values.ravel() / np.sqrt(max(len(shared), 1))


def accumulate(
    spec: SketchSpec,
    published: Sketch,
    total: NDArray[np.float64],
    weights: Sequence[float],
    noise: float,
    day: int,
) -> Sketch:
    kept = 0.5 ** (max(day - published.day, 0) / spec.half_life_days)
    counts = kept * np.frombuffer(published.counts, "<f4") + total
    variance = kept**2 * published.variance + noise**2 * sum(w * w for w in weights)
    return Sketch(counts.astype("<f4").tobytes(), variance, max(day, published.day))
