"""Ranks the signatures that a host has not had: the forecast's `next_new`."""

from collections.abc import Collection, Mapping, Sequence

import msgspec

from forewarn.agent.novelty.evidence import Prediction
from forewarn.agent.novelty.federated import FederatedGraph
from forewarn.agent.novelty.first_firings import FirstFirings
from forewarn.agent.novelty.sightings import Sightings
from forewarn.agent.novelty.site import SiteCounts
from forewarn.agent.novelty.unfired import Unfired, UnfiredState
from forewarn.agent.rules.rule_files import Rule
from forewarn.core.privacy.published import SharedVersion

NEW_TO_SITE_WORTH = 10.0
"""What a right warning of a signature that never fired here is worth, against 1 for any other."""

_HEADLINE = 3


class NewSignature(msgspec.Struct, frozen=True, gc=False):
    signature: str
    probability: float
    """Given that the host next gets a signature that is new to it."""
    federation_share: float
    """How much of the probability would be gone without the federation."""
    new_to_site: bool


class _Learned(msgspec.Struct):
    site: SiteCounts = msgspec.field(default_factory=SiteCounts)
    unfired: UnfiredState = msgspec.field(default_factory=UnfiredState)
    first_firings: FirstFirings = FirstFirings()


class NewSignatures:
    """The site's own counts share the probability between the signatures that have fired here and
    "one that never has". The rule list and the federation only say which one that will be."""

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self._learned = _Learned()
        self.sightings: Sightings | None = None
        self._rules = rules
        self._rebuild()

    @property
    def first_firings(self) -> FirstFirings:
        return self._learned.first_firings

    @property
    def fired(self) -> Collection[str]:
        return self._learned.site.fired

    def use_rules(self, rules: Mapping[str, Rule]) -> None:
        self._rules = rules
        self._rebuild()

    def use_version(self, version: SharedVersion | None) -> None:
        self.sightings = Sightings(version) if version else None
        self._rebuild()

    def learn(
        self,
        had: Sequence[str],
        signature: str,
        source: str | None,
        last_source: str | None = None,
        time: float = 0.0,
    ) -> None:
        """Takes an alert that is new to its host. `last_source` sent the host's previous one."""
        site = self._learned.site
        if signature not in site.fired:
            if had and self.sightings is not None:
                self._score_first_firing(had, signature, last_source)
            self._unfired.learn(had, signature)
        site.learn(had, signature, source, last_source, time)

    def rank(self, had: Sequence[str], source: str | None, k: int) -> list[NewSignature]:
        """`had` is in order of first appearance, and `source` sent the host's last alert.

        The first three are the site's own first choice and the two others of most worth, in order
        of probability. The rest follow by worth.
        """
        return self._rank(had, source, k, *self._unfired.opinions(had))

    def forget(self, address: str) -> None:
        """Hosts are never stored here, but the senders of alerts are."""
        self._learned.site.by_source.pop(address, None)

    def expire(self, before: float) -> bool:
        """Forgets the senders that were last seen before then, and says whether there were any."""
        return self._learned.site.expire_sources(before)

    def order_by_date(self, now: float) -> None:
        self._learned.site.order_by_date(now)

    def snapshot(self) -> bytes:
        return msgspec.msgpack.encode(self._learned)

    def restore(self, data: bytes) -> None:
        self._learned = msgspec.msgpack.decode(data, type=_Learned)
        self._rebuild()

    def _rebuild(self) -> None:
        fired = self._learned.site.fired.keys()
        seen = self.sightings
        graph = FederatedGraph(seen, self._rules, fired) if seen and seen.signatures else None
        self._unfired = Unfired(self._learned.unfired, fired, self._rules, graph)

    def _rank(
        self,
        had: Sequence[str],
        source: str | None,
        k: int,
        alone: Prediction,
        federated: Prediction,
    ) -> list[NewSignature]:
        known = self._learned.site.predict(had, source)

        def unfired(signature: str) -> NewSignature:
            chance = federated.chance(signature)
            gain = max(1 - alone.chance(signature) / chance, 0.0)
            return NewSignature(signature, known.never_fired * chance, gain, True)

        most = max(k, _HEADLINE)
        ranked = [NewSignature(s, known.chance(s), 0.0, False) for s in known.best(most)]
        own_choice = ranked[:1]
        for signature in alone.best(1):
            if not ranked or known.never_fired * alone.chance(signature) > ranked[0].probability:
                own_choice = [unfired(signature)]
        ranked += map(unfired, federated.best(most))
        ranked = list(dict.fromkeys(own_choice + sorted(ranked, key=_worth, reverse=True)))
        ranked[:_HEADLINE] = sorted(ranked[:_HEADLINE], key=lambda new: -new.probability)
        return ranked[:k]

    def _score_first_firing(self, had: Sequence[str], signature: str, source: str | None) -> None:
        alone, federated = self._unfired.opinions(had)
        with_shared, without_shared = (
            any(
                new.signature == signature for new in self._rank(had, source, _HEADLINE, alone, one)
            )
            for one in (federated, alone)
        )
        before = self.first_firings
        self._learned.first_firings = FirstFirings(
            before.alerts + 1,
            before.warned_with_shared + with_shared,
            before.warned_without_shared + without_shared,
        )


def _worth(new: NewSignature) -> float:
    return new.probability * (NEW_TO_SITE_WORTH if new.new_to_site else 1)
