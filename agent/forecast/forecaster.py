"""The gateway's predictor: takes alerts one at a time, and answers for any host at any time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace
from numpy.typing import NDArray

from forewarn.agent.alert import Alert
from forewarn.agent.forecast import saved
from forewarn.agent.forecast.answers import Answers, Outlook, ranked_ids
from forewarn.agent.forecast.explain import iso_time, past_alerts
from forewarn.agent.forecast.format_two import OldMixer
from forewarn.agent.forecast.hosts import Host, last_of, unpack_ids
from forewarn.agent.forecast.local import Judge, LocalModel, starting_weights
from forewarn.agent.forecast.news import SavedTraffic, load_news, saved_traffic
from forewarn.agent.forecast.results import (
    Candidate,
    Forecast,
    RunningScore,
    WatchedHost,
    Watchlist,
)
from forewarn.agent.forecast.running_score import Scoreboard
from forewarn.agent.forecast.settings import DEFAULT_SETTINGS, ForecastSettings
from forewarn.agent.forecast.shared import SharedSide, Trust
from forewarn.agent.forecast.site import Site
from forewarn.agent.forecast.site_clock import STALE_SECONDS, SiteClock
from forewarn.agent.forecast.watch import WatchState
from forewarn.agent.novelty.ranker import NewSignatures
from forewarn.agent.rules.rule_files import Rule
from forewarn.core.privacy.published import SharedVersion
from forewarn.core.runtime.aside import start_worker
from forewarn.core.runtime.deferred import Deferred

# Or a flood of signatures on one host would make each of its alerts dearer than the last.
_LEARNED_HAD = 128
_EXPIRE_EVERY = 8


class Forecaster:
    """Asking changes nothing: two forecasters that observe the same alerts answer alike."""

    def __init__(
        self, settings: ForecastSettings = DEFAULT_SETTINGS, rules: Mapping[str, Rule] = {}
    ) -> None:
        self._settings, self._learns_aside = settings, False
        self._new = NewSignatures(rules)
        self.novelties = Deferred(self._learn_novelty)
        self._latest: Outlook | None = None
        self._version: SharedVersion | None = None
        watch = WatchState(settings.watch_horizon_seconds, settings.watch_severity)
        self._start(saved.Head(saved.FORMAT, SavedTraffic(), Trust(), Scoreboard(), watch), rules)

    @property
    def hosts(self) -> int:
        return len(self.site.hosts.roster)

    @property
    def novelty(self) -> NewSignatures:
        self.novelties.catch_up()
        return self._new

    @property
    def clock(self) -> SiteClock:
        return self.site.traffic.clock

    @property
    def last_alert_time(self) -> float | None:
        stated = self.clock.stated
        return stated[-1] if stated else None

    def observe(self, alert: Alert, learn: bool = True) -> None:
        """Without `learn`, the alert enters all histories but is not learned or scored."""
        if alert.host is None:
            return
        site, local, shared = self.site, self._local, self._shared
        host = site.host(alert.host)
        swept = not host.established and site.is_swept(alert)
        outlook = trial = None
        if learn := learn and not swept:
            local.assess(host)
            if shared is not None and shared.may_be_tried(site.traffic.gap):
                outlook = self._outlook(host)
                trial = shared.trial(host, site.signatures, outlook.local)
        self._latest = None
        previous, senders = host.last_signature(), host.senders
        signature = site.record(host, alert, swept)
        time, step = host.seen, host.step
        if site.order_is_due:
            self.novelty.order_by_date(time)

        if is_new := signature != previous and not host.has_had(signature):
            if not swept:
                self.novelties.call(time, (alert, host.had, senders))
            site.hosts.note_new(host, signature)
            self._answers.drop_rankings()
        if not learn:
            local.pass_over(host)
        elif not previous:  # A host's first alert is not scored.
            local.learn(host)
        elif outlook is None or not outlook.weight:
            local.learn(host, self._scoreboard.period(time).count)
        else:
            period = self._scoreboard.period(time)
            period.with_shared.add_ranked(signature, previous, outlook.ranked)
            local.learn(host, period.without_shared.count)
        if is_new:
            site.make_room()
        if not step % _EXPIRE_EVERY:
            site.expire_hosts()
            self.novelties.call(site.kept_from, None)
        if learn:
            site.watch.open_trial(time, step)
        if shared is not None and trial is not None:
            shared.learn(trial, signature)

    def judge(self, host: str, signature: str, judge: Judge) -> None:
        """Scores the local forecast as it stands now. `judge` is called by `catch_up` at latest."""
        fired, self._latest = self.site.signatures.roster.get(signature), None
        self._local.judge(self.site.host(host), fired.id if fired else -1, judge)

    def catch_up(self) -> None:
        """Learning is put off, and done in runs. Each question first does what it needs of it."""
        self._local.catch_up()
        self.novelties.catch_up()

    def predict(self, host: str, k: int = 3) -> Forecast:
        """An unknown host gets what hosts of this site tend to have first."""
        self.novelties.catch_up()
        known, version = self.site.host(host), self._version.number if self._version else 0
        return self._answers.forecast(known, self._outlook(known), k, version)

    def predict_briefly(self, host: str, k: int = 3) -> Forecast:
        """Only `next` and `next_different`, in a third of the time."""
        known, version = self.site.host(host), self._version.number if self._version else 0
        return self._answers.brief_forecast(known, self._outlook(known), k, version)

    def later(self, host: str, k: int = 3) -> list[Candidate]:
        """That list of `predict` alone."""
        self._latest = None
        return self._answers.later(self.site.host(host), k)

    def predict_shared(self, host: str, k: int = 3) -> list[Candidate]:
        """The published model by itself. Empty without one, and for an unknown host."""
        known = self.site.host(host)
        if self._shared is None or not known.alerts:
            return []
        opinion = self._shared.opinion(known, self.site.signatures, self._outlook(known).local)
        return self._answers.shared_alone(opinion, k)

    def watchlist(
        self,
        k: int,
        present: float | None = None,
        urgent: Callable[[float], Mapping[str, str]] = lambda now: {},
    ) -> Watchlist:
        """As of the last alert, or of `present` if the log has been silent until then.

        `urgent` gives the hosts that lead the list, each with the id of its incident.
        """
        site, state = self.site, self.site.watch.state
        if not site.traffic.step:
            return Watchlist([], state.horizon, state.severity, None)
        last = self.clock.on_calendar(self.clock.now)
        silence = 0.0 if present is None else max(present - last, 0.0)
        stale = silence > STALE_SECONDS
        # In whole minutes, so that the same question twice in a row has the same answer.
        waited = 0.0 if stale else silence // 60 * 60
        now = self.clock.now + waited
        leading = urgent(now)
        hosts = [
            WatchedHost(
                host.name,
                chance,
                host.alerts,
                next(iter(past_alerts(site, host, 1)), None),
                max(now - host.seen, 0.0),
                leading.get(host.name),
            )
            for host, chance in site.watch.likeliest(now, k, leading)
        ]
        return Watchlist(hosts, state.horizon, state.severity, iso_time(last + waited), stale)

    def score(self) -> RunningScore:
        self.catch_up()
        last_day = self._scoreboard.last_day(self.clock.now)
        return replace(last_day, new_to_site=self._new.first_firings)

    def use_second_core(self) -> None:
        """A backlog is then learned sooner, for a little more CPU time. No answer changes."""
        self._learns_aside = self._local.works_aside = start_worker()

    def use_version(self, version: SharedVersion | None) -> None:
        self._use_model(version)
        self.novelty.use_version(version)

    def use_rules(self, rules: Mapping[str, Rule]) -> None:
        self.novelty.use_rules(rules)
        self.site.rules = rules
        self._drop_answers()

    def forget(self, host: str) -> None:
        self.site.forget(host)
        self._local.forget(host)
        self.novelty.forget(host)
        self._drop_answers()

    def snapshot(self) -> Iterator[bytes]:
        """Questions may be asked between the parts, but nothing observed."""
        self.catch_up()
        return map(msgspec.msgpack.encode, self._parts())

    def restore(self, parts: Iterable[bytes]) -> None:
        """Replaces all that was learned. The settings, the rules and the version stay."""
        self.catch_up()
        rest = iter(parts)
        head, settings = saved.read_head(next(rest)), self._settings
        watch = WatchState(settings.watch_horizon_seconds, settings.watch_severity)
        same_watch = (head.watch.horizon, head.watch.severity) == (watch.horizon, watch.severity)
        head.watch = head.watch if same_watch else watch
        self._start(head, self.site.rules)
        old = OldMixer() if head.format < saved.FORMAT else None
        site, arrays = self.site, self._arrays(old)
        usable = len(arrays) - (0 if same_watch else len(self.site.watch.arrays))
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
                case saved.PausesPart(rows):
                    for name, row in rows:
                        if (known := site.hosts.roster.get(name)) is not None:
                            site.pauses.set_row(known, row)
                case saved.LaterPart(bursting, examples):
                    kept = filter(None, map(site.hosts.roster.get, bursting))
                    self._local.later.bursting.update((host.serial, host) for host in kept)
                    self._local.later.restore_examples(examples)
                case saved.NoveltyPart(counts):
                    self._new.restore(counts)
                case saved.ArrayPart(array) if array < usable:
                    part.fill(arrays)
        if old is not None:
            old.carry_over(self._local.next.arrays[0])

    def _start(self, head: saved.Head, rules: Mapping[str, Rule]) -> None:
        self.site: Site = Site(self._settings, rules, head.traffic, head.watch)
        self._local = LocalModel(self.site, starting_weights())
        self._local.works_aside = self._learns_aside
        load_news(self._local.news, head.traffic)
        self.site.signatures.before_admitting = self.catch_up
        self._answers = Answers(self.site, self._local, self._new)
        self._trust, self._scoreboard = head.trust, head.scoreboard
        self._use_model(self._version)

    def _learn_novelty(self, time: float, new: tuple[Alert, bytes, str] | None) -> None:
        """An alert that was new to its host, with the host's `had` and `senders` before it.
        Or None, to let go of the senders that have been idle since before that time."""
        if new is not None:
            alert, ids, senders = new
            had = self.site.signatures.names(unpack_ids(ids, _LEARNED_HAD))
            self._new.learn(had, alert.signature, alert.src, last_of(senders), time)
        elif self._new.expire(time):
            self._answers.drop_rankings()

    def _use_model(self, version: SharedVersion | None) -> None:
        self._version = version
        self._shared = None if version is None else SharedSide(version.model, self._trust)
        self._drop_answers()

    def _drop_answers(self) -> None:
        self._latest = None
        self._answers.drop_rankings()

    def _outlook(self, host: Host) -> Outlook:
        """Kept until anything changes, or another host is assessed."""
        if self._latest is None or self._latest.host != host.name:
            site = self.site
            local = self._local.chances(host)
            mixed, weight, shared = local, 0.0, self._shared
            if shared is not None and (weight := shared.say(host, local)):
                opinion = shared.opinion(host, site.signatures, local)
                mixed, weight = shared.mix(local, opinion, host.last_signature(), weight)
            self._latest = Outlook(host.name, local, mixed, weight, ranked_ids(mixed))
        return self._latest

    def _arrays(self, old: OldMixer | None = None) -> list[NDArray[Any]]:
        site, local = self.site, self._local
        learned = [*local.next.arrays, *local.after_pause.arrays, *site.pauses.arrays]
        middle = old.arrays if old else learned
        return [local.news["senders"], *local.counts, *middle, *site.watch.arrays]

    def _parts(self) -> Iterator[object]:
        site, watch = self.site, self.site.watch
        traffic = saved_traffic(self._local.news, site.traffic)
        yield saved.Head(saved.FORMAT, traffic, self._trust, self._scoreboard, watch.state)
        yield from map(saved.SignaturesPart, saved.batches(site.signatures.roster))
        hosts = ((host, watch.row(host)) for host in site.hosts.roster)
        yield from map(saved.HostsPart, saved.batches(hosts))
        yield saved.LongHistoriesPart(list(site.hosts.long))
        yield from map(saved.PausesPart, saved.batches(site.pauses.saved_rows()))
        later = self._local.later
        yield saved.LaterPart([host.name for host in later.bursting.values()], [])
        yield from (saved.LaterPart([], some) for some in saved.batches(later.saved_examples()))
        yield saved.NoveltyPart(self._new.snapshot())
        yield from saved.array_parts(self._arrays())
