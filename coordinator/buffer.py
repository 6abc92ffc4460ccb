"""Which waiting updates make the next version, and at what weights."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from forewarn.core.packing import MAX_WEIGHT_IN_SUM
from forewarn.core.policy import MOST_MEMBERS

FRESH_VERSIONS = 4
DECAY_PER_VERSION = 0.05
STALE_VERSIONS = 40
_SUMS_PER_SLOT = 4


class Cohort(NamedTuple):
    """Only updates under one key and one gate can be added."""

    epoch: bytes
    gate: int


class Waiting(NamedTuple):
    digest: bytes
    member: str
    cohort: Cohort
    base: int
    delay_ms: int
    received: float


class Selection(NamedTuple):
    updates: list[Waiting]
    weights: list[int]
    factor: float
    """The weight that MAX_WEIGHT_IN_SUM stands for."""


def buffer_size(members: int, least: int) -> int:
    """K grows with the membership, or most updates of a large federation would arrive stale."""
    return max(least, min(math.ceil(members / _SUMS_PER_SLOT), MOST_MEMBERS))


def staleness(base: int, current: int, members: int) -> float:
    """Past the largest K, versions come faster than members can follow, so each counts for less."""
    return (current - base) / max(1.0, members / (_SUMS_PER_SLOT * MOST_MEMBERS))


def decay(versions_behind: float) -> float:
    if versions_behind <= FRESH_VERSIONS:
        return 1.0
    return math.exp(-DECAY_PER_VERSION * versions_behind)


def alpha(delay_ms: int) -> float:
    return 1.0 if delay_ms < 50 else 0.85 if delay_ms < 150 else 0.7 if delay_ms < 300 else 0.5


def select(waiting: Iterable[tuple[Waiting, float]], size: int) -> Selection | None:
    """`size` members' updates whose weights are within a factor of 2; the lightest go first."""
    cohorts: dict[Cohort, list[tuple[float, Waiting]]] = defaultdict(list)
    for update, weight in sorted(waiting, key=lambda pair: pair[0].received):
        cohorts[update.cohort].append((weight, update))
    for weighted in cohorts.values():
        for lightest in sorted({weight for weight, _ in weighted}):
            if alike := _alike(weighted, lightest, size):
                factor = max(weight for weight, _ in alike)
                weights = [round(MAX_WEIGHT_IN_SUM * weight / factor) for weight, _ in alike]
                return Selection([update for _, update in alike], weights, factor)
    return None


def _alike(
    weighted: Sequence[tuple[float, Waiting]], lightest: float, size: int
) -> list[tuple[float, Waiting]]:
    chosen: dict[str, tuple[float, Waiting]] = {}
    for weight, update in weighted:
        if lightest <= weight <= 2 * lightest:
            chosen.setdefault(update.member, (weight, update))
            if len(chosen) == size:
                return list(chosen.values())
    return []
