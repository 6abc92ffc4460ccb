"""Scores a site that starts with no history of its own, over its whole log."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from forewarn.agent.alert import Alert
from forewarn.agent.backtest.scoring import Tally
from forewarn.agent.forecast.forecaster import Forecaster
from forewarn.lab.evaluate.radar import RadarTally

FIRST_ALERTS = 200


@dataclass
class NewcomerTally:
    first_alerts: Tally = field(default_factory=Tally)
    new_to_host: list[bool] = field(default_factory=list)
    """For each alert of that kind, whether it was among the first three of `next_new`."""
    new_to_site: list[bool] = field(default_factory=list)


def score_newcomer(
    alerts: Sequence[Alert], forecaster: Forecaster, radar: RadarTally | None = None
) -> NewcomerTally:
    """Predicts, then observes. A host's first alert is not scored."""
    tally = NewcomerTally()
    fired: set[str] = set()
    had: set[tuple[str, str]] = set()
    previous: dict[str, str] = {}
    for number, alert in enumerate(alerts):
        if (host := alert.host) is None:
            continue
        if radar is not None:
            radar.before(alert)
        early, new = number < FIRST_ALERTS, (host, alert.signature) not in had
        if host in previous and (early or new):
            forecast = forecaster.predict(host, 3)
            hit = any(candidate.signature == alert.signature for candidate in forecast.next_new)
            if early:
                tally.first_alerts.add_forecast(alert.signature, previous[host], forecast)
            if new:
                tally.new_to_host.append(hit)
            if alert.signature not in fired:
                tally.new_to_site.append(hit)
        # Later on only `next_new` is scored, which needs no `learn`.
        forecaster.observe(alert, learn=early)
        fired.add(alert.signature)
        had.add((host, alert.signature))
        previous[host] = alert.signature
    return tally
