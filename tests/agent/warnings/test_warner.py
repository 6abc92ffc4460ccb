import random
from collections import Counter
from datetime import datetime

import pytest
from msgspec.structs import replace

from forewarn.agent.analysis import Analysis
from forewarn.agent.backtest.run import backtest
from forewarn.agent.forecast.settings import ForecastSettings
from forewarn.agent.readers.files import read_alerts
from forewarn.agent.readers.settings import PRIVATE_RANGES, ReadSettings
from forewarn.agent.warnings.book import PAIR_WARNINGS_A_DAY
from forewarn.agent.warnings.results import Issued, Settled
from forewarn.agent.warnings.settings import ForecastLogSettings
from support.forecasts import HOST, START, alert, analysed, attacks, two_steps
from support.shared_data import SHARED, needs_shared


def given(analysis):
    return [event.warning for event in analysis.events if isinstance(event, Issued)]


def of_warnings(events):
    return [event for event in events if isinstance(event, Issued | Settled)]


def by_time(alerts):
    return sorted(alerts, key=lambda one: one.time)


def test_learning_questions_and_snapshots_change_no_warning():
    alerts = attacks(3000)
    analysis, events = Analysis(), []
    for number, one in enumerate(alerts):
        analysis.observe(one, learn=False)
        if number % 700 == 699:
            events += analysis.events
            analysis.warner.listing(5, now=one.time + 9000)
            saved, analysis = list(analysis.snapshot()), Analysis()
            analysis.restore(saved)
    whole = analysed(alerts)
    assert len(given(whole)) > 50
    assert of_warnings(events + analysis.events) == of_warnings(whole.events)
    assert analysis.warner.listing(1000) == whole.warner.listing(1000)


def test_a_host_and_signature_have_one_open_warning_at_a_time():
    standing = {}
    events = of_warnings(analysed(attacks(3000)).events)
    for event in events:
        pair = event.warning.host, event.warning.signature
        if isinstance(event, Settled):
            assert standing.pop(pair) == event.warning.id
        elif isinstance(event, Issued):
            assert standing.setdefault(pair, event.warning.id) == event.warning.id
    assert len(events) > 100


@pytest.mark.parametrize(
    ("lead", "outcome"),
    [(59, "too_soon"), (60, "came_true"), (3600, "came_true"), (3601, "expired")],
)
def test_the_outcome_follows_the_lead(lead, outcome):
    analysis = analysed([*two_steps(30), alert(30_000, 1), alert(30_000 + lead, 2)])
    warning = analysis.warner.listing(9, HOST).warnings[-1]
    assert (warning.signature, warning.new_to_host, warning.outcome) == ("1:2", True, outcome)
    assert warning.lead_seconds == (None if outcome == "expired" else lead)


def test_only_severe_signatures_are_warned_of_unless_more_are_asked_for():
    mild = [replace(one, severity=3) if one.signature == "1:2" else one for one in two_steps(30)]
    assert not given(analysed(mild))
    assert given(analysed(mild, warnings=ForecastLogSettings(severity=3)))
    assert given(
        analysed(
            replace(one, severity=3) if one.signature == "1:1" else one for one in two_steps(30)
        )
    )


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_the_probability_is_learned_from_the_sites_outcomes(share):
    draw, alerts = random.Random(1), []
    for number in range(1500):
        host = f"10.0.{number // 250}.{number % 250}"
        alerts.append(alert(300 * number, 1, host))
        if draw.random() < share:
            alerts.append(alert(300 * number + draw.uniform(100, 3000), 2, host))
    record = analysed(by_time(alerts), learn=False).warner.listing(0).record
    assert record.given > 300
    assert record.useful == pytest.approx(share, abs=0.06)
    assert record.stated == pytest.approx(record.useful, abs=0.05)


def test_a_flood_yields_few_warnings():
    hosts = [f"10.1.{n // 250}.{n % 250}" for n in range(3000)]
    flood = [alert(100_000 + n / 100, 1, host) for n, host in enumerate(hosts)]
    before, after = analysed(two_steps(100)), analysed([*two_steps(100), *flood], learn=False)
    assert 5 < len(given(after)) - len(given(before)) <= ForecastLogSettings().per_hour


def test_a_beacon_is_warned_of_a_few_times_a_day():
    beacon = [alert(600 * n, 1) for n in range(3 * 144)]
    days = Counter(
        (datetime.fromisoformat(one.time).timestamp() - START) // 86_400
        for one in given(analysed(beacon))
    )
    assert list(days.values()) == [PAIR_WARNINGS_A_DAY] * 3
    assert (
        len(given(analysed(beacon, warnings=ForecastLogSettings(repeat_after_seconds=86_400)))) == 3
    )


def test_a_jump_of_the_clock_that_is_taken_back_does_not_end_the_warnings():
    stray = [alert(30_000 + 5 * 86_400 + n, 1, f"10.0.9.{n}") for n in range(3)]
    analysis = analysed([*two_steps(30), *stray, *two_steps(30, first=30)])
    latest = analysis.warner.listing(1).warnings[0]
    assert (latest.host, latest.outcome) == ("10.0.1.59", "came_true")


def test_forgetting_and_retention_leave_no_address():
    def holds(analysis, address):
        return address.encode() in b"".join(analysis.snapshot())

    analysis = analysed(two_steps(30)[:-1], ForecastSettings(retention_days=1))
    for address in ("10.0.1.29", "203.0.113.9"):
        assert holds(analysis, address)
        analysis.forget(address)
        assert not holds(analysis, address)
    assert holds(analysis, "10.0.1.28")
    for number in range(200):
        analysis.observe(alert(200_000 + 100 * number, 5, src="198.51.100.7"))
    assert not holds(analysis, "10.0.1.")


@needs_shared
@pytest.mark.parametrize("home", [("0.0.0.0/0",), PRIVATE_RANGES], ids=["all", "private"])
@pytest.mark.parametrize("log", ["cptc2017/team04*", "iscx2012/*"])
def test_on_public_logs_the_warnings_are_useful_and_calibrated(log, home):
    paths = sorted((SHARED / "alerts").glob(log))
    alerts = read_alerts(paths, ReadSettings(home_nets=home, timezone="UTC"))
    record = backtest(alerts, ForecastSettings(), {}).warning_record
    assert record.useful >= 0.3
    assert record.per_day >= 10
    assert record.stated == pytest.approx(record.useful, abs=0.07)
