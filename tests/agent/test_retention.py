import random

import pytest
from msgspec.structs import replace

from forewarn.agent.analysis import Analysis
from forewarn.agent.forecast.settings import ForecastSettings
from forewarn.agent.warnings.results import Settled
from support.forecasts import HOST, alert, analysed, two_steps

DAY = 86_400
ONE_DAY = ForecastSettings(retention_days=1)
SOURCE = "203.0.113.9"


def naming(analysis, name):
    """The parts of a snapshot that spell out the name."""
    part, found = "forecaster", set()
    for piece in analysis.snapshot():
        part = piece[1:].decode() if piece.startswith(b"\xc1") else part
        found |= {part} if name.encode() in piece else set()
    return found


def visited(analysis):
    return [visit.host for visit in analysis.source(SOURCE).path]


@pytest.mark.parametrize("visits", [1, 3], ids=["passing", "established"])
def test_a_leap_that_was_taken_back_shields_nothing_from_expiry(visits):
    def visiting(second, hosts):
        pairs = [(host, src) for host in hosts for src in (SOURCE, f"from.{host}")]
        return [alert(second + 200 * n, 1, *pair) for n in range(visits) for pair in pairs]

    usual = [alert(60 * n, 1, "usual") for n in range(100)]
    strays = visiting(100 * DAY, [f"stray{n}" for n in range(6)])
    resumed = [alert(6000 + n, 1, "usual") for n in range(5)]
    early = [*usual, *strays, *resumed, *visiting(6100, ["idle"])]
    assert naming(analysed(early, ONE_DAY), "idle") >= {"forecaster", "attackers", "warnings"}
    later = [alert(7000 + 300 * n, 1, "usual") for n in range(4 * 288)]
    analysis = analysed([*early, *later], ONE_DAY)
    assert not naming(analysis, "idle") and visited(analysis) == ["usual"]
    assert naming(analysis, "stray") <= {"incidents"}


@pytest.mark.parametrize("days", [0.5, 6, 9, 100])
def test_a_jump_that_was_taken_back_delays_no_expiry_even_behind_an_idle_host(days):
    def visit(second, name):
        return alert(second, 1, name, f"from.{name}")

    early = [
        *(visit(60 * n, "usual") for n in range(50)),
        visit(2950, "earlier"),
        *(visit(days * DAY + n, f"stray{n}") for n in range(4)),
        *(visit(3000 + n, "usual") for n in range(5)),
        visit(3100, "idle"),
    ]
    later = [visit(3200 + 300 * n, "usual") for n in range(11 * 288)]
    analysis = analysed([*early, *later], ForecastSettings(retention_days=10))
    assert not naming(analysis, "idle") and not naming(analysis, "earlier")
    assert naming(analysis, "stray") <= {"incidents"}


@pytest.mark.parametrize("jump", [0, 5 * DAY])
def test_a_host_that_lost_its_place_shields_no_older_one_from_expiry(jump):
    def visits(second, hosts):
        return [alert(second, 1, host) for host in hosts]

    crowd = [f"crowd{n}" for n in range(15)]
    early = [*visits(0, ["usual", *crowd]), *visits(10, ["idle"])]
    challenge = visits(6 * DAY + jump, [*crowd, "usual", *["newcomer"] * 20])
    usual = [alert(300 * n, 1, "usual") for n in range(1, 9 * 288)]
    alerts = [*early, *usual[: 6 * 288], *challenge, *usual[6 * 288 :]]
    roster = analysed(alerts, ForecastSettings(retention_days=7, max_hosts=20)).site().hosts.roster
    assert not roster.get("crowd0").established and roster.get("idle") is None


def test_what_a_snapshot_dates_ahead_shields_nothing_from_expiry():
    """Release 0.1.0 left the dates of a jump that it had taken back."""
    analysis = analysed([alert(0, 1, "stray", "from.stray"), alert(10, 1, "idle", "from.idle")])
    analysis.site().hosts.roster.get("stray").seen += 365 * DAY
    analysis.forecaster.novelty._learned.site.by_source["from.stray"].time += 365 * DAY
    restored = Analysis(ONE_DAY)
    restored.restore(analysis.snapshot())
    for n in range(1, 3 * 288):
        restored.observe(alert(300 * n, 1, "usual"))
    assert not naming(restored, "idle") and not naming(restored, "stray")


def test_taking_a_jump_back_goes_no_further_than_where_it_began():
    alerts = [alert(100, 1), alert(5000, 1), *(alert(80 + n, 1) for n in range(3))]
    assert analysed(alerts).forecaster.clock.now == alerts[0].time


@pytest.mark.parametrize(("every", "muted"), [(50, False), (300, True)], ids=["endless", "muted"])
def test_an_alert_that_starts_no_more_episodes_shields_nothing_from_expiry(every, muted):
    early = [alert(0, 1, "usual"), alert(10, 1, "idle")]
    later = [alert(second, 1, "usual") for second in range(every, 3 * DAY, every)]
    analysis = analysed([*early, *(replace(one, muted=muted) for one in later)], ONE_DAY)
    assert not naming(analysis, "idle")


@pytest.mark.parametrize("seed", range(12))
def test_a_restart_near_a_jump_changes_no_forecast(seed):
    chance, second = random.Random(seed), 0
    hosts = [f"10.0.2.{n}" for n in range(12)]
    running, restarted = Analysis(ONE_DAY), Analysis(ONE_DAY)

    def observe(second):
        one = alert(second, chance.choice([1, 1, 2, 7]), chance.choice(hosts))
        running.observe(one), restarted.observe(one)

    for _ in range(6):
        for _ in range(chance.randrange(5, 60)):
            observe(second := second + chance.choice([1, 20, 50, 600, 3000]))
        jump = chance.choice([300, 1800, 5000, 40_000, 3 * DAY, 20 * DAY])
        for n in range(chance.randrange(1, 8)):
            observe(second + jump + n)
        for _ in range(chance.randrange(3, 12)):
            observe(second := second + 1)
        restarted.restore(list(restarted.snapshot()))
    assert list(map(running.predict, hosts)) == list(map(restarted.predict, hosts))
    assert running.source(SOURCE) == restarted.source(SOURCE)


def test_a_site_with_only_brief_bursts_weeks_apart_expires_all_but_the_last_two():
    bursts = [alert(8 * DAY * w + 2 * n, w, f"week{w}") for w in range(6) for n in range(300)]
    analysis = analysed(bursts, ONE_DAY)
    assert [bool(naming(analysis, f"week{w}")) for w in range(6)] == [False] * 4 + [True] * 2
    assert visited(analysis) == ["week4", "week5"]


def test_expiry_does_not_wait_for_the_date_of_a_jump_that_was_taken_back():
    usual = [alert(60 * n, 1, "usual") for n in range(50)]
    resumed = [alert(3000 + n, 1, "usual") for n in range(5)]
    early = [*usual, alert(5 * DAY, 1, "stray"), *resumed, alert(3100, 3, "idle", severity=1)]
    assert "incidents" in naming(analysed(early, ONE_DAY), "idle")
    later = [alert(4000 + 300 * n, 1, "usual") for n in range(2 * 288)]
    assert not naming(analysed([*early, *later], ONE_DAY), "idle")


def test_a_jump_that_was_taken_back_costs_a_sender_none_of_its_counts():
    alerts = [*(alert(n, 1 + n) for n in range(10)), alert(600, 22)]
    analysis = analysed([*alerts, *(alert(10 + n, 1) for n in range(70))])
    assert analysis.forecaster.novelty._learned.site.by_source[SOURCE].latest == "1:22"


def test_a_warning_from_a_jump_that_was_taken_back_ends_alike_after_a_restart():
    def usual(start, count, every):
        return [alert(start + every * n, 7, "usual") for n in range(count)]

    early = [*two_steps(30), *usual(36_000, 81, 50), alert(41_800, 1), *usual(40_005, 3, 1)]
    running, restarted = analysed(early), Analysis()
    restarted.restore(running.snapshot())
    for analysis in (running, restarted):
        analysis.events.clear()
        for one in [*usual(40_020, 208, 20), alert(44_200, 2)]:
            analysis.observe(one)
        settled = [one.warning for one in analysis.events if isinstance(one, Settled)]
        assert [one.outcome for one in settled if one.host == HOST] == ["expired"]
