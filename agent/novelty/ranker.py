"""Ranks the signatures that a host has not had: the forecast's `next_new`."""

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from forewarn.agent.novelty.evidence import NO_EVIDENCE, Evidence, Mixture, Outcome, Rest
from forewarn.agent.novelty.federated import FederatedGraph, RuleIndex
from forewarn.agent.novelty.neighbours import neighbours
from forewarn.agent.novelty.site import MOST_FIRED, SiteCounts
from forewarn.agent.rules import Rule
from forewarn.core.errors import ForewarnError
from forewarn.core.version import SharedVersion

FORMAT = 1
NEW_TO_SITE_WORTH = 10.0
"""What a right warning of a signature that never fired here is worth, against 1 for any other."""

_HEADLINE = 3
_RECENT = 4
_FADE = 0.6
_GOLDEN = 0.6180339887
_UNLISTED = Evidence({Rest.UNLISTED: 1.0})
_LOCAL_WEIGHTS = (1.0, 0.05, 0.05)
_FEDERATED_WEIGHTS = (1.0, 0.02, 0.02, 1.0, 2.0, 1.0, 1.0)


class NewSignature(NamedTuple):
    signature: str
    probability: float
    """Given that the host next gets a signature that is new to it."""
    federation_share: float
    new_to_site: bool


class _Header(msgspec.Struct):
    format: int


class _Learned(_Header):
    site: SiteCounts = msgspec.field(default_factory=SiteCounts)
    events: int = 0
    latest_firsts: list[str] = []
    """The last few signatures to fire here for the first time, oldest first."""
    alone: Mixture = msgspec.field(default_factory=lambda: Mixture(list(_LOCAL_WEIGHTS)))
    federated: Mixture = msgspec.field(default_factory=lambda: Mixture(list(_FEDERATED_WEIGHTS)))


class NewSignatures:
    """The site's own counts share the probability between the signatures that have fired here and
    "one that never has". The rule list and the federation only say which one that will be."""

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self._rules = rules
        self._learned = _Learned(FORMAT)
        self._version: SharedVersion | None = None
        self._index: RuleIndex | None = None
        self._graph: FederatedGraph | None = None
        self._site_wide: list[Evidence] | None = None

    def use_rules(self, rules: Mapping[str, Rule]) -> None:
        self._rules = rules
        self._index = None
        self.use_version(self._version)

    def use_version(self, version: SharedVersion | None) -> None:
        self._version = version
        self._graph = self._site_wide = None
        if version is None:
            return
        index, fired = self._index, self._learned.site.fired
        if (
            index is None
            or (index.spec, index.salt) != (version.sketch_spec, version.salt)
            or len(index.signatures) > len(self._rules) + 2 * MOST_FIRED
        ):
            index = self._index = RuleIndex(version.sketch_spec, version.salt)
            index.include(self._rules)
        index.include(fired)
        self._graph = FederatedGraph(version.sketch, index, fired)

    def learn(
        self, had: Sequence[str], signature: str, source: str | None, last_source: str | None = None
    ) -> None:
        """Takes an alert that is new to its host. `last_source` sent the host's previous one."""
        learned, site = self._learned, self._learned.site
        first_here = signature not in site.fired
        learned.events += 1
        # The weights settle early, and a scan brings thousands of these alerts a second.
        if had and learned.events * _GOLDEN % 1 < max(1000 / learned.events, 1 / 16):
            actual: dict[Outcome, float] = {Rest.NEVER_FIRED: 1.0}
            if not first_here:
                actual = {signature: 1.0, Rest.UNLISTED: 1 / len(site.fired)}
            site.mixture.learn(site.evidence(had, last_source), set(had), actual)
        if first_here:
            self._learn_first(had, signature)
        site.add(had, signature, source)

    def rank(self, had: Sequence[str], source: str | None, k: int) -> list[NewSignature]:
        """`had` is in order of first appearance, and `source` sent the host's last alert.

        The first three are the site's own first choice and the two worth the most, in order of
        probability. The rest follow by worth.
        """
        site, ruled_out = self._learned.site, set(had)
        known, total = _named(site.mixture.scores(site.evidence(had, source), ruled_out), 1.0)
        never_fired = total[Rest.NEVER_FIRED]
        near, shared = self._unfired_evidence(had)
        fired = site.fired.keys()
        unfired, _ = _named(self._learned.alone.scores(near, fired), never_fired)
        own = known | {s: p for s, p in unfired.items() if s not in ruled_out}
        chosen = heapq.nlargest(1, own, key=own.__getitem__)
        without: dict[Outcome, float] = {}
        scores: dict[Outcome, float] = {}
        if self._graph is not None:
            mixture = self._learned.federated
            scores = mixture.scores(near + shared, fired)
            without = mixture.scores(near + [NO_EVIDENCE] * len(shared), fired)
            unfired, _ = _named(dict(scores), never_fired)
        worth = known | {s: NEW_TO_SITE_WORTH * p for s, p in unfired.items() if s not in ruled_out}
        best = heapq.nlargest(max(k, _HEADLINE), worth, key=worth.__getitem__)
        chosen += [s for s in best if s not in chosen]
        ranked = [
            NewSignature(s, known[s], 0.0, False)
            if s in known
            else NewSignature(
                s, unfired[s], 1 - without.get(s, 0) / scores[s] if scores else 0.0, True
            )
            for s in chosen
        ]
        ranked[:_HEADLINE] = sorted(ranked[:_HEADLINE], key=lambda new: -new.probability)
        return ranked[:k]

    def snapshot(self) -> bytes:
        return msgspec.msgpack.encode(self._learned)

    def restore(self, data: bytes) -> None:
        found = msgspec.msgpack.decode(data, type=_Header).format
        if found > FORMAT:
            raise ForewarnError(
                f"the saved counts of new signatures have format {found}, and this Forewarn reads "
                f"up to {FORMAT}; upgrade Forewarn"
            )
        self._learned = msgspec.msgpack.decode(data, type=_Learned)
        self.use_version(self._version)

    def _learn_first(self, had: Sequence[str], signature: str) -> None:
        learned = self._learned
        if had:
            near, shared = self._unfired_evidence(had)
            fired = learned.site.fired.keys()
            actual: dict[Outcome, float] = {signature: 1.0, Rest.UNLISTED: 1 / 5000}
            learned.alone.learn(near, fired, actual)
            if self._graph is not None:
                learned.federated.learn(near + shared, fired, actual)
        learned.latest_firsts = [*learned.latest_firsts[1 - _RECENT :], signature]
        self._site_wide = None
        if self._graph is not None:
            self._graph.note_fired(signature)

    def _unfired_evidence(self, had: Sequence[str]) -> tuple[list[Evidence], list[Evidence]]:
        """From the rule list, and from the federation."""
        graph, firsts = self._graph, self._learned.latest_firsts
        if self._site_wide is None:
            near = _around(firsts, self._listed_neighbours)
            self._site_wide = [near]
            if graph is not None:
                confirmed = {
                    s: n * graph.belief[s] for s, n in near.counts.items() if s in graph.belief
                }
                self._site_wide += [
                    Evidence(graph.common),
                    Evidence(confirmed),
                    _around(firsts, graph.related),
                ]
        near, *shared = self._site_wide
        local = [_UNLISTED, near, _around(had[-1:], self._listed_neighbours)]
        if graph is not None:
            shared.append(_around(had[-_RECENT:], graph.related))
        return local, shared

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


def _named(scores: dict[Any, float], mass: float) -> tuple[dict[str, float], dict[Rest, float]]:
    scale = mass / sum(scores.values())
    rest = {outcome: scores.pop(outcome, 0.0) * scale for outcome in Rest}
    return {s: score * scale for s, score in scores.items()}, rest
