"""The gate: one public list of weight blocks that an update carries, most important first."""

import math

import numpy as np
from numpy.typing import NDArray

from forewarn.core.errors import PeerError
from forewarn.core.policy import Policy

BLOCK = 128
# So few blocks cost next to nothing beside the sketch, so a small model goes whole.
_FREE_BLOCKS = 16
_EXPLORED_SHARE = 0.25

Gate = tuple[int, ...]


def block_count(policy: Policy) -> int:
    return math.ceil(policy.model.parameters / BLOCK)


def gate_size(policy: Policy) -> int:
    blocks = block_count(policy)
    return min(blocks, max(_FREE_BLOCKS, math.ceil(policy.gate_share * blocks)))


def choose_gate(
    policy: Policy, importance: NDArray[np.float64], random: np.random.Generator
) -> Gate:
    """The most important blocks, then some of the rest at random, so that none is shut out."""
    ranked = np.lexsort((random.random(len(importance)), -importance))
    size = gate_size(policy)
    if size == len(ranked):
        return tuple(range(size))
    best = size - math.ceil(_EXPLORED_SHARE * size)
    explored = random.permutation(ranked[best:])[: size - best]
    return tuple(ranked[:best].tolist() + explored.tolist())


def passed_weights(policy: Policy, gate: Gate) -> NDArray[np.intp]:
    """Indices into the flat weights. A block given twice would double a host-day's reach."""
    valid = set(gate).intersection(range(block_count(policy)))
    if not len(gate) == len(valid) == gate_size(policy):
        raise PeerError("bad_gate", f"a gate must list {gate_size(policy)} distinct blocks")
    indices = (np.array(gate, np.intp)[:, None] * BLOCK + np.arange(BLOCK)).ravel()
    return indices[indices < policy.model.parameters]
