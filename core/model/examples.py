"""Turns one host-day, and nothing else, into training examples."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn.core.model.features import HISTORY, MAX_CANDIDATES, Features, History, extract
from forewarn.core.model.fused import Array
from forewarn.core.model.network import Inputs
from forewarn.core.model.shared_model import SharedModel

MAX_ALERTS = HISTORY
MAX_HOSTS = 10_000
"""Host-days in one update. Past it, one more swaps another out."""
MAX_POSITIONS = 48
_PADDED_POSITIONS = (1, 2, *range(4, MAX_POSITIONS + 1, 4))
# Added to the number of positions, so that a host-day with one alert to predict counts for little.
_DAMPING = 8


class HostDay(NamedTuple):
    """The unit of privacy: one host's alerts of one UTC day, oldest first."""

    signatures: Sequence[str]
    times: Sequence[float]
    sources: Sequence[Hashable]


class Examples(NamedTuple):
    steps: Array
    step_buckets: Array
    candidates: Array
    candidate_buckets: Array
    absent: Array
    """Which candidates are padding."""
    target: Array
    target_buckets: Array
    weight: Array
    """Of each position in the loss; 0 for padding."""

    @property
    def inputs(self) -> Inputs:
        return Inputs(*self[:4])


def examples_of(day: HostDay, model: SharedModel, random: np.random.Generator) -> Examples:
    """Needs two alerts or more. The padded shape depends on this host-day alone."""
    names, signatures = _numbered(day.signatures[:MAX_ALERTS])
    _, sources = _numbered(day.sources[:MAX_ALERTS])
    positions = 1 + np.sort(random.permutation(len(signatures) - 1)[:MAX_POSITIONS])
    history = History(signatures, day.times[:MAX_ALERTS], sources)
    features = extract(history, model.spec.window, positions)
    found = labelled(features, signatures[positions], model, lambda id_: str(names[id_]))

    rows = next(size for size in _PADDED_POSITIONS if size >= len(positions))
    # Without the pattern source nothing reads the candidates, which are most of the bytes.
    grid = (rows, MAX_CANDIDATES if model.spec.pattern else 0)
    return Examples(
        _padded(found.steps, (rows,)),
        _padded(found.step_buckets, (rows,), -1),
        _padded(found.candidates, grid),
        _padded(found.candidate_buckets, grid, -1),
        _padded(found.absent, grid, True),
        _padded(found.target, (rows,)),
        _padded(found.target_buckets, (rows,), -1),
        _padded(found.weight / (len(positions) + _DAMPING), (rows,)),
    )


def labelled(
    features: Features,
    targets: NDArray[np.int64],
    model: SharedModel,
    name_of: Callable[[int], str],
) -> Examples:
    """Each position with the signature that came there, at a weight of 1."""
    absent = features.ids < 0
    absent[:, 0] = False
    return Examples(
        *model.inputs(features, name_of),
        absent=absent,
        target=(features.ids == targets[:, None]).argmax(axis=1),
        target_buckets=model.buckets(targets, name_of),
        weight=np.ones(len(targets), np.float32),
    )


def padded_to_longest(examples: Examples) -> Examples:
    return Examples._make(_padded(field, (MAX_POSITIONS,)) for field in examples)


def without_repeated_steps(examples: Examples) -> Examples:
    """A day's first windows all start at its first alert, so the longest passes through the others.
    Those are left out four at a time, which keeps the shapes few."""
    positions, window, _ = examples.steps.shape
    repeated = (min(positions, window) - 1) // 4 * 4
    for field in (examples.steps[: repeated + 1], examples.step_buckets[: repeated + 1]):
        if field[:-1, 1:].tobytes() != field[1:, :-1].tobytes():
            return examples
    if examples.steps[:repeated, 0].any():
        return examples
    return Examples(examples.steps[repeated:], examples.step_buckets[repeated:], *examples[2:])


def _numbered(values: Sequence[Hashable]) -> tuple[list[Hashable], NDArray[np.int64]]:
    ids: dict[Hashable, int] = {}
    numbered = np.array([ids.setdefault(value, len(ids)) for value in values], np.int64)
    return list(ids), numbered


def _padded(array: Array, leading: tuple[int, ...], fill: int = 0) -> Array:
    padded = np.full((*leading, *array.shape[len(leading) :]), fill, array.dtype)
    kept = tuple(map(slice, map(min, array.shape, padded.shape)))
    padded[kept] = array[kept]
    return padded
