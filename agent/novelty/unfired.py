"""Given that a host's next new signature has never fired at this site: which one will it be?"""

from collections.abc import Callable, Container, Mapping, Sequence, Set
from functools import lru_cache

import msgspec

from forewarn.agent.novelty.evidence import Evidence, Mixture, Outcome, Prediction, Rest
from forewarn.agent.novelty.federated import FederatedGraph
from forewarn.agent.novelty.neighbours import neighbours

_RECENT = 4
_FADE = 0.6
_UNLISTED = Evidence({}, 1.0, Rest.UNLISTED)
_PLAUSIBLE_RULES = 5000
# In the order of `Unfired._evidence`. A site sees few first firings, so its start matters.
_ALONE_WEIGHTS = (1.0, 0.05, 0.05)
_FEDERATED_WEIGHTS = (1.0, 0.02, 0.02, 1.0, 2.0, 1.0, 2.0, 1.5, 1.5)


class UnfiredState(msgspec.Struct):
    latest_firsts: list[str] = []
    """The last few signatures to fire here for the first time, oldest first."""
    alone: Mixture = msgspec.field(default_factory=lambda: Mixture(list(_ALONE_WEIGHTS)))
    federated: Mixture = msgspec.field(default_factory=lambda: Mixture(list(_FEDERATED_WEIGHTS)))


class Unfired:
    """Keeps the site's own opinion apart from the one that the federation has a say in."""

    def __init__(
        self,
        state: UnfiredState,
        fired: Set[str],
        rules: Container[str],
        graph: FederatedGraph | None,
    ) -> None:
        # An older snapshot has no weights for the latest sources.
        state.federated.weights += _FEDERATED_WEIGHTS[len(state.federated.weights) :]
        self._state = state
        self._fired = fired
        self._rules = rules
        self._graph = graph
        self._site_wide: list[Evidence] = []
        self._opinions = lru_cache(maxsize=256 if graph else 2048)(self._form_opinions)

    def opinions(self, had: Sequence[str]) -> tuple[Prediction, Prediction]:
        """Without the federation and with it."""
        recent = tuple(had[-(_RECENT if self._graph else 1) :])
        _, federated = opinions = self._opinions(recent)
        # The site may have forgotten one that the host still has. `federated` lists all of both.
        if federated.scores.keys().isdisjoint(had):
            return opinions
        return self._opinions(recent, frozenset(federated.scores.keys() & had))

    def learn(self, had: Sequence[str], signature: str) -> None:
        """Takes a signature that fires here for the first time, before it counts as fired."""
        state = self._state
        if had:
            evidence = self._evidence(had)
            actual: dict[Outcome, float] = {signature: 1.0, Rest.UNLISTED: 1 / _PLAUSIBLE_RULES}
            state.alone.learn(evidence[: len(_ALONE_WEIGHTS)], self._fired, actual)
            if self._graph is not None:
                state.federated.learn(evidence, self._fired, actual)
        state.latest_firsts = [*state.latest_firsts[1 - _RECENT :], signature]
        self._site_wide = []
        self._opinions.cache_clear()
        if self._graph is not None:
            self._graph.note_fired(signature)

    def _form_opinions(
        self, recent: Sequence[str], forgotten: Set[str] = frozenset()
    ) -> tuple[Prediction, Prediction]:
        state, evidence = self._state, self._evidence(recent)
        alone = federated = state.alone.predict(evidence[: len(_ALONE_WEIGHTS)], self._fired)
        if self._graph is not None:
            federated = state.federated.predict(evidence, self._fired)
        for signature in forgotten:
            alone.scores.pop(signature, None)
            federated.scores.pop(signature, None)
        return alone, federated

    def _evidence(self, had: Sequence[str]) -> list[Evidence]:
        self._site_wide = self._site_wide or self._site_evidence()
        evidence = [_UNLISTED, _around(had[-1:], self._listed_neighbours), *self._site_wide]
        if self._graph is not None:
            recent, alike = had[-_RECENT:], self._graph.alike
            evidence.append(_around(recent, self._graph.related))
            evidence += [_around(recent, alike), _around(self._state.latest_firsts, alike)]
        return evidence

    def _site_evidence(self) -> list[Evidence]:
        graph, firsts = self._graph, self._state.latest_firsts
        near = _around(firsts, self._listed_neighbours)
        if graph is None:
            return [near]
        confirmed = {s: n * graph.belief[s] for s, n in near.counts.items() if s in graph.belief}
        return [near, Evidence(graph.common), Evidence(confirmed), _around(firsts, graph.related)]

    def _listed_neighbours(self, signature: str) -> dict[str, float]:
        return {s: share for s, share in neighbours(signature).items() if s in self._rules}


def _around(recent: Sequence[str], related: Callable[[str], Mapping[str, float]]) -> Evidence:
    """Sums what is related to each recent signature, the latest counting the most."""
    counts: dict[str, float] = {}
    for age, signature in enumerate(reversed(recent)):
        weight = _FADE**age
        for other, share in related(signature).items():
            counts[other] = counts.get(other, 0.0) + weight * share
    return Evidence(counts)
