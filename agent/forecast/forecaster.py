"""The gateway's predictor: takes alerts one at a time, and answers for any host at any time."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from numpy.typing import NDArray

from forewarn.agent.alert import Alert
from forewarn.agent.forecast import saved
from forewarn.agent.forecast.explain import evidence, iso_time, past_alerts
from forewarn.agent.forecast.hosts import NAMED_SENDERS, Host
from forewarn.agent.forecast.local import Assessment, LocalPredictor
from forewarn.agent.forecast.results import (
    Candidate,
    Forecast,
    RunningScore,
    WatchedHost,
    Watchlist,
    Why,
)
from forewarn.agent.forecast.running_score import Scoreboard
from forewarn.agent.forecast.settings import DEFAULT_SETTINGS, ForecastSettings
from forewarn.agent.forecast.shared import Chances, Opinion, SharedSide, Trust
from forewarn.agent.forecast.site import Site
from forewarn.agent.forecast.traffic import Traffic
from forewarn.agent.forecast.watch import WatchState
from forewarn.agent.novelty.ranker import NewSignatures
from forewarn.agent.rules import Rule
from forewarn.core.version import SharedVersion

# Or a flood of signatures on one host would make each of its alerts dearer than the last.
_LEARNED_HAD = 128


class _Outlook(NamedTuple):
    host: str
    assessment: Assessment
    local: Chances
    opinion: Opinion | None
    mixed: Chances
    weight: float


class Forecaster:
    """Asking changes nothing: two forecasters that observe the same alerts answer alike."""

    def __init__(
        self, settings: ForecastSettings = DEFAULT_SETTINGS, rules: Mapping[str, Rule] = {}
    ) -> None:
        self._settings = settings
        self._new = NewSignatures(rules)
        self._latest: _Outlook | None = None
        self._version: SharedVersion | None = None
        watch = WatchState(settings.watch_horizon_seconds, settings.watch_severity)
        self._start(saved.Head(saved.FORMAT, Traffic(), Trust(), Scoreboard(), watch), rules)

    @property
    def hosts(self) -> int:
        return len(self._site.hosts.roster)

    def observe(self, alert: Alert, learn: bool = True) -> None:
        """Without `learn`, the alert enters all histories but is not learned or scored."""
        if alert.host is None:
            return
        site = self._site
        host = site.host(alert.host)
        tried = learn and (self._shared is None or self._trust.tries_next(site.traffic.gap))
        outlook = self._outlook(host, ask_shared=tried) if learn else None
        self._latest = None
        previous, last_sender = host.last_signature(), host.last_sender()
        signature = site.record(host, alert)
        time, step = site.traffic.clock.now, site.traffic.step

        if signature != previous and not host.has_had(signature):
            had = site.signatures.names(host.had_ids(_LEARNED_HAD))
            self._new.learn(had, alert.signature, alert.src, last_sender)
            site.hosts.note_new(host, signature)
        site.prune()

        if outlook is not None:
            self._local.learn(outlook.assessment, signature, time, step)
            self._site.watch.open_trial(time, step)
        if outlook is not None and tried:
            if self._shared is not None and outlook.opinion is not None:
                self._shared.learn(outlook.local, outlook.opinion, signature)
            if previous:
                mixed, local = _ranked(outlook.mixed), _ranked(outlook.local)
                self._scoreboard.add(time, signature, previous, mixed, local)

    def predict(self, host: str, k: int = 3) -> Forecast:
        """An unknown host gets what hosts of this site tend to have first."""
        known = self._site.host(host)
        outlook = self._outlook(known)
        chances = outlook.mixed | self._runners_up(outlook, k + 1)
        ranked, last = _ranked(chances), known.last_signature()
        different = [id_ for id_ in ranked if id_ != last]
        if_changed = max(
            1 - chances.get(last, 0.0), sum(map(chances.__getitem__, different)), 1e-30
        )
        return Forecast(
            host,
            self._version.number if self._version else 0,
            known.alerts,
            self._candidates(ranked, k, chances, outlook, 1.0),
            self._candidates(different, k, chances, outlook, if_changed),
            self._next_new(known, k),
            Why(
                past_alerts(self._site, known, NAMED_SENDERS),
                evidence(outlook.assessment, ranked[0]) if ranked and known.alerts else [],
                outlook.weight,
            ),
        )

    def predict_shared(self, host: str, k: int = 3) -> list[Candidate]:
        """The published model by itself. Empty without one, and for an unknown host."""
        opinion = self._outlook(self._site.host(host)).opinion
        chances = opinion.published if opinion else {}
        known = filter(None, map(self._site.signatures.find, _ranked(chances)))
        return [self._candidate(s.name, chances[s.id], 1.0) for s in islice(known, k)]

    def watchlist(self, k: int) -> Watchlist:
        traffic, state = self._site.traffic, self._site.watch.state
        hosts = [
            WatchedHost(
                host.name, chance, host.alerts, next(iter(past_alerts(self._site, host, 1)), None)
            )
            for host, chance in self._site.watch.likeliest(traffic.clock.now, k)
        ]
        as_of = iso_time(traffic.clock.now) if traffic.step else None
        return Watchlist(hosts, state.horizon, state.severity, as_of)

    def score(self) -> RunningScore:
        last_day = self._scoreboard.last_day(self._site.traffic.clock.now)
        return msgspec.structs.replace(last_day, new_to_site=self._new.first_firings)

    def use_version(self, version: SharedVersion | None) -> None:
        self._save_tuning()
        self._use_model(version)
        self._new.use_version(version)

    def use_rules(self, rules: Mapping[str, Rule]) -> None:
        self._site.rules = rules
        self._new.use_rules(rules)

    def forget(self, host: str) -> None:
        self._site.forget(host)
        self._new.forget(host)
        self._latest = None

    def snapshot(self) -> Iterator[bytes]:
        """Questions may be asked between the parts, but nothing observed."""
        return map(msgspec.msgpack.encode, self._parts())

    def restore(self, parts: Iterable[bytes]) -> None:
        """Replaces all that was learned. The settings, the rules and the version stay."""
        rest = iter(parts)
        head, settings = saved.read_head(next(rest)), self._settings
        watch = WatchState(settings.watch_horizon_seconds, settings.watch_severity)
        same_watch = (head.watch.horizon, head.watch.severity) == (watch.horizon, watch.severity)
        head.watch = head.watch if same_watch else watch
        self._start(head, self._site.rules)
        site, arrays = self._site, self._arrays()
        usable = len(arrays) - (0 if same_watch else len(self._site.watch.arrays))
        for part in map(msgspec.msgpack.Decoder(saved.Part).decode, rest):
            match part:
                case saved.SignaturesPart(signatures):
                    site.signatures.restore(signatures)
                case saved.HostsPart(hosts):
                    for host, row in hosts:
                        site.restore_host(host, row if same_watch else None)
                case saved.LongHistoriesPart(names):
                    kept = filter(None, map(site.hosts.roster.get, names))
                    site.hosts.long.update((host.name, host) for host in kept)
                case saved.NoveltyPart(counts):
                    self._new.restore(counts)
                case saved.ArrayPart(array) if array < usable:
                    part.fill(arrays)

    def _start(self, head: saved.Head, rules: Mapping[str, Rule]) -> None:
        self._site = Site(self._settings, rules, head.traffic, head.watch)
        self._local = LocalPredictor()
        self._trust, self._scoreboard = head.trust, head.scoreboard
        self._use_model(self._version)

    def _use_model(self, version: SharedVersion | None) -> None:
        self._version = version
        self._shared = None if version is None else SharedSide(version.model, self._trust)
        self._latest = None

    def _outlook(self, host: Host, ask_shared: bool = True) -> _Outlook:
        """Kept until anything changes, so that learning an alert reuses the forecast of it."""
        if self._latest is None or self._latest.host != host.name:
            site = self._site
            assessment = self._local.assess(site.situation(host), site.signatures)
            local = dict(zip(assessment.ids[1:], assessment.chances[1:], strict=True))
            opinion, mixed, weight = None, local, 0.0
            if self._shared is not None and host.alerts and ask_shared:
                opinion = self._shared.opinion(host, site.signatures, assessment.ids[1:])
                mixed, weight = self._shared.mix(local, opinion, host.last_signature())
            self._latest = _Outlook(host.name, assessment, local, opinion, mixed, weight)
        return self._latest

    def _runners_up(self, outlook: _Outlook, wanted: int) -> Chances:
        """For a long list: halving shares of what the gate left to all other signatures."""
        if wanted <= len(outlook.local):
            return {}
        by_slot, mixed = self._site.signatures.by_slot, outlook.mixed
        further = filter(None, map(by_slot.get, outlook.assessment.runners_up[:wanted].tolist()))
        rest = min(outlook.assessment.chances[0] * (1 - outlook.weight), *mixed.values(), 1.0)
        ids = [signature.id for signature in further if signature.id not in mixed]
        return {id_: rest / (place * (place + 1)) for place, id_ in enumerate(ids, 1)}

    def _candidates(
        self, ranked: list[int], k: int, chances: Chances, outlook: _Outlook, given: float
    ) -> list[Candidate]:
        candidates = []
        for signature in islice(filter(None, map(self._site.signatures.find, ranked)), k):
            chance, share = chances[signature.id], 0.0
            if outlook.mixed.get(signature.id) and outlook.weight:
                ours = (1 - outlook.weight) * outlook.local.get(signature.id, 0.0)
                share = max(1 - ours / chance, 0.0)
            candidates.append(self._candidate(signature.name, min(chance / given, 1), share))
        return candidates

    def _next_new(self, host: Host, k: int) -> list[Candidate]:
        had = self._site.signatures.names(host.had_ids())
        return [self._candidate(*new) for new in self._new.rank(had, host.last_sender(), k)]

    def _candidate(
        self, signature: str, chance: float, share: float, new: bool = False
    ) -> Candidate:
        return Candidate(signature, *self._site.describe(signature), chance, share, new)

    def _save_tuning(self) -> None:
        if self._shared is not None:
            self._trust.tuning = self._shared.tuning.tolist()

    def _arrays(self) -> list[NDArray[Any]]:
        return [self._site.senders.table, *self._local.arrays, *self._site.watch.arrays]

    def _parts(self) -> Iterator[object]:
        site, watch = self._site, self._site.watch
        self._save_tuning()
        yield saved.Head(saved.FORMAT, site.traffic, self._trust, self._scoreboard, watch.state)
        yield from map(saved.SignaturesPart, saved.batches(site.signatures.roster))
        hosts = ((host, watch.row(host)) for host in site.hosts.roster)
        yield from map(saved.HostsPart, saved.batches(hosts))
        yield saved.LongHistoriesPart(list(site.hosts.long))
        yield saved.NoveltyPart(self._new.snapshot())
        yield from saved.array_parts(self._arrays())


def _ranked(chances: Chances) -> list[int]:
    return sorted(chances, key=chances.__getitem__, reverse=True)
