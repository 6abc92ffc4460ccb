"""What an agent would have told a site, on that site's old log."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from forewarn.agent.alert import Alert
from forewarn.agent.analysis import Analysis
from forewarn.agent.backtest.ahead import AheadJudge, AheadScore
from forewarn.agent.backtest.baselines import Backoff, Repeat, score_baseline
from forewarn.agent.backtest.incidents import IncidentSummary, summarise
from forewarn.agent.backtest.scoring import Tally, split_history
from forewarn.agent.backtest.watchlist import WatchlistJudge, WatchlistScore
from forewarn.agent.forecast.calibration import Bin, calibration_bins
from forewarn.agent.forecast.explain import iso_time
from forewarn.agent.forecast.results import Accuracy
from forewarn.agent.forecast.settings import ForecastSettings
from forewarn.agent.incidents.tuning import TuningSettings
from forewarn.agent.readers.settings import PRIVATE_RANGES
from forewarn.agent.rules.rule_files import Rule
from forewarn.agent.warnings.results import HostWarning, Issued, Settled, WarningRecord, record_of
from forewarn.agent.warnings.settings import DEFAULT_LOG_SETTINGS, ForecastLogSettings
from forewarn.core.runtime.clock import DAY
from forewarn.core.runtime.errors import ForewarnError

MAX_PERIODS = 24
MIN_PER_PERIOD = 50


class Period(msgspec.Struct):
    """One of several runs of equally many scored alerts, with each predictor's top-1."""

    start: str
    scored: int
    model: float
    repeat: float
    backoff: float


class Calibration(msgspec.Struct):
    error: float
    """Expected calibration error of the first forecast, over bins of equal width."""
    bins: list[Bin]


class Backtest(msgspec.Struct):
    alerts: int
    scored: int
    hosts: int
    signatures: int
    first: str
    last: str
    later: AheadScore
    next_host: AheadScore
    warning_record: WarningRecord
    model: Accuracy
    repeat: Accuracy
    backoff: Accuracy
    calibration: Calibration
    watchlist: WatchlistScore
    over_time: list[Period]
    incidents: IncidentSummary
    warnings: list[HostWarning]


def backtest(
    alerts: Iterable[Alert],
    settings: ForecastSettings,
    rules: Mapping[str, Rule],
    track: Callable[[Sequence[Alert], str], Iterable[Alert]] = lambda alerts, doing: alerts,
    warn: ForecastLogSettings = DEFAULT_LOG_SETTINGS,
    home_nets: Iterable[str] = PRIVATE_RANGES,
) -> Backtest:
    """`track` may wrap the long loops in a progress bar."""
    history, scored = split_history(alert for alert in alerts if alert.host is not None)
    everything = history + scored
    if len({alert.host for alert in history}) + len(scored) == len({a.host for a in everything}):
        raise ForewarnError(
            f"nothing to score in {len(everything):,} alerts: no host has a second alert in the "
            "last 30%; give a longer log"
        )
    analysis = Analysis(settings, rules, warn)
    analysis.triage.configure(TuningSettings(), home_nets)
    watchlist = WatchlistJudge(everything, settings, rules)
    ahead = AheadJudge(everything, len(history))
    for number, alert in enumerate(track(history, "Learning")):
        analysis.observe(alert)
        ahead.after(number, analysis)

    previous = {alert.host: alert.signature for alert in history}
    times: list[float] = []
    changes: list[bool] = []
    # Flat, as the garbage collector would go through a list of rows again and again.
    verdicts: list[float] = []

    def keep(*verdict: float) -> None:
        verdicts.extend(verdict)

    for number, alert in enumerate(track(scored, "Scoring"), len(history)):
        if alert.host is not None and (last := previous.get(alert.host)) is not None:
            analysis.forecaster.judge(alert.host, alert.signature, keep)
            changes.append(alert.signature != last)
            times.append(alert.time)
        analysis.observe(alert)
        previous[alert.host] = alert.signature
        ahead.after(number, analysis)
        watchlist.after(number, analysis)

    analysis.forecaster.catch_up()
    ours, places, stated = Tally(), verdicts[::3], verdicts[2::3]
    # A host that the site has let go of has no last alert there.
    for place, place_if_changed, changed in zip(places, verdicts[1::3], changes, strict=True):
        ours.count(int(place), int(place_if_changed) if changed else -1)
    hits = [place == 0 for place in places]
    repeat, repeat_hits = score_baseline(Repeat(), history, scored)
    backoff, backoff_hits = score_baseline(Backoff(), history, track(scored, "Comparing"))
    table = np.array([times, hits, repeat_hits, backoff_hits]).T
    warnings = _warnings(analysis.events)
    periods = np.array_split(table, min(max(len(table) // MIN_PER_PERIOD, 1), MAX_PERIODS))
    return Backtest(
        alerts=len(everything),
        scored=len(table),
        hosts=len(previous),
        signatures=len({alert.signature for alert in everything}),
        first=iso_time(everything[0].time),
        last=iso_time(everything[-1].time),
        later=ahead.later(),
        next_host=ahead.next_host(),
        warning_record=record_of(warnings, (everything[-1].time - everything[0].time) / DAY),
        model=ours.accuracy(),
        repeat=repeat.accuracy(),
        backoff=backoff.accuracy(),
        calibration=calibration(stated, hits),
        watchlist=watchlist.score(),
        over_time=[Period(iso_time(p[0, 0]), len(p), *p[:, 1:].mean(0).tolist()) for p in periods],
        incidents=summarise(analysis),
        warnings=warnings,
    )


def calibration(stated: Sequence[float], came_true: Sequence[float]) -> Calibration:
    bins = calibration_bins(stated, came_true)
    apart = sum(one.forecasts * abs(one.stated - one.came_true) for one in bins)
    return Calibration(apart / len(stated), bins)


def _warnings(events: Iterable[object]) -> list[HostWarning]:
    """Those that are open at the log's end expire, as they do when a live log falls silent."""
    latest = {one.warning.id: one.warning for one in events if isinstance(one, Issued | Settled)}
    return [replace(w, outcome="expired") if w.outcome == "open" else w for w in latest.values()]
