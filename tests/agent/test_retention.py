import pytest

from forewarn.agent.forecast.settings import ForecastSettings
from support.forecasts import alert, analysed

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


def test_a_site_with_only_brief_bursts_weeks_apart_expires_all_but_the_last_two():
    bursts = [alert(8 * DAY * w + 2 * n, w, f"week{w}") for w in range(6) for n in range(300)]
    analysis = analysed(bursts, ONE_DAY)
    assert [bool(naming(analysis, f"week{w}")) for w in range(6)] == [False] * 4 + [True] * 2
    assert visited(analysis) == ["week4", "week5"]
