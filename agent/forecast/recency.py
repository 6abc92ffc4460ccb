"""The recency experts: how lately and how often each signature has come, here and at the site."""

import numpy as np
from numpy.typing import NDArray

from forewarn.agent.forecast.situation import Situation
from forewarn.agent.forecast.traffic import SITE_LAGS

_HOST_LAGS = 32
_NONE = (0,) * SITE_LAGS
# Where each kind of mark begins.
_SITE, _SINCE, _EARLIER, _ATTACKER, _ATTACKER_SINCE, MARKS = np.cumsum(
    [_HOST_LAGS, SITE_LAGS, SITE_LAGS, 1, 1, 1]
).tolist()


def marks(now: Situation) -> tuple[int, ...]:
    """Signatures that have just come, each of which marks the candidate that it is."""
    site = now.traffic.signatures
    return (
        now.signatures[:_HOST_LAGS]
        + site
        + site[: now.steps_elapsed]
        + _NONE[now.steps_elapsed :]
        + (now.earlier, now.attacker.signature, now.attacker_since)
    )


def _weights(start: int, length: int, first: float, kept: float = 1.0) -> NDArray[np.float64]:
    weights = np.zeros(MARKS)
    weights[start : start + length] = first * kept ** np.arange(length)
    return weights


VOTES = _weights(0, _HOST_LAGS, 0.5, 0.85) + _weights(_SITE, SITE_LAGS, 0.05, 0.8) + 0.001
"""Lets the last alerts stand as candidates, also where they were not learned from."""

OWN_SUMS = [
    *(_weights(mark, 1, 6) for mark in (*range(6), _EARLIER)),
    *(_weights(0, _HOST_LAGS, 20 * (1 - kept), kept) for kept in (0.7, 0.9, 0.98)),
    _weights(0, _HOST_LAGS, 8),
]
"""Each feature is a weighted sum of a candidate's marks."""
NEWS_SUMS = [
    *(_weights(mark, 1, 6) for mark in (_SITE, _SITE + 1, _SITE + 2, _ATTACKER, _ATTACKER_SINCE)),
    *(_weights(_SITE, SITE_LAGS, 20 * (1 - kept), kept) for kept in (0.6, 0.9)),
    _weights(_SITE, SITE_LAGS, 8),
    _weights(_SINCE, SITE_LAGS, 8),
]
