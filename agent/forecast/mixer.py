"""A small network that weighs the experts, and learns from every alert.

Each forecast is made and learned from twice: without the news, and with it if there is any. So the
mixer also knows what to say straight after an alert, when there can be none.
"""

from math import exp, sqrt
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn.agent.forecast.lanes import LANES, load, multiply_add, store, total, where_above
from forewarn.agent.forecast.situation import NEWS_FEATURES, OWN_FEATURES
from forewarn.core.runtime.compiled import FloatTable, kernel, record_of, whole_lines

CANDIDATES = 12
"""The first stands for all other signatures."""
UNITS = LANES
MOST_FEATURES = 88
"""Of a candidate."""

_NEGLIGIBLE_ERROR = 1e-4
_SITUATION_RATE = 2.5  # times the others', as its features are few
# The mean squares must outlast a long routine. If they fade, the next surprise throws all weights
# far, and the mixer stays unsure of that routine.
_MIN_RENEWAL = 0.0001
# The first unit is linear.
_FLOORS = np.array([[-1e30] + [0] * (UNITS - 1)], np.float32)


class Layout(NamedTuple):
    """How many features a candidate has, and how many the situation.

    Those from the host's own alerts come before those from news. The weights have a row for each
    of a candidate's features, then for each of the situation's, and a last one for the output.
    """

    candidate: int
    own_candidate: int
    situation: int
    own_situation: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.candidate + self.situation + 1, UNITS


class Pace(NamedTuple):
    rate: float
    min_rate: float
    """The rate falls at first, but only so far: the mixer has to follow a site that changes."""
    settling_alerts: int
    alerts_per_step: int
    warming_alerts: int = 1
    """The rate rises over so many, or the first steps would undo the starting weights."""


_SITUATION = OWN_FEATURES + NEWS_FEATURES
_LEARNED = "weights", "squares", "gradient"
MIXER = whole_lines(
    [
        *((name, "f4", (MOST_FEATURES + _SITUATION + 1, UNITS)) for name in _LEARNED),
        ("hidden", "f4", (2 * CANDIDATES, UNITS)),
        ("features", "f4", (CANDIDATES, MOST_FEATURES)),
        ("chances", "f4", (2, CANDIDATES)),
        ("situation", "f4", _SITUATION),
        *((name, "i8", 3) for name in ("candidate_ends", "situation_ends")),
        *((name, "i8") for name in ("size", "parts", "outcome", "alerts")),
        *Pace.__annotations__.items(),
    ]
)
"""Scores each candidate from its own features and the situation's, then takes a softmax.

Its inputs are those features, the `size` of the list of candidates, and 2 `parts` if there is
news, else 1.
"""

Mixer = Annotated[Any, record_of(MIXER)]


def start_mixer(mixer: Mixer, layout: Layout, pace: Pace, weights: FloatTable) -> None:
    mixer["weights"][: len(weights)] = weights
    mixer["candidate_ends"] = 0, layout.own_candidate, layout.candidate
    mixer["situation_ends"] = 0, layout.own_situation, layout.situation
    for name, value in pace._asdict().items():
        mixer[name] = value


def learned_arrays(mixers: NDArray[np.void], layout: Layout) -> list[NDArray[Any]]:
    """Takes an array of one. The weights come first."""
    return [*(mixers[name][0, : layout.shape[0]] for name in _LEARNED), mixers["alerts"]]


@kernel
def score(mixer: Mixer) -> None:
    """Part 0 reads the own features. Part 1 adds the news to the hidden units of part 0."""
    weights, hidden, chances, size = mixer.weights, mixer.hidden, mixer.chances, mixer.size
    features, candidate_ends = mixer.features, mixer.candidate_ends
    situation, situation_ends = mixer.situation, mixer.situation_ends
    output, floors = load(weights, candidate_ends[2] + situation_ends[2]), load(_FLOORS, 0)
    for part in range(mixer.parts):
        common, base = multiply_add(0, 0, 0), part * CANDIDATES
        for at in range(situation_ends[part], situation_ends[part + 1]):
            common = multiply_add(situation[at], load(weights, candidate_ends[2] + at), common)
        first, end = np.uint64(candidate_ends[part]), np.uint64(candidate_ends[part + 1])
        # Two at a time, so that neither sum has to wait for its own last addition.
        for one in range(0, size, 2):
            even = multiply_add(part, load(hidden, one), common)
            odd = multiply_add(part, load(hidden, one + 1), common)
            for at in range(first, end):
                row = load(weights, at)
                even = multiply_add(features[one, at], row, even)
                odd = multiply_add(features[one + 1, at], row, odd)
            store(hidden, base + one, even)
            store(hidden, base + one + 1, odd)

        highest, sum_ = np.float32(-1e30), np.float32(0)
        for one in range(size):
            units = load(hidden, base + one)
            logit = total(multiply_add(where_above(units, floors, units), output, 0))
            chances[part, one], highest = logit, logit if logit > highest else highest
        for one in range(size):
            # Vanishing chances would turn into subnormal numbers, which are very slow.
            below = chances[part, one] - highest
            chances[part, one] = raised = np.float32(exp(below if below > -40 else np.float32(-40)))
            sum_ += raised
        for one in range(size):
            chances[part, one] /= sum_


@kernel
def _add_gradient(mixer: Mixer, outcome: int) -> None:
    """Of the log-loss. It turns the chances into errors."""
    gradient, hidden, errors, size = mixer.gradient, mixer.hidden, mixer.chances, mixer.size
    features, candidate_ends = mixer.features, mixer.candidate_ends
    situation, situation_ends = mixer.situation, mixer.situation_ends
    last = candidate_ends[2] + situation_ends[2]
    output, floors = load(mixer.weights, last), load(_FLOORS, 0)
    for part in range(mixer.parts):
        # Most errors are negligible. The others must still add up to 0, or the weights drift.
        missed, common = np.float32(0), multiply_add(0, 0, 0)
        for one in range(size):
            errors[part, one] *= (errors[part, one] > _NEGLIGIBLE_ERROR) & (one != outcome)
            missed += errors[part, one]
        errors[part, outcome] = -missed
        for one in range(size):
            error = errors[part, one]
            if error != 0:
                units = load(hidden, part * CANDIDATES + one)
                active = where_above(units, floors, units)
                store(gradient, last, multiply_add(error, active, load(gradient, last)))
                slope = where_above(units, floors, multiply_add(error, output, 0))
                common = multiply_add(1, slope, common)
                for at in range(candidate_ends[part + 1]):
                    store(gradient, at, multiply_add(features[one, at], slope, load(gradient, at)))
        for at in range(situation_ends[part + 1]):
            row = candidate_ends[2] + at
            store(gradient, row, multiply_add(situation[at], common, load(gradient, row)))


@kernel
def _descend(mixer: Mixer, rate: float, renewal: float) -> None:
    """One step of RMSProp."""
    weights, squares, gradient = mixer.weights, mixer.squares, mixer.gradient
    first = mixer.candidate_ends[2]
    last = first + mixer.situation_ends[2]
    for row in range(last + 1):
        step = np.float32(rate) * np.float32(_SITUATION_RATE if first <= row < last else 1)
        for unit in range(UNITS):
            slope, square = gradient[row, unit], squares[row, unit]
            square += np.float32(renewal) * (slope * slope + np.float32(1e-6) - square)
            weights[row, unit] -= step * slope / sqrt(square)
            squares[row, unit], gradient[row, unit] = square, 0


@kernel
def learn(mixer: Mixer, outcome: int) -> None:
    """Takes the candidate that came true, once, after `score`."""
    _add_gradient(mixer, outcome)
    mixer.outcome, mixer.alerts = outcome, mixer.alerts + 1
    alerts = mixer.alerts
    if alerts % mixer.alerts_per_step == 0:
        rate = mixer.rate / sqrt(1 + alerts / mixer.settling_alerts)
        rate = rate if rate > mixer.min_rate else mixer.min_rate
        if alerts < mixer.warming_alerts:
            rate *= alerts / mixer.warming_alerts
        renewal = mixer.alerts_per_step / alerts
        _descend(mixer, rate, renewal if renewal > _MIN_RENEWAL else _MIN_RENEWAL)


def untrained_weights(layout: Layout) -> FloatTable:
    random = np.random.default_rng(0)
    weights = np.zeros(layout.shape, np.float32)
    candidate = weights[: layout.candidate]
    candidate[:] = random.normal(0, 0.15 / sqrt(layout.candidate), candidate.shape)
    weights[-1] = random.normal(0, 0.3, UNITS)
    # The linear unit lets the experts vote, those on news for half.
    candidate[:, 0], weights[-1, 0] = 8 / layout.candidate, 1
    candidate[layout.own_candidate :, 0] /= 2
    return weights
