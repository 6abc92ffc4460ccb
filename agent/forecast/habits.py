"""The recency experts: how lately, how often and how regularly each candidate has come."""

from collections.abc import Sequence
from math import log

import numpy as np
from numpy.typing import NDArray

from forewarn.agent.forecast.signatures import HEAT_DECAY, Signature
from forewarn.agent.forecast.situation import WINDOW, Situation, magnitude

Floats = NDArray[np.float32]

_LAGS = np.arange(WINDOW)
_BY_LAG = np.array(
    [lag == _LAGS for lag in range(6)] + [(1 - keep) * keep**_LAGS for keep in (0.7, 0.9, 0.98)],
    np.float32,
)
_RATES = -1 / np.array([[0.3], [3], [30], [600]], np.float32)


def describe_candidates(
    now: Situation, ids: NDArray[np.int32], signatures: Sequence[Signature]
) -> list[Floats]:
    """Blocks of features, with a column per candidate."""
    came = (now.signature_array[:, None] == ids).astype(np.float32)
    ages = np.abs(now.traffic.clock.now - now.times).astype(np.float32)
    return [
        np.sqrt(_BY_LAG[:, : len(came)] @ came),
        np.log1p(np.exp(_RATES * ages) @ came) / 2,
        *_within_spells(now, came),
        _rhythm(came, ages),
        _elsewhere(now, signatures),
    ]


def describe_situation(now: Situation) -> list[float]:
    past, burst, episode = now.signatures, now.burst.length, now.episode.length
    return [
        1.0,
        magnitude(now.gaps[0]) / 8,
        magnitude(now.elapsed) / 8,
        magnitude(now.traffic.gap) / 8,
        min(now.steps_elapsed, 10_000).bit_length() / 6,
        now.run.bit_length() / 6,
        min(now.host.alerts, 10_000).bit_length() / 8,
        burst % 2,
        log(burst) / 3,
        episode % 2,
        log(episode) / 3,
        past[0] == past[2],
        past[1] == past[3],
        *now.relation,
    ]


def _within_spells(now: Situation, came: Floats) -> list[Floats]:
    lengths = np.array([[now.burst.length], [now.episode.length], [len(came)]], np.float32)
    counted = (_LAGS[: len(came)] < lengths).astype(np.float32) @ came
    counts, lengths, usual = counted[:2], lengths[:2], counted[2] / len(came)
    ahead = [counts - lengths / 2, (counts - lengths * usual) / 2]
    ahead.append((counts - counts.max(1, keepdims=True)) / 2)
    return [np.log1p(counts) / 2, counts % 2, *(np.tanh(lead) * (counts > 0) for lead in ahead)]


def _rhythm(came: Floats, ages: Floats) -> Floats:
    """Whether a candidate is due, going by the interval between its last two times."""
    columns = np.arange(came.shape[1])
    last = came.argmax(0)
    once = came[last, columns]
    came[last, columns] = 0
    before = came.argmax(0)
    twice = came[before, columns]
    ago = ages.take(last)
    interval = np.abs(ages.take(before) - ago)
    overdue = np.log((ago + 0.02) / (interval + 0.02))
    return np.array(
        [
            once,
            once / (1 + np.log1p(ago * 10) / 3),
            once / np.sqrt(last + 1),
            twice * (before == 2 * last + 1),
            twice * np.exp(-3 * np.abs(overdue)),
            twice * np.tanh(overdue / 2),
            twice * np.log1p(interval * 10) / 6,
        ],
        np.float32,
    )


def _elsewhere(now: Situation, signatures: Sequence[Signature]) -> Floats:
    step, time, since = now.traffic.step, now.traffic.clock.now, now.host.step
    marked = now.attacker_since, now.attacker.signature, now.earlier_distinct[0]
    rows = [
        (
            (step - s.step + 1) ** -0.5,
            3 / (3 + log(1 + 10 * abs(time - s.time))),
            (s.heat * (1 - HEAT_DECAY) * HEAT_DECAY ** (step - s.step)) ** 0.5,
            s.step > since,
            s.id == marked[0],
            s.id == marked[1],
            s.id == marked[2],
        )
        for s in signatures
    ]
    return np.array(rows, np.float32).T
