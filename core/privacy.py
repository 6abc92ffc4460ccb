"""Exact accounting for Gaussian noise, and the noise itself.

Every release is a sum with L2 sensitivity 1 plus noise of deviation 1/μ. Such releases compose
exactly, also when each is chosen after seeing the last: their μ² add (Gaussian differential
privacy, Dong, Roth and Su). So a budget is an amount of μ², and a ledger is a sum.
"""

import math
import os
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray


@lru_cache(maxsize=64)
def budget_for(epsilon: float, delta: float) -> float:
    """The most μ² that is still (ε, δ)-DP."""
    if epsilon == math.inf:
        return math.inf
    mu, _ = _bisect(lambda mu: _delta(mu, epsilon) > delta, upper=40)
    return mu**2


@lru_cache(maxsize=256)
def epsilon_spent(budget: float, delta: float) -> float:
    """The least ε for which this much μ² is (ε, δ)-DP."""
    if budget == 0:
        return 0.0
    _, epsilon = _bisect(lambda epsilon: _delta(math.sqrt(budget), epsilon) <= delta, upper=700)
    return epsilon


def secure_uniform(count: int) -> NDArray[np.float64]:
    """From the operating system's CSPRNG, in (0, 1]."""
    words = np.frombuffer(os.urandom(8 * count), np.uint64)
    return ((words >> np.uint64(11)) + 1.0) * 2.0**-53


def secure_normal(count: int) -> NDArray[np.float64]:
    radius = np.sqrt(-2 * np.log(secure_uniform(count)))
    return np.asarray(radius * np.cos(2 * np.pi * secure_uniform(count)))


def _delta(mu: float, epsilon: float) -> float:
    def tail(x: float) -> float:
        return 0.5 * math.erfc(x / math.sqrt(2))

    return tail(epsilon / mu - mu / 2) - math.exp(epsilon) * tail(epsilon / mu + mu / 2)


def _bisect(reached: Callable[[float], bool], upper: float) -> tuple[float, float]:
    lower = 0.0
    for _ in range(60):
        middle = (lower + upper) / 2
        lower, upper = (lower, middle) if reached(middle) else (middle, upper)
    return lower, upper
