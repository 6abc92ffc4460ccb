"""A small network that weighs the experts, and learns from every alert."""

from itertools import accumulate
from math import prod, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

CANDIDATES = 14
"""The first stands for all other signatures."""
UNITS = 48
REMEMBERED = 512
# Each step learns from the newest alert (stride 0) and from a few remembered ones, more often
# recent than old, with the news and without it.
_STRIDES = np.array([0, 0.6180339887, 0.4142135624, 0, 0.7320508076, 0.2360679775])
_WITH_NEWS = 3
BATCH = len(_STRIDES)
RATE = 0.002
# The rate falls at first, but only so far: the gate has to follow a site that changes.
_SETTLING_STEPS = 300
_LEAST_RATE = RATE / 8
_ABSENT = -1e4


class Inputs(NamedTuple):
    """Features from the host's own alerts come first, and those from news of the site after.

    The situation's first feature of the news is 1. If there is no news, they are all 0.
    """

    candidates: Floats
    situation: Floats
    own_candidate_features: int
    own_situation_features: int


class Gate:
    """Scores each candidate from its own features and the situation's, then takes a softmax."""

    def __init__(self, example: Inputs) -> None:
        candidate_features, situation_features = example.candidates.shape[1], len(example.situation)
        self._own_ends = example.own_candidate_features, example.own_situation_features
        shapes = [
            (candidate_features, UNITS),
            (situation_features, UNITS),
            (UNITS,),
            (candidate_features,),
        ]
        self._weights, self._gradient, self._squares = np.zeros(
            (3, sum(map(prod, shapes))), np.float32
        )
        self._layers, self._slopes = _split(self._weights, shapes), _split(self._gradient, shapes)
        own, _, output, direct = self._layers
        random = np.random.default_rng(0)
        own[:] = random.normal(0, 0.5 / sqrt(candidate_features), own.shape)
        output[:] = random.normal(0, 0.15, UNITS)
        # Before it has learned anything, the gate lets the experts vote.
        direct[:] = 5 / candidate_features

        self._candidates = np.zeros((REMEMBERED, CANDIDATES, candidate_features), np.float32)
        self._situations = np.zeros((REMEMBERED, situation_features), np.float32)
        self._absent = np.zeros((REMEMBERED, CANDIDATES), np.float32)
        self._outcomes = np.zeros((REMEMBERED, CANDIDATES), np.float32)
        self._steps = np.zeros(1, np.int64)
        self.arrays: list[NDArray[Any]] = [
            self._weights,
            self._squares,
            self._candidates,
            self._situations,
            self._absent,
            self._outcomes,
            self._steps,
        ]

    def chances(self, inputs: Inputs) -> Floats:
        own, common, output, direct = self._layers
        hidden = np.maximum(inputs.candidates @ own + inputs.situation @ common, 0)
        return softmax(hidden @ output + inputs.candidates @ direct)

    def learn(self, inputs: Inputs, outcome: int) -> None:
        candidates, situation = inputs.candidates, inputs.situation
        step = int(self._steps[0])
        row, count = step % REMEMBERED, len(candidates)
        self._candidates[row, :count], self._situations[row] = candidates, situation
        self._absent[row, :count], self._absent[row, count:] = 0, _ABSENT
        self._outcomes[row] = 0
        self._outcomes[row, outcome] = 1
        self._steps[0] = step = step + 1
        ago = ((_STRIDES * step % 1) ** 2 * min(step, REMEMBERED)).astype(np.intp)
        self._find_gradient((row - ago) % REMEMBERED)
        self._descend(step)

    def _find_gradient(self, rows: NDArray[np.intp]) -> None:
        own, common, output, direct = self._layers
        candidates = self._candidates.take(rows, axis=0).reshape(BATCH * CANDIDATES, -1)
        situations = self._situations.take(rows, axis=0)
        candidates[_WITH_NEWS * CANDIDATES :, self._own_ends[0] :] = 0
        situations[_WITH_NEWS:, self._own_ends[1] :] = 0
        hidden = (candidates @ own).reshape(BATCH, CANDIDATES, UNITS)
        hidden += (situations @ common)[:, None]
        hidden = np.maximum(hidden, 0).reshape(-1, UNITS)
        logits = (hidden @ output + candidates @ direct).reshape(BATCH, CANDIDATES)
        chances = softmax(logits + self._absent.take(rows, axis=0))
        # Vanishing errors would turn into subnormal numbers, which are very slow.
        errors = (chances + 1 - self._outcomes.take(rows, axis=0)) - 1
        # An alert that had no news must not count twice among those without.
        errors[:_WITH_NEWS] *= situations[:_WITH_NEWS, self._own_ends[1], None]
        errors = errors.ravel()
        inner = errors[:, None] * output * (hidden > 0)
        np.matmul(candidates.T, inner, out=self._slopes[0])
        np.matmul(situations.T, inner.reshape(BATCH, CANDIDATES, UNITS).sum(1), out=self._slopes[1])
        np.matmul(errors, hidden, out=self._slopes[2])
        np.matmul(errors, candidates, out=self._slopes[3])

    def _descend(self, step: int) -> None:
        """RMSProp."""
        gradient, squares = self._gradient, self._squares
        work = gradient * gradient
        work += 1e-8
        work -= squares
        work *= max(0.001, 1 / step)
        squares += work
        gradient /= np.sqrt(squares, out=work)
        gradient *= max(RATE / sqrt(1 + step / _SETTLING_STEPS), _LEAST_RATE)
        self._weights -= gradient


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    raised = np.exp(logits - logits.max(-1, keepdims=True))
    raised /= raised.sum(-1, keepdims=True)
    return np.asarray(raised)


def _split(flat: Floats, shapes: list[Any]) -> list[Floats]:
    pieces = np.split(flat, list(accumulate(map(prod, shapes)))[:-1])
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
