"""The incidents of a site: takes alerts one at a time, and answers at any time."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from math import inf
from operator import attrgetter

import msgspec

from forewarn.agent.alert import Alert
from forewarn.agent.forecast.explain import iso_time
from forewarn.agent.forecast.forecaster import Forecaster
from forewarn.agent.forecast.results import Candidate
from forewarn.agent.incidents import saved
from forewarn.agent.incidents.announcing import ESCALATION, Bar
from forewarn.agent.incidents.grouping import Grouping
from forewarn.agent.incidents.incident import Incident, Trace
from forewarn.agent.incidents.report import attacker, report
from forewarn.agent.incidents.results import (
    IncidentEvent,
    IncidentList,
    IncidentReport,
    Mark,
    Marked,
)
from forewarn.agent.incidents.score import NOTABLE, score
from forewarn.agent.incidents.stages import phase, stage_of
from forewarn.agent.incidents.tuning import Tuning, TuningSettings
from forewarn.agent.readers.addresses import Networks, is_host_name, pack
from forewarn.agent.readers.memo import Memo
from forewarn.agent.readers.settings import PRIVATE_RANGES
from forewarn.agent.rules.rule_files import Rule
from forewarn.core.runtime.clock import DAY
from forewarn.core.runtime.errors import ForewarnError

URGENT_HOSTS = 3

_RECENT_ALERTS = 4
_EXPIRIES_PER_RETENTION = 24
_by_score = attrgetter("score", "active")


class UnknownIncident(ForewarnError):
    pass


class Triage:
    """Asking changes nothing."""

    def __init__(
        self,
        forecaster: Forecaster,
        emit: Callable[[IncidentEvent], None],
        source_ahead: Callable[[str], tuple[list[Candidate], list[str]]],
    ) -> None:
        """`source_ahead` says what a source will send next, and where."""
        self.tuning = Tuning(TuningSettings())
        self.marks: dict[str, Marked] = {}
        """By id. They come from analysts and not from alerts, so no snapshot holds them."""
        self.annotate: Callable[[IncidentReport], None] = lambda report: None
        """Adds what the federation knows. It changes no score."""
        self._forecaster, self._emit, self._source_ahead = forecaster, emit, source_ahead
        self._grouping, self._bar = Grouping(_at_home(PRIVATE_RANGES), self._rule), Bar()
        self._last_expiry = self._next_expiry = 0.0

    @property
    def muted(self) -> int:
        return self._grouping.muted

    def observe(self, alert: Alert, now: float) -> None:
        """The alert has been through `tuning`."""
        if not self._last_expiry <= now < self._next_expiry:
            self._expire()
        grouping = self._grouping
        if alert.host and (incident := grouping.observe(alert, alert.host, now)):
            self._announce(incident, now)
        if grouping.casebook.unscored and (incident := grouping.catch_up(now)):
            self._announce(incident, now)

    def mutes(self, signature: str, source: str | None, host: str) -> bool:
        return self.tuning.mutes(signature, source, host)

    def listing(
        self, k: int, seconds: float = inf, host: str | None = None, noise: bool = False
    ) -> IncidentList:
        """The best of those that were active in the log's last so many seconds."""
        site = self._forecaster.site
        start = max(site.traffic.clock.now - seconds, site.kept_from)
        found = list(self._grouping.casebook.since(start, host))
        if self.marks and not noise:
            found = [one for one in found if self._mark_of(one) != "noise"]
        return self._list(heapq.nlargest(k, found, key=_by_score), len(found))

    def find(self, id_: str) -> IncidentList:
        """A list of one. Raises UnknownIncident."""
        return self._list([self._known(id_)], 1)

    def mark(
        self,
        id_: str,
        mark: Mark | None,
        store: Callable[[dict[str, Marked]], None] = lambda marks: None,
    ) -> IncidentReport:
        """Raises UnknownIncident. `store` gets all the marks, and may fail before any changes."""
        incident, kept = self._known(id_), self._grouping.casebook.by_id
        marks = {key: one for key, one in self.marks.items() if key in kept and key != incident.id}
        if mark is not None:
            marks[incident.id] = Marked(mark, incident.score)
        store(marks)
        self.marks = marks
        return self._report(incident)

    def urgent(self, now: float) -> dict[str, str]:
        """The hosts with fresh alerts that are severe for them, worst first, with incident ids."""
        watch = self._forecaster.site.watch
        since = now - watch.state.horizon

        def is_urgent(incident: Incident) -> bool:
            """What a sweep sends is filed under its targets, and not under its source."""
            own = (trace for trace in incident.traces() if not (incident.sweep and trace.sent))
            fresh = (trace for trace in own if trace.unusual and trace.last >= since)
            return any(watch.is_severe(trace.severity) for trace in fresh)

        fresh = [
            incident
            for incident in self._grouping.casebook.since(since)
            if incident.score >= NOTABLE
            and self._mark_of(incident) != "noise"
            and is_urgent(incident)
        ]
        hosts: dict[str, str] = {}
        for incident in heapq.nlargest(URGENT_HOSTS, fresh, key=_by_score):
            hosts.setdefault(incident.subject, incident.id)
        return hosts

    def add_stages(self, candidates: Iterable[Candidate], host: str | None = None) -> None:
        reached, severities = self._reached(host) if host else 0, self.tuning.severities
        for one in candidates:
            one.stage = self.stage(one.signature)
            if severities:
                one.severity = severities.get(one.signature, one.severity)
            one.escalation = 0 < reached < phase(one.stage, one.severity)

    def stage(self, signature: str) -> str | None:
        if fired := self._grouping.habits.signatures.get(signature):
            return fired.stage
        rule = self._rule(signature)
        return stage_of(rule.tactic, rule.classtype, rule.name) if rule else None

    def configure(self, tuning: TuningSettings, home_nets: Iterable[str]) -> None:
        """A mute also hides what is already kept, for as long as it stands."""
        self.tuning, self._grouping.is_at_home = Tuning(tuning), _at_home(home_nets)
        self._hide_muted()

    def forget(self, address: str) -> None:
        self._grouping.forget(address)

    def snapshot(self) -> Iterator[bytes]:
        return map(msgspec.msgpack.encode, saved.parts(self._grouping, self._bar))

    def restore(self, parts: Iterable[bytes]) -> None:
        """Replaces all that was learned. The tuning and the marks stay."""
        self._grouping, self._bar = Grouping(self._grouping.is_at_home, self._rule), Bar()
        for part in map(msgspec.msgpack.Decoder(saved.Part).decode, parts):
            saved.restore(part, self._grouping, self._bar)
        self._hide_muted()

    def _announce(self, incident: Incident, now: float) -> None:
        again = incident.announced > 0
        if incident.id not in self._grouping.casebook.unscored and self._bar.passes(incident, now):
            time = self._forecaster.clock.on_calendar(now)
            outsider = attacker(incident, self._grouping.is_at_home)
            self._emit(IncidentEvent.of(self._report(incident), time, outsider, again))

    def _reached(self, host: str) -> int:
        """The latest phase of the host's last alerts, and of its incidents within a day."""
        site = self._forecaster.site
        ids = {row[1] for row in site.host(host).recent(_RECENT_ALERTS).tolist()}
        last = filter(None, map(site.signatures.find, ids))
        phases = [phase(self.stage(one.name), one.severity) for one in last]
        earlier = self._grouping.casebook.reached(host, site.traffic.clock.now)
        return max([earlier.phase if earlier else 0, *phases])

    def _known(self, id_: str) -> Incident:
        """One that is muted altogether is not."""
        if (found := self._grouping.casebook.find(id_)) is None or not found.score:
            raise UnknownIncident(f"there is no incident {id_!r}; list the incidents for their ids")
        return found

    def _list(self, incidents: Iterable[Incident], total: int) -> IncidentList:
        traffic = self._forecaster.site.traffic
        as_of = iso_time(traffic.clock.on_calendar(traffic.clock.now)) if traffic.step else None
        return IncidentList(list(map(self._report, incidents)), total, as_of)

    def _rule(self, signature: str) -> Rule | None:
        return self._forecaster.site.rules.get(signature)

    def _report(self, incident: Incident) -> IncidentReport:
        written = report(incident, self._grouping.is_at_home)
        written.mark = self._mark_of(incident)
        self.annotate(written)
        if written.source is not None:
            written.next, written.next_hosts = self._source_ahead(written.source)
            self.add_stages(written.next)
        elif self._forecaster.site.hosts.roster.get(written.host):
            written.next = self._forecaster.predict_briefly(written.host).next_different
            self.add_stages(written.next, written.host)
        return written

    def _mark_of(self, incident: Incident) -> Mark | None:
        marked = self.marks.get(incident.id)
        return marked.mark if marked and incident.score < ESCALATION * marked.score else None

    def _expire(self) -> None:
        """At fixed times of the site's, so that a restart changes nothing."""
        site = self._forecaster.site
        if not self._last_expiry <= (now := site.traffic.clock.trusted) < self._next_expiry:
            every = min(site.retention / _EXPIRIES_PER_RETENTION, DAY)
            self._last_expiry = now // every * every
            self._next_expiry = self._last_expiry + every
            self._grouping.expire(self._last_expiry - site.retention)

    def _hide_muted(self) -> None:
        for incident in self._grouping.casebook.by_id.values():
            changed = False
            for trace in (*incident.received.values(), *incident.sent.values()):
                muted = self._is_muted(incident.subject, trace)
                changed, trace.muted = changed or muted != trace.muted, muted
            if changed:
                incident.score = score(incident)

    def _is_muted(self, subject: str, trace: Trace) -> bool:
        mutes, signature = self.tuning.mutes, trace.signature
        if not trace.sent:
            sources: Iterable[str | None] = trace.parties or [None]
            return all(mutes(signature, source, subject) for source in sources)
        # What a host sends is filed under the receiver if that is at home too.
        at_home = self._grouping.is_at_home
        hosts = [party if at_home(party) else subject for party in trace.parties]
        return all(mutes(signature, subject, host) for host in hosts or [subject])


def _at_home(networks: Iterable[str]) -> Callable[[str], bool]:
    home = Networks(networks)
    return Memo[str, bool](lambda text: is_host_name(text) or home.holds(pack(text))).__getitem__
