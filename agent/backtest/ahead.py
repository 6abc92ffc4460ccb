"""Scores the forecasts that a user can ask for in time: straight after the alert before."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import msgspec

from forewarn.agent.alert import Alert
from forewarn.agent.analysis import Analysis
from forewarn.agent.attackers.tracker import destination_of
from forewarn.agent.warnings.episodes import LEAST_LEAD_SECONDS


class AheadScore(msgspec.Struct):
    scored: int
    model: float | None
    baseline: float | None


def after_pauses(alerts: Sequence[Alert], history: int) -> dict[int, str]:
    """The scored signatures that end a pause, by the number of the host's alert before it."""
    hosts: dict[str | None, int] = {}
    found = {}
    for number, alert in enumerate(alerts):
        before, hosts[alert.host] = hosts.get(alert.host, number), number
        if number >= history and alert.time - alerts[before].time >= LEAST_LEAD_SECONDS:
            found[before] = alert.signature
    return found


class AheadJudge:
    """Knows the whole log, but only to choose when to ask, and asking changes nothing."""

    def __init__(self, alerts: Sequence[Alert], history: int) -> None:
        self._alerts = alerts
        self._later = after_pauses(alerts, history)
        self._next_host: dict[int, str] = {}
        self._moved_from: dict[int, str] = {}
        self._moves: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._later_hits, self._host_hits = [0, 0], [0, 0]
        sources: dict[str, tuple[int, str]] = {}
        for number, alert in enumerate(alerts):
            if alert.src and (destination := destination_of(alert)):
                before, left = sources.get(alert.src, (number, destination))
                sources[alert.src] = number, destination
                if destination != left:
                    self._moved_from[number] = left
                    if number >= history:
                        self._next_host[before] = destination

    def after(self, number: int, analysis: Analysis) -> None:
        alert = self._alerts[number]
        if number in self._moved_from:
            self._moves[self._moved_from[number]][destination_of(alert) or ""] += 1
        if (signature := self._later.get(number)) and alert.host:
            later = analysis.forecaster.later(alert.host, 1)
            self._later_hits[0] += signature in [one.signature for one in later]
            self._later_hits[1] += signature == alert.signature
        if (host := self._next_host.get(number)) and alert.src:
            ranked = analysis.attackers.next_hosts(alert.src, 3)
            self._host_hits[0] += host in [one.host for one in ranked]
            moves = self._moves[destination_of(alert) or ""]
            self._host_hits[1] += host in dict(moves.most_common(3))

    def later(self) -> AheadScore:
        """Top-1, beside repeating the last alert."""
        return _score(len(self._later), self._later_hits)

    def next_host(self) -> AheadScore:
        """Top-3, beside counting the moves from the source's last destination."""
        return _score(len(self._next_host), self._host_hits)


def _score(scored: int, hits: list[int]) -> AheadScore:
    return AheadScore(scored, *(count / scored if scored else None for count in hits))
