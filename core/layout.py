"""What an update holds, and how much noise each part gets."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn.core.gate import Gate, passed_weights
from forewarn.core.policy import Policy
from forewarn.core.privacy import budget_for

_COUNTS_SHARE = 0.02


class Parts(NamedTuple):
    counts: NDArray[np.float64]
    """Host-days whose gradient was within the clip norm, and those beyond it."""
    sketch: NDArray[np.float64]
    gradient: NDArray[np.float64]


class Layout:
    """One host-day moves each part by at most 1 in L2, and the parts share one slot's budget."""

    def __init__(self, policy: Policy, gate: Gate) -> None:
        self.passed = passed_weights(policy, gate)
        self.budget = slot_budget(policy)
        sketch_share = policy.sketch.budget_share
        self.counts_noise, self.sketch_noise, self.gradient_noise = (
            1 / math.sqrt(share * self.budget)
            for share in (_COUNTS_SHARE, sketch_share, 1 - sketch_share - _COUNTS_SHARE)
        )
        self._sizes = (2, policy.sketch.size, len(self.passed))
        self.size = sum(self._sizes)

    @property
    def deviations(self) -> NDArray[np.float64]:
        return np.repeat([self.counts_noise, self.sketch_noise, self.gradient_noise], self._sizes)

    def split(self, values: NDArray[np.float64]) -> Parts:
        return Parts(*np.split(values, np.cumsum(self._sizes)[:-1]))


def slot_budget(policy: Policy) -> float:
    return budget_for(policy.epsilon, policy.delta) / policy.slots
