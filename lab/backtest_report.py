"""A backtest as one HTML page, with no script and nothing to fetch."""

import html
from collections.abc import Iterable, Sequence
from importlib.resources import files

from forewarn.core.text import printable
from forewarn.lab.backtest import Backtest

PREDICTORS = {"model": "Forewarn", "backoff": "Back-off counts", "repeat": "Repeat the last alert"}

_HEIGHT, _LEFT, _TOP, _RIGHT, _BOTTOM = 220, 44, 10, 20, 44


def render(result: Backtest, sources: Sequence[str]) -> str:
    style = files("forewarn.lab").joinpath("backtest_report.css").read_text(encoding="utf-8")
    named = ", ".join(sources[:3]) + (f" and {len(sources) - 3} more" if sources[3:] else "")
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="Forewarn backtest, format 1">
<title>Forewarn backtest</title>
<style>{style}</style>
<main>
<h1>Forewarn backtest</h1>
<p class="quiet">{_text(named)}: {result.alerts:,} alerts, {result.hosts:,} hosts and
{result.signatures:,} signatures, from {_moment(result.first)} to {_moment(result.last)} UTC.</p>
<p class="lead">Forewarn named a host's next alert <b>{_percent(result.model.top1)}</b> of the time.
It learned from the first 70% of this log alone, then predicted {result.scored:,} later alerts,
each before seeing it.</p>
{_accuracy(result)}
{_over_time(result)}
<div class="pair">
<section>{_calibration(result)}</section>
<section>{_watchlist(result)}</section>
</div>
{_warnings(result)}
</main>
</html>
"""


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def _accuracy(result: Backtest) -> str:
    rows = [
        [title, *map(_percent, (score.top1, score.top3, score.change_top1))]
        for key, title in PREDICTORS.items()
        for score in [getattr(result, key)]
    ]
    return _table(["", "First choice", "Among three", "When the alert changes"], rows, "scores")


def _over_time(result: Backtest) -> str:
    periods, width = result.over_time, 800
    places = [(number + 0.5) / len(periods) for number in range(len(periods))]
    marks = []
    for key, title in reversed(PREDICTORS.items()):
        shares = [getattr(period, key) for period in periods]
        points = [_point(x, y, width) for x, y in zip(places, shares, strict=True)]
        line = " ".join(f"{x},{y}" for x, y in points)
        marks.append(f'<polyline class="{key}" points="{line}"/>')
        marks += [
            _dot(key, point, 3, f"{title}: {_percent(share)} from {_moment(period.start)}")
            for point, share, period in zip(points, shares, periods, strict=True)
        ]
    ticks = [(x, _moment(period.start)[5:]) for x, period in zip(places, periods, strict=True)]
    legend = "".join(f'<span class="{key}">{title}</span>' for key, title in PREDICTORS.items())
    axis = f"UTC; about {periods[0].scored:,} alerts to a point"
    chart = _chart("Accuracy over time", width, marks, ticks[:: len(ticks) // 7 + 1], axis)
    return f'<h2>First choice, over time</h2><p class="legend">{legend}</p>{chart}'


def _calibration(result: Backtest) -> str:
    width = 340
    (x1, y1), (x2, y2) = _point(0, 0, width), _point(1, 1, width)
    marks = [f'<line class="ideal" x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>']
    for one in result.calibration.bins:
        tip = f"{one.forecasts:,} forecasts of about {_percent(one.stated)}"
        radius = 2 + 9 * (one.forecasts / result.scored) ** 0.5
        point = _point(one.stated, one.came_true, width)
        marks.append(_dot("model", point, radius, f"{tip}: {_percent(one.came_true)} came true"))
    ticks = [(quarter / 4, f"{quarter * 25}%") for quarter in range(5)]
    return f"""<h2>Calibration</h2>
<p>How often the first choice came true, by its stated probability. On average the two were
<b>{100 * result.calibration.error:.1f} points</b> apart. Larger dots hold more forecasts.</p>
{_chart("Calibration", width, marks, ticks, "Stated probability")}"""


def _watchlist(result: Backtest) -> str:
    score = result.watchlist
    horizon = duration(score.horizon_seconds)
    if not score.checks:
        return f"<h2>Watchlist</h2><p>The scored alerts span less than its {horizon} horizon.</p>"
    rows = [
        ["Forewarn's watchlist", _percent(score.precision_at_10)],
        [f"Most alerts in the last {horizon}", _percent(score.recent_count_precision_at_10)],
        ["With hindsight", _percent(score.best_possible)],
    ]
    return f"""<h2>Watchlist</h2>
<p>Of the ten hosts listed, the share that had an alert of severity {score.severity} or worse
within {horizon}, over {score.checks:,} checks. An alert with no severity counts as severe.</p>
{_table(["Ranking", "Precision at 10"], rows, "scores")}"""


def _warnings(result: Backtest) -> str:
    warnings = result.early_warnings
    rows = [
        [
            duration(one.lead_seconds),
            one.host,
            f"{one.name} ({one.signature})" if one.name else one.signature,
            one.severity or "-",
            _percent(one.probability),
            _moment(one.warned),
        ]
        for one in warnings.best
    ]
    columns = ["Lead time", "Host", "Alert", "Severity", "Stated", "Warned (UTC)"]
    best = "<p>These are the best, picked with hindsight.</p>" + _table(columns, rows, "warnings")
    return f"""<h2>Early warnings</h2>
<p>After each alert that was new to its host, Forewarn named three that the host had never had.
<b>{warnings.came_true:,} of {warnings.given:,}</b> such warnings came true while they stood.</p>
{best if rows else "<p>None came a second or more ahead.</p>"}"""


def _chart(
    title: str, width: int, marks: list[str], ticks: Iterable[tuple[float, str]], axis: str
) -> str:
    parts = []
    for quarter in range(5):
        (left, y), (right, _) = _point(0, quarter / 4, width), _point(1, 0, width)
        parts.append(f'<line class="grid" x1="{left}" x2="{right}" y1="{y}" y2="{y}"/>')
        parts.append(f'<text x="{left - 6}" y="{y + 4}" text-anchor="end">{quarter * 25}%</text>')
    for share, label, drop in [*((x, label, 18) for x, label in ticks), (0.5, axis, 38)]:
        x, y = _point(share, 0, width)
        parts.append(f'<text x="{x}" y="{y + drop}" text-anchor="middle">{label}</text>')
    box = f"0 0 {width} {_TOP + _HEIGHT + _BOTTOM}"
    return f'<svg viewBox="{box}" role="img" aria-label="{title}">{"".join(parts + marks)}</svg>'


def _point(x: float, y: float, width: int) -> tuple[float, float]:
    return round(_LEFT + x * (width - _LEFT - _RIGHT), 1), round(_TOP + (1 - y) * _HEIGHT, 1)


def _dot(kind: str, point: tuple[float, float], radius: float, tip: str) -> str:
    place = f'cx="{point[0]}" cy="{point[1]}" r="{radius:.1f}"'
    return f'<circle class="{kind}" {place}><title>{_text(tip)}</title></circle>'


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]], kind: str) -> str:
    head = "".join(f"<th>{_text(column)}</th>" for column in columns)
    body = "".join(f"<tr>{''.join(f'<td>{_text(c)}</td>' for c in row)}</tr>" for row in rows)
    table = f'<table class="{kind}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    return f'<div class="scrolls">{table}</div>'


def _text(value: object) -> str:
    return html.escape(printable(str(value)))


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _moment(iso: str) -> str:
    return iso[:16].replace("T", " ")
