"""Turns the chances of a host's next signature into the lists that a client gets."""

from functools import lru_cache
from itertools import islice

import msgspec

from forewarn.agent.forecast.ensemble import Chances, Ensemble
from forewarn.agent.forecast.explain import past_alerts
from forewarn.agent.forecast.hosts import NAMED_SENDERS, Host, last_of, unpack_ids
from forewarn.agent.forecast.local import LocalModel
from forewarn.agent.forecast.reasons import Reasons
from forewarn.agent.forecast.results import Candidate, Forecast, Why
from forewarn.agent.forecast.signatures import Signature
from forewarn.agent.forecast.site import Site
from forewarn.agent.novelty.ranker import NewSignature, NewSignatures


class Outlook(msgspec.Struct, gc=False):
    host: str
    local: Chances
    mixed: Chances
    weight: float
    """The shared model's, in `mixed`."""
    ranked: list[int]
    """By `mixed`."""


class Answers:
    def __init__(self, site: Site, local: LocalModel, new: NewSignatures) -> None:
        self._site, self._local, self._new = site, local, new
        self._reasons = Reasons(site, local)
        # Most alerts are not new to their host, and leave every `next_new` as it was.
        self._ranked_new = lru_cache(maxsize=64)(self._rank_new)

    def drop_rankings(self) -> None:
        """Call whenever the ranker of new signatures has changed."""
        self._ranked_new.cache_clear()

    def forecast(self, host: Host, outlook: Outlook, k: int, version: int) -> Forecast:
        site, ranked = self._site, outlook.ranked
        forecast = self.brief_forecast(host, outlook, k, version)
        forecast.next_new, forecast.later = self._next_new(host, k), self.later(host, k)
        forecast.why = why = Why(past_alerts(site, host, NAMED_SENDERS), [], outlook.weight)
        if host.alerts:
            why.evidence = self._reasons.given(host, ranked[0]) if ranked else []
            forecast.later_within = site.pauses.within(host, site.traffic.clock.now)
        return forecast

    def brief_forecast(self, host: Host, outlook: Outlook, k: int, version: int) -> Forecast:
        chances, ranked, last = outlook.mixed, outlook.ranked, host.last_signature()
        if k >= len(outlook.local):
            further = _runners_up(self._local.next, chances, 1 - outlook.weight, k + 1)
            chances, ranked = chances | further, [*ranked, *further]
        repeats = chances.get(last, 0.0)
        if_changed = max(1 - repeats, sum(chances.values()) - repeats, 1e-30)
        likeliest, different = [], []
        for signature in islice(filter(None, map(self._site.signatures.find, ranked)), k + 1):
            id_, share, (name, severity) = signature.id, 0.0, self._site.described(signature)
            chance = chances[id_]
            if outlook.weight and outlook.mixed.get(id_):
                share = max(1 - (1 - outlook.weight) * outlook.local.get(id_, 0.0) / chance, 0.0)
            likeliest.append(Candidate(signature.name, name, severity, chance, share))
            if id_ != last:
                different.append(
                    Candidate(signature.name, name, severity, chance / if_changed, share)
                )
        return Forecast(host.name, version, host.alerts, likeliest[:k], different[:k], [])

    def later(self, host: Host, k: int) -> list[Candidate]:
        chances = self._local.chances_after_pause(host)
        if k > len(chances):
            chances |= _runners_up(self._local.after_pause, chances, 1.0, k)
        return self._best(chances, k, 0.0)

    def shared_alone(self, chances: Chances, k: int) -> list[Candidate]:
        return self._best(chances, k, 1.0)

    def _best(self, chances: Chances, k: int, share: float) -> list[Candidate]:
        known = filter(None, map(self._site.signatures.find, ranked_ids(chances)))
        return [self._candidate(one, chances[one.id], share) for one in islice(known, k)]

    def _next_new(self, host: Host, k: int) -> list[Candidate]:
        fired = self._site.signatures.roster.get
        return [
            self._candidate(
                fired(new.signature) or Signature(new.signature, 0),
                new.probability,
                new.federation_share,
                new.new_to_site,
            )
            for new in self._ranked_new(host.had, last_of(host.senders), k)
        ]

    def _rank_new(self, had: bytes, sender: str | None, k: int) -> list[NewSignature]:
        return self._new.rank(self._site.signatures.names(unpack_ids(had)), sender, k)

    def _candidate(
        self, signature: Signature, chance: float, share: float, new: bool = False
    ) -> Candidate:
        name, severity = self._site.described(signature)
        return Candidate(signature.name, name, severity, chance, share, new)


def _runners_up(ensemble: Ensemble, named: Chances, weight: float, wanted: int) -> Chances:
    """For a long list: falling shares of what the mixer left to all other signatures."""
    ids = [id_ for id_ in ensemble.runners_up()[:wanted] if id_ not in named]
    rest = min([ensemble.unnamed * weight, *named.values()])
    return {id_: rest / (place * (place + 1)) for place, id_ in enumerate(ids, 1)}


def ranked_ids(chances: Chances) -> list[int]:
    return sorted(chances, key=chances.__getitem__, reverse=True)
