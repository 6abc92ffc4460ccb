"""Work is put off and done in runs. Where a run happens to end must show in nothing."""

import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from forewarn.agent.analysis import Analysis
from forewarn.agent.forecast import later, local
from forewarn.agent.forecast.settings import ForecastSettings
from forewarn.core.runtime import aside
from support.forecasts import HOST, alert, analysed, counting_version

CRAMPED = ForecastSettings(max_hosts=30, max_signatures=100, retention_days=1)


def churn(seed, count=2500):
    """Bursts, pauses and idle days, among more hosts and signatures than there is room for."""
    draw, second, alerts = random.Random(seed), 0.0, []
    for _ in range(count):
        second += draw.choices([0, 0.2, 15, 90, 100_000], [300, 600, 60, 20, 1])[0]
        sid = draw.randrange(400) if draw.random() < 0.06 else draw.randrange(14)
        host = f"10.0.0.{draw.randrange(60) if draw.random() < 0.1 else draw.randrange(3, 9)}"
        alerts.append(alert(second, sid, host, f"203.0.113.{draw.randrange(5)}", 1 + sid % 3))
    return alerts


def at_once(kernel, *arguments):
    kernel(*arguments)
    return SimpleNamespace(result=lambda: None)


def when_waited_for(kernel, *arguments):
    return SimpleNamespace(result=partial(kernel, *arguments))


@pytest.mark.parametrize("schedule", [aside.begin_aside, at_once, when_waited_for])
@pytest.mark.parametrize("member", [False, True])
def test_a_second_core_changes_nothing_however_soon_or_late_it_works(schedule, member, monkeypatch):
    runs = []
    monkeypatch.setattr(local, "begin_aside", lambda *run: runs.append(run) or schedule(*run))
    monkeypatch.setattr(later, "FOLLOWED", 8)
    one_core, two_cores = both = Analysis(CRAMPED), Analysis(CRAMPED)
    two_cores.forecaster.use_second_core()
    # Each new signature evicts an old one, which the run under way may still nominate.
    sids = (1000 + n // 3 if n % 150 > 140 else n * n % 7 for n in range(4000))
    flood = [alert(1e7 + n / 100, sid, f"10.0.0.{n % 5}") for n, sid in enumerate(sids)]
    for number, one in enumerate([*churn(5, 1000), *flood]):
        for analysis in both:
            if member and number == 300:
                analysis.forecaster.use_version(counting_version(2))
            if number == 900:
                analysis.restore(list(analysis.snapshot()))
            if number % 700 == 699:
                analysis.forget(one.src)
            analysis.observe(one)
        if number % 457 == 0:
            assert one_core.predict(one.host, 20) == two_cores.predict(one.host, 20)
    assert len(runs) > 10 and one_core.events == two_cores.events
    assert list(one_core.snapshot()) == list(two_cores.snapshot())


def test_without_a_thread_to_be_had_all_is_learned_on_one_core(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(aside, "_WORKER", ThreadPoolExecutor(1))
    monkeypatch.setattr(threading.Thread, "start", refuse)
    (analysis := Analysis()).forecaster.use_second_core()
    for n in range(500):
        analysis.observe(alert(n, n % 3))
    assert analysis.forecaster.score().scored == 499


def test_the_learner_releases_the_gil_and_a_small_kernel_does_not():
    assert local.work.targetoptions["nogil"] and not later.occasions_of.targetoptions["nogil"]


def test_a_fault_in_one_run_does_not_cost_the_next():
    forecaster, verdicts = analysed([alert(0, 1)]).forecaster, []
    forecaster.use_second_core()
    forecaster.judge(HOST, "1:1", lambda *verdict: 1 / 0)
    for _ in range(local.QUEUED):
        forecaster.judge(HOST, "1:1", None)
    asked = 0
    with pytest.raises(ZeroDivisionError):
        for asked in range(1, local.QUEUED + 1):  # noqa: B007
            forecaster.judge(HOST, "1:1", lambda *verdict: verdicts.append(verdict))
    forecaster.catch_up()
    assert len(verdicts) == asked > 100


@pytest.mark.parametrize(("seed", "member"), [(0, False), (1, True)])
def test_catching_up_after_each_alert_or_never_comes_to_the_same(seed, member, monkeypatch):
    monkeypatch.setattr(later, "FOLLOWED", 8)
    eager, lazy = Analysis(CRAMPED), Analysis(CRAMPED)
    for number, one in enumerate(churn(seed)):
        for analysis in (eager, lazy):
            if member and number == 300:
                analysis.forecaster.use_version(counting_version(2))
            if number % 700 == 699:
                analysis.forget(one.src if number % 1400 == 699 else one.host)
            analysis.observe(one)
        eager.catch_up()
    assert len(lazy.events) > 10 and eager.events == lazy.events
    assert list(eager.snapshot()) == list(lazy.snapshot())


@pytest.mark.parametrize(
    "ask",
    [
        lambda analysis: analysis.predict(HOST, 20),
        lambda analysis: analysis.forecaster.predict_briefly(HOST),
        lambda analysis: analysis.forecaster.later(HOST),
        lambda analysis: analysis.forecaster.score(),
        lambda analysis: list(analysis.forecaster.novelty.fired),
        lambda analysis: analysis.source("203.0.113.1"),
        lambda analysis: analysis.attackers.ahead("203.0.113.1"),
    ],
)
def test_each_question_catches_up_by_itself(ask):
    alerts = [*churn(2, 200), alert(1e6, 999, src="203.0.113.1")]
    (eager := analysed(alerts)).catch_up()
    assert ask(analysed(alerts)) == ask(eager)


def test_a_question_about_another_host_leaves_no_trace_in_the_next_answer():
    forecaster = analysed(churn(3, 600)).forecaster
    first = forecaster.predict(HOST, 20)
    forecaster.later("10.0.0.7")
    assert forecaster.predict(HOST, 20) == first
    forecaster.judge("10.0.0.7", "1:1", None)
    assert forecaster.predict(HOST, 20) == first


def test_no_kernel_reads_or_writes_outside_its_arrays(tmp_path):
    code = (
        "from test_analysis import *\n"
        "(analysis := Analysis(CRAMPED)).forecaster.use_second_core()\n"
        "flood = (alert(1e7, n % (3 if n < 300 else 99)) for n in range(600))\n"
        "for one in [*churn(4), *flood]: analysis.observe(one)\n"
        "print(len(analysis.predict(HOST, 20).next), len(analysis.watchlist(3).hosts))"
    )
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    checked = {"NUMBA_BOUNDSCHECK": "1", "CACHE_DIRECTORY": str(tmp_path), "PYTHONPATH": paths}
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | checked)
    assert printed.split() == [b"20", b"3"]
