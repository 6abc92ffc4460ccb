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
_EMPHASIS = 2  # They are few, beside the count experts' features.
_RATES = -1 / np.array([[0.3], [3], [30], [600]], np.float32)


def describe_candidates(
    now: Situation, ids: NDArray[np.int32], signatures: Sequence[Signature]
) -> tuple[Floats, Floats]:
    """Features with a column per candidate: from the host's own alerts, and from news."""
    came = (now.signature_array[:, None] == ids).astype(np.float32)
    ages = np.abs(now.times[0] - now.times).astype(np.float32)
    own = [
        np.sqrt(_BY_LAG[:, : len(came)] @ came),
        np.log1p(np.exp(np.maximum(_RATES * ages, -30)) @ came) / 2,
        *_within_spells(now, came),
        (ids == now.earlier_distinct[0])[None],
    ]
    rhythm, due = _rhythm(came, ages, now.elapsed)
    news = [due, _elsewhere(now, signatures)]
    return _EMPHASIS * np.concatenate([*own, rhythm]), _EMPHASIS * np.concatenate(news)


def describe_situation(now: Situation) -> tuple[list[float], list[float]]:
    """From the host's own alerts, and from news."""
    past, burst, episode = now.signatures, now.burst.length, now.episode.length
    own = [
        1.0,
        magnitude(now.gaps[0]) / 8,
        now.run.bit_length() / 6,
        min(now.host.alerts, 10_000).bit_length() / 8,
        burst % 2,
        log(burst) / 3,
        episode % 2,
        log(episode) / 3,
        past[0] == past[2],
        past[1] == past[3],
    ]
    return own, [
        1.0,
        magnitude(now.elapsed) / 8,
        magnitude(now.traffic.gap) / 8,
        min(now.steps_elapsed, 10_000).bit_length() / 6,
        *now.relation,
    ]


def _within_spells(now: Situation, came: Floats) -> list[Floats]:
    lengths = np.array([[now.burst.length], [now.episode.length], [len(came)]], np.float32)
    counted = (_LAGS[: len(came)] < lengths).astype(np.float32) @ came
    counts, lengths, usual = counted[:2], lengths[:2], counted[2] / len(came)
    ahead = [counts - lengths / 2, (counts - lengths * usual) / 2]
    ahead.append((counts - counts.max(1, keepdims=True)) / 2)
    return [np.log1p(counts) / 2, counts % 2, *(np.tanh(lead) * (counts > 0) for lead in ahead)]


def _rhythm(came: Floats, ages: Floats, elapsed: float) -> tuple[Floats, Floats]:
    """Whether a candidate is due, going by the interval between its last two times: as of the
    host's last alert, and as of now."""
    columns = np.arange(came.shape[1])
    last = came.argmax(0)
    once = came[last, columns]
    came[last, columns] = 0
    before = came.argmax(0)
    twice = came[before, columns]
    ago = ages.take(last)
    interval = np.abs(ages.take(before) - ago)
    waited = ago + np.array([[0.02], [elapsed + 0.02]], np.float32)
    overdue = np.log(waited / (interval + 0.02))
    fresh = once / (1 + np.log1p(waited * 10) / 3)
    punctual, late = twice * np.exp(-3 * np.abs(overdue)), twice * np.tanh(overdue / 2)
    regular = twice * (before == 2 * last + 1), twice * np.log1p(interval * 10) / 6
    own = once, once / np.sqrt(last + 1), *regular, fresh[0], punctual[0], late[0]
    return np.array(own, np.float32), np.array([fresh[1], punctual[1], late[1]])


def _elsewhere(now: Situation, signatures: Sequence[Signature]) -> Floats:
    step, time, since = now.traffic.step, now.traffic.clock.now, now.host.step
    marked = now.attacker_since, now.attacker.signature
    rows = [
        (
            (step - s.step + 1) ** -0.5,
            3 / (3 + log(1 + 10 * abs(time - s.time))),
            (s.heat * (1 - HEAT_DECAY) * HEAT_DECAY ** (step - s.step)) ** 0.5,
            s.step > since,
            s.id == marked[0],
            s.id == marked[1],
        )
        for s in signatures
    ]
    return np.array(rows, np.float32).T
