"""Opens the mixer of a snapshot of format 2, which had more experts than there are now.

Its counts need no migration: an expert that is kept has its number and its keys.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from forewarn.agent.forecast.experts import NEXT
from forewarn.agent.forecast.mixer import CANDIDATES, UNITS

_OWN_EXPERTS, _EXPERTS = 37, 73
_OWN_FEATURES, _FEATURES, _SITUATION = 51, 98, 18
_REMEMBERED = 1024
# Where the two means and the sums of marks that are kept stood, after their group's experts.
_OWN_POOLED = (0, 1, 2, 3, 4, 7, 8, 9, 10, 12)
_NEWS_POOLED = (0, 1, 2, 5, 6, 7, 8, 10)
_RIDGE = 1.0


class OldMixer:
    def __init__(self) -> None:
        self._weights = np.zeros((_FEATURES + _SITUATION + 1, UNITS), np.float32)
        self._examples = np.zeros((_REMEMBERED, CANDIDATES, _FEATURES), np.float32)
        self._alerts = np.zeros(1, np.int64)
        self.arrays: list[NDArray[Any]] = [
            self._weights,
            np.zeros_like(self._weights),
            np.zeros(_FEATURES, np.float32),
            self._examples,
            np.zeros((_REMEMBERED, _SITUATION), np.float32),
            *np.zeros((2, _REMEMBERED), np.int64),
            self._alerts,
        ]

    def carry_over(self, carried: NDArray[np.float32]) -> None:
        """What a dropped feature added to the hidden units passes to the kept ones that tell the
        same, by least squares on the alerts that the old mixer remembered."""
        if not self._alerts.item():
            return
        old = _old_columns()
        examples = self._examples.reshape(-1, _FEATURES).astype(np.float64)
        weights = np.zeros((_FEATURES, UNITS))
        for part in (np.arange(_OWN_FEATURES), np.arange(_OWN_FEATURES, _FEATURES)):
            kept, dropped = (
                np.intersect1d(part, list(old.values())),
                np.setdiff1d(part, list(old.values())),
            )
            known, lost = examples[:, kept], examples[:, dropped] @ self._weights[dropped]
            gained = np.linalg.solve(known.T @ known + _RIDGE * np.eye(len(kept)), known.T @ lost)
            weights[kept] = self._weights[kept] + gained
        carried[: NEXT.layout.candidate] = 0
        carried[list(old)] = weights[list(old.values())]
        carried[NEXT.layout.candidate :] = self._weights[_FEATURES:]


def _old_columns() -> dict[int, int]:
    """Of each of today's features that there was."""
    own, news = ([expert.number for expert in group.experts] for group in NEXT.groups)
    columns = [
        0,
        *(1 + number if number < _EXPERTS else None for number in own),
        *(1 + _OWN_EXPERTS + place for place in _OWN_POOLED),
        *(_OWN_FEATURES - _OWN_EXPERTS + number if number < _EXPERTS else None for number in news),
        *(_OWN_FEATURES - _OWN_EXPERTS + _EXPERTS + place for place in _NEWS_POOLED),
    ]
    return {new: old for new, old in enumerate(columns) if old is not None}
