import random

import pytest

from forewarn.agent.alert import Alert
from forewarn.agent.backtest.baselines import Backoff
from forewarn.agent.backtest.run import calibration
from forewarn.agent.backtest.scoring import score, split_history
from forewarn.agent.forecast.forecaster import Forecaster
from forewarn.agent.forecast.settings import ForecastSettings
from forewarn.agent.rules.rule_files import Rule
from support.forecasts import HOST, Predicting, alert, attacks, counting_version, signatures, taught


def top1(predictor, alerts):
    history, scored = split_history(alerts)
    for one in history:
        predictor.observe(one)
    return score(history, scored, predictor.predict, predictor.observe).top1


def by_source(draw, step):
    source = draw.randrange(4)
    return [alert(2 * step + n, n * (10 + source), src=f"198.51.100.{source}") for n in (0, 1)]


def by_gap(draw, step):
    slow = draw.randrange(2)
    return [alert(100 * step + at, sid) for at, sid in ((0, 1), (40 * slow, 2), (50, 3 + slow))]


def by_run_length(draw, step):
    return [alert(10 * step + n, n == 9) for n in range(10)]


def by_port(draw, step):
    first, second = alert(2 * step, 1), alert(2 * step + 1, 0)
    first.dst_port = draw.choice([22, 80, 443])
    second.signature = f"1:{first.dst_port}"
    return [first, second]


def by_what_the_attacker_did_elsewhere(draw, step):
    sid = draw.randrange(5)
    return [alert(2 * step, sid, host=f"10.1.{step // 250}.{step % 250}"), alert(2 * step + 1, sid)]


@pytest.mark.parametrize(
    "episode", [by_source, by_gap, by_run_length, by_port, by_what_the_attacker_did_elsewhere]
)
def test_it_learns_what_signatures_alone_do_not_tell(episode):
    draw = random.Random(0)
    alerts = [one for step in range(400) for one in episode(draw, step)][:600]
    assert top1(Forecaster(), alerts) > 0.97 > top1(Predicting(Backoff()), alerts) + 0.05


def test_a_new_pattern_soon_outweighs_a_long_old_one():
    old = [alert(n, n % 2) for n in range(1000)]
    new = [alert(1000 + n, 5 * (n % 2)) for n in range(61)]
    assert taught(old + new).predict(HOST).next[0].signature == "1:5"


def test_old_counts_fade_by_the_logs_own_clock():
    def grounds(years):
        alerts = [alert(n, n % 2) for n in range(200)]
        alerts += [alert(300 + years * 3e7 + n, 9, host="10.0.0.9") for n in range(4)]
        return " ".join(taught(alerts).predict(HOST).why.evidence)

    assert "78 of 78 earlier cases where this host had just had 1:1." in grounds(years=0)
    assert "earlier cases" not in grounds(years=1)


def test_a_forecast_right_after_an_alert_does_not_assume_that_a_burst_goes_on():
    draw, alerts = random.Random(0), []
    for step in range(500):
        # Three times in four the host is done, and the site's next alert is another host's.
        sids = [1, 2] if draw.random() < 0.25 else [1]
        alerts += [alert(60 * step, sid) for sid in sids]
        alerts.append(alert(60 * step + 30, 9, host="10.0.0.9"))
    first = taught([*alerts, alert(30_000, 1)]).predict(HOST).next[0]
    assert (first.signature, first.probability) == ("1:1", pytest.approx(0.75, abs=0.15))


def test_stated_probabilities_come_true():
    alerts, stated, came_true = attacks(1600), [], []
    forecaster = taught(alerts[:600])
    for one in alerts[600:]:
        first = forecaster.predict(one.host).next[0]
        stated.append(first.probability)
        came_true.append(first.signature == one.signature)
        forecaster.observe(one)
    assert calibration(stated, came_true).error < 0.05


def test_asking_changes_nothing():
    asked, unasked = Forecaster(), Forecaster()
    for forecaster in (asked, unasked):
        forecaster.use_version(counting_version(2))
    for number, one in enumerate(attacks(300)):
        asked.predict(one.host if number % 3 else "10.9.9.9", 20)
        asked.watchlist(5)
        for forecaster in (asked, unasked):
            forecaster.observe(one, learn=number % 5 > 0)
    assert list(asked.snapshot()) == list(unasked.snapshot())


def test_no_answer_is_kept_past_what_changes_it():
    rules = dict.fromkeys((f"1:{9_000_000 + n}" for n in range(800)), Rule("Named"))
    asked = Forecaster(ForecastSettings())
    changes = {
        60: lambda: asked.use_rules(rules),
        90: lambda: asked.use_version(counting_version(2)),
        120: lambda: asked.forget(one.src),
    }
    for number, one in enumerate(attacks(150)):
        asked.predict(one.host)
        changes.get(number, lambda: asked.observe(one))()  # noqa: B023
        if number % 10 == 0:
            fresh = Forecaster(ForecastSettings(), rules if number >= 60 else {})
            fresh.use_version(counting_version(2) if number >= 90 else None)
            fresh.restore(asked.snapshot())
            assert asked.predict(one.host) == fresh.predict(one.host)


def test_the_three_lists_leave_out_what_they_should_at_any_length():
    alerts = [alert(n, n % 40, host="10.0.0.9") for n in range(200)]
    alerts += [alert(200 + n, n % 25) for n in range(100)]
    forecaster = taught(alerts)
    for k in (1, 3, 20):
        forecast = forecaster.predict(HOST, k)
        assert len(set(signatures(forecast.next))) == len(forecast.next_different) == k
        assert "1:24" not in signatures(forecast.next_different)
        assert {f"1:{sid}" for sid in range(25)}.isdisjoint(signatures(forecast.next_new))
        for listed in (forecast.next, forecast.next_different):
            chances = [candidate.probability for candidate in listed]
            assert chances == sorted(chances, reverse=True)
            assert 0 < sum(chances) <= 1.0001


def test_unlearned_alerts_enter_the_history_and_still_inform_the_forecast():
    forecast = taught([alert(n, 7) for n in range(50)], learn=False).predict(HOST)
    assert (forecast.history, signatures(forecast.next)) == (50, ["1:7"])


def test_an_unknown_host_is_no_error_and_is_not_added():
    forecaster = Forecaster()
    assert forecaster.predict(HOST).next == []
    forecaster.observe(alert(0, 1))
    assert (forecaster.predict("10.9.9.9").history, forecaster.hosts) == (0, 1)


def test_a_forecast_names_its_recent_alerts_and_takes_missing_names_from_the_rules():
    alerts = [Alert(60.0 * n, f"198.51.100.{n}", HOST, HOST, "1:5") for n in range(6)]
    forecast = taught(alerts, ForecastSettings(), {"1:5": Rule("Named", 1)}).predict(HOST)
    assert (forecast.next[0].name, forecast.next[0].severity) == ("Named", 1)
    assert [(past.time, past.src) for past in forecast.why.recent] == [
        (f"1970-01-01T00:0{n}:00Z", f"198.51.100.{n}") for n in range(2, 6)
    ]


def test_the_running_score_is_the_scorers_over_the_last_day():
    alerts, forecaster = attacks(400), Forecaster()
    tally = score([], alerts, forecaster.predict, forecaster.observe)
    running = forecaster.score()
    assert running.scored == tally.scored
    assert running.with_shared == running.without_shared == tally.accuracy()

    for n in range(3):
        forecaster.observe(Alert(alerts[-1].time + 90_000 + n, None, HOST, HOST, "1:1"))
    assert forecaster.score().scored == 2


def test_a_forecast_that_follows_a_scan_of_other_hosts_says_so():
    scans = [alert(500 * sid + n, sid, f"10.0.1.{n}") for sid in range(1, 30) for n in range(8)]
    forecast = taught(scans[:-6]).predict("10.0.1.7")
    assert forecast.next[0].signature == "1:29"
    assert "on other hosts" in forecast.why.evidence[0]
