"""Experts on one question, and a mixer that weighs them."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn.agent.forecast.candidates import ELECTION, Marks, Voters, runners_up, seat_voters
from forewarn.agent.forecast.counts import FOLLOWERS, Expert, seat_experts
from forewarn.agent.forecast.mixer import MIXER, Layout, Pace, learned_arrays, start_mixer
from forewarn.agent.forecast.situation import NEWS_FEATURES, OWN_FEATURES
from forewarn.core.runtime.compiled import FloatTable, kernel, record_of

ENSEMBLE = np.dtype([("followers", FOLLOWERS), ("election", ELECTION), ("mixer", MIXER)])
"""Holds one forecast at a time, with all that learning from its outcome needs."""
EnsembleState = Annotated[Any, record_of(ENSEMBLE)]

Chances = dict[int, float]
"""By signature id. What is left of 1 belongs to all others."""


class Panel(NamedTuple):
    pace: Pace
    votes: Marks
    own: Voters
    """On the host's own alerts."""
    news: Voters | None = None
    """On what has happened at the site since."""

    @property
    def groups(self) -> list[Voters]:
        return [self.own, self.news] if self.news else [self.own]

    @property
    def experts(self) -> list[Expert]:
        return [expert for group in self.groups for expert in group.experts]

    @property
    def layout(self) -> Layout:
        features = 1 + sum(group.features for group in self.groups)
        return Layout(features, 1 + self.own.features, OWN_FEATURES + NEWS_FEATURES, OWN_FEATURES)


@kernel
def candidate_of(ensemble: EnsembleState, signature: int) -> int:
    place = ensemble.mixer.size - 1
    while place and ensemble.election.ids[place] != signature:
        place -= 1
    return place  # type: ignore[no-any-return]


class Ensemble:
    """Sets up an array of one ENSEMBLE, and reads the forecast that it holds."""

    def __init__(self, state: NDArray[np.void], panel: Panel, weights: FloatTable) -> None:
        self.followers, self._election, self.mixer = (
            state[name][0] for name in ENSEMBLE.names or ()
        )
        seat_experts(self.followers, panel.experts)
        seat_voters(self._election, panel.groups, panel.votes)
        start_mixer(self.mixer, panel.layout, panel.pace, weights)
        self.arrays = learned_arrays(state["mixer"], panel.layout)
        self._size, self._parts = state["mixer"]["size"], state["mixer"]["parts"]
        self._ids, self._chances = self._election["ids"].data, list(self.mixer["chances"])
        self.unnamed = 1.0
        """The chance of a signature that is no candidate, as last read."""

    @property
    def has_news(self) -> bool:
        return bool(self._parts.item() > 1)

    def chances(self) -> Chances:
        chances = self._chances[self._parts.item() - 1].tolist()
        named = dict(zip(self._ids[: self._size.item()].tolist(), chances))  # noqa: B905
        self.unnamed = named.pop(0)
        return named

    def runners_up(self) -> list[int]:
        return runners_up(self._election)
