"""`forewarn backtest`."""

import gc
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from forewarn.cli.common.output import AsJson, print_facts, print_json, print_table, with_progress
from forewarn.cli.common.reading import (
    DateOrder,
    HomeNets,
    Rules,
    Timezone,
    read_rule_files,
    read_settings,
    read_site_log,
)
from forewarn.cli.common.reports import Report, check_report_path, write_report
from forewarn.core.runtime.wording import counted, duration, percent, to_minute

if TYPE_CHECKING:
    from forewarn.agent.backtest.run import Backtest


def backtest(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="One site's logs, or - for standard input."),
    ],
    report: Report = None,
    rules: Rules = None,
    horizon: Annotated[
        int, typer.Option(min=10, max=7 * 86_400, metavar="SECONDS", help="The watchlist's.")
    ] = 900,
    severity: Annotated[
        int, typer.Option(min=1, max=4, help="Warn of, and watch for, this severity or worse.")
    ] = 2,
    threshold: Annotated[
        float | None,
        typer.Option(min=0, max=1, metavar="P", help="The least probability that is warned of."),
    ] = None,
    home_nets: HomeNets = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    as_json: AsJson = False,
) -> None:
    """Replay an old log: what was warned of, and what came true."""
    from forewarn.agent.backtest.report import render
    from forewarn.agent.backtest.run import backtest
    from forewarn.agent.forecast.settings import ForecastSettings
    from forewarn.agent.warnings.settings import ForecastLogSettings

    gc.freeze()  # Or each collection, and the exit, goes through Numba's objects.
    if report is not None:
        check_report_path(report)
    known = read_rule_files(rules or [])
    reading = read_settings(home_nets, timezone, date_order)
    alerts = read_site_log(files, reading).alerts

    settings = ForecastSettings(watch_horizon_seconds=horizon, watch_severity=severity)
    warn = ForecastLogSettings(severity=severity)
    if threshold is not None:
        warn = replace(warn, threshold=threshold)
    result = backtest(alerts, settings, known, with_progress, warn, reading.home_nets)
    if as_json:
        print_json(result)
    else:
        _print_backtest(result)
    if report is not None:
        write_report(report, render(result, [Path(file).name for file in files]))


def _print_backtest(result: "Backtest") -> None:
    from forewarn.agent.backtest.summary import AHEAD_COLUMNS, accuracy_rows, ahead_rows
    from forewarn.agent.warnings.wording import WARNING_COLUMNS, record_facts, warning_row

    print(f"{result.alerts:,} alerts on {counted(result.hosts, 'host')}\n")
    found = result.incidents
    print_table(
        f"The best of {counted(found.total, 'incident')}; `forewarn incidents` says why",
        ["Score", "Start (UTC)", "What happened"],
        ([f"{one.score:.1f}", to_minute(one.start), one.title] for one in found.best[:5]),
    )
    print_facts("Warnings that an agent would have given", record_facts(result.warning_record))
    print_table("Asked ahead, on the last 30%", AHEAD_COLUMNS, ahead_rows(result))
    print_table(
        f"Asked at the last moment before each of {counted(result.scored, 'alert')}",
        ["", "Top-1", "Top-3", "Change top-1"],
        accuracy_rows(result),
    )
    print_facts("How far to trust it", _trust(result))
    if last := result.warnings[-5:]:
        print_table("The last warnings", WARNING_COLUMNS, map(warning_row, last))


def _trust(result: "Backtest") -> Iterator[tuple[str, str]]:
    watchlist = result.watchlist
    off = 100 * result.calibration.error
    yield "Calibration", f"the first choice's stated chance was {off:.1f} points off on average"
    if watchlist.checks:
        yield (
            "Watchlist",
            f"{percent(watchlist.precision_at_10)} of its ten hosts had a severe alert within "
            f"{duration(watchlist.horizon_seconds)}, against "
            f"{percent(watchlist.recent_count_precision_at_10)} of the ten busiest",
        )
