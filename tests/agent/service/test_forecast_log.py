import asyncio
import json
import socket
import subprocess
import time
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from forewarn.agent.analysis import Analysis
from forewarn.agent.backtest.run import backtest
from forewarn.agent.forecast.settings import ForecastSettings
from forewarn.agent.service import forecast_log
from forewarn.agent.service.forecast_log import ForecastLog
from forewarn.agent.service.forecast_log_file import append_lines, missing_part
from forewarn.agent.service.live import LivePredictor
from forewarn.agent.sources.batch import Batch
from forewarn.agent.storage.database import Store
from forewarn.agent.warnings.settings import ForecastLogSettings
from forewarn.lab.data.break_in import break_in, worm_noise
from forewarn.lab.data.eve_log import append_alerts
from support.agents import FOREWARN, START, agent_process, cycle, forewarn, wait_for
from support.forecasts import alert, attacks, two_steps


def events(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def told(lines):
    """Each warning's id with its probability, and again with its outcome."""
    return Counter(
        (
            line["forecast"]["id"],
            line.get("outcome", {}).get("result", line["forecast"]["probability"]),
        )
        for line in lines
        if "forecast" in line
    )


def push(agent, alerts):
    with agent.client() as client:
        for one in alerts:
            client.observe(one)


class Wired:
    """The predictor and its forecast log, as the daemon joins them."""

    def __init__(self, state, store):
        self.live = LivePredictor(state, store, Analysis(), lambda alerts: None)
        self.log = ForecastLog(ForecastLogSettings(), state, self.live)
        self.live.on_batch, self.live.store_events = self.log.notice, self.log.store_lines

    async def take(self, alerts):
        await self.live.take(Batch("test", alerts, {}, None, False))

    async def run_until(self, condition):
        running = asyncio.create_task(self.log.run(ForecastLogSettings()))
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.01)
        running.cancel()


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as opened:
        yield opened


def test_a_warning_and_its_outcome_are_logged_streamed_and_listed(agent):
    log, (probe, exploit) = agent.state / "forecasts.json", two_steps(1, first=30)
    push(agent.start(), two_steps(30))
    before = len(events(log))
    command = [*FOREWARN, "warnings", "--follow", "--state", agent.state]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        agent.client() as subscriber,
        agent.raw() as (half_closed, read),
        subprocess.Popen(command, **pipes) as following,
    ):
        try:
            assert "Waiting" in following.stderr.readline()
            stream = subscriber.subscribe()
            half_closed.sendall(b'{"op":"subscribe"}\n')
            half_closed.shutdown(socket.SHUT_WR)
            assert read() == {"ok": True}
            push(agent, [probe, exploit, *two_steps(1, first=31)])
            warning, outcome = events(log)[before : before + 2]
            assert [read(), read()] == [warning, outcome]
            assert [next(stream).target, next(stream).target] == ["10.0.1.30", "10.0.1.31"]
            assert any("10.0.1.30  came true, after 10 min" in line for line in following.stdout)
        finally:
            following.kill()

    assert (warning["event_type"], outcome["event_type"]) == ("forecast", "forecast_outcome")
    assert (warning["src_ip"], warning["dest_ip"]) == ("203.0.113.9", "10.0.1.30")
    assert warning["timestamp"] == "2023-11-15T06:33:20.000000+0000"
    assert outcome["timestamp"] == "2023-11-15T06:43:20.000000+0000"
    assert outcome["outcome"] == {"result": "came_true", "lead_seconds": 600}
    detail = warning["forecast"]
    assert (detail["kind"], detail["signature"]) == ("next_new", "1:2")
    assert (detail["id"], detail["expires"]) == (outcome["forecast"]["id"], "2023-11-15T07:33:20Z")
    assert detail["why"]["recent"][-1]["signature"] == "1:1"

    asked = forewarn("warnings", "--host", "10.0.1.30", "--json", "--state", agent.state)
    (listed,) = json.loads(asked.stdout)["warnings"]
    assert (listed["id"], listed["outcome"]) == (detail["id"], "came_true")
    assert agent.status().warnings.came_true == len(events(log)) // 2
    assert "Came true in time" in forewarn("agent", "status", "--state", agent.state).stdout


@pytest.mark.parametrize("src", ["10.0.0.77", "itself"])
def test_an_own_host_is_never_the_src_ip(agent, src):
    alerts = two_steps(30)
    for one in alerts:
        one.src, one.dst = (one.host, "198.51.100.7") if src == "itself" else (src, one.dst)
    push(agent.start(), alerts)
    assert {line["src_ip"] for line in events(agent.state / "forecasts.json")} == {None}


def test_through_kills_and_rotations_the_log_has_the_backtests_warnings_once(agent):
    alerts = [replace(one, time=one.time // 1, severity=None) for one in attacks(4000)]
    alerts.append(alert(alerts[-1].time - START + 7200, 1))
    log, rotated = agent.state / "forecasts.json", agent.state / "forecasts.json.1"
    for start in range(0, len(alerts), 1000):
        agent.start().write(alerts[start : start + 1000])
        agent.wait_for_alerts(start + 1)
        agent.stop() if start == 1000 else agent.kill()
        if start == 2000:
            log.rename(rotated)
    agent.start().wait_for_alerts(len(alerts))
    agent.stop()
    warnings = backtest(alerts, ForecastSettings(), {}).warnings
    expected = [(one.id, fact) for one in warnings for fact in (one.probability, one.outcome)]
    assert len(expected) > 100
    assert told(events(rotated) + events(log)) == Counter(expected)


@pytest.mark.parametrize("step", ["add", "oldest", "drop_through"])
async def test_a_crash_at_any_step_neither_loses_nor_repeats_a_line(tmp_path, store, step):
    def crash(*_):
        raise KeyError

    setattr(store.outbox, step, crash)
    with pytest.raises(KeyError):
        await Wired(tmp_path, store).take(two_steps(30))
    delattr(store.outbox, step)
    again = Wired(tmp_path, store)
    await again.live.replay()
    await again.take(two_steps(1, first=30))
    lines = told(events(tmp_path / "forecasts.json"))
    assert set(lines.values()) == {1}
    assert len(lines) == 2 * len(backtest(two_steps(31), ForecastSettings(), {}).warnings) > 20


def test_a_line_that_a_crash_cut_short_is_completed(tmp_path):
    path, lines = tmp_path / "log", [b'{"n":1}\n', b'{"n":2}\n']
    whole = b"{}\n" + b"".join(lines)
    for cut in range(3, len(whole) + 1):
        path.write_bytes(whole[:cut])
        assert whole[:cut] + missing_part(path, lines) == whole


async def test_lines_wait_for_a_file_that_cannot_be_written(tmp_path, store):
    path, wired = tmp_path / "forecasts.json", Wired(tmp_path, store)
    path.mkdir()
    await wired.take(two_steps(30))
    assert wired.live.faults.counts == {"storage": 1}
    path.rmdir()
    await wired.run_until(path.exists)
    assert len(events(path)) == wired.log.written > 20


async def test_on_a_silent_log_a_warning_expires_and_does_so_once(tmp_path, store, monkeypatch):
    path, wired = tmp_path / "forecasts.json", Wired(tmp_path, store)
    await wired.run_until(path.exists)
    await wired.take(two_steps(30)[:-1])
    assert events(path)[-1]["event_type"] == "forecast"
    hours_later = time.monotonic() + 7200
    with monkeypatch.context() as patch:
        clock = SimpleNamespace(monotonic=lambda: hours_later, time=time.time)
        patch.setattr(forecast_log, "time", clock)
        await wired.run_until(lambda: "outcome" in events(path)[-1])
        listed = wired.live.analysis.warner.listing(1, now=wired.log.present())
    assert events(path)[-1]["outcome"]["result"] == listed.warnings[0].outcome == "expired"
    await wired.take([alert(99_000, 3)])
    assert set(told(events(path)).values()) == {1}


def test_of_an_old_log_subscribers_get_only_what_is_open_at_its_end(agent):
    with agent.start().client() as subscriber:
        stream = subscriber.subscribe(outcomes=True)
        agent.write(two_steps(200)[:-1])
        first = next(stream)
        agent.write(two_steps(200)[-1:])
        assert (first.target, first.outcome) == ("10.0.1.199", None)
        assert next(stream).forecast.id == first.forecast.id
    assert len(events(agent.state / "forecasts.json")) > 300


def test_a_break_in_during_a_backlog_is_told_at_its_end_unless_it_is_over_a_day_old(agent):
    start = worm_noise(1, days=1)[0].time
    old, recent = (break_in(f"10.0.0.{day}", start + day * 86_400 - 7200) for day in (1, 3))
    log = sorted([*worm_noise(1, days=3, per_day=300), *old, *recent], key=lambda one: one.time)
    with agent.start().raw() as (subscriber, read):
        subscriber.sendall(b'{"op":"subscribe"}\n')
        assert read() == {"ok": True}
        append_alerts(agent.log, log)
        assert read()["incident"]["host"] == "10.0.0.3"
    logged = events(agent.state / "forecasts.json")
    assert "10.0.0.1" in {line["target"] for line in logged if line["event_type"] == "incident"}


def test_the_released_keys_load_and_take_effect():
    table = "path = 'f'\nthreshold = 0.8\nrepeat_after_seconds = 86400\nmax_bytes = 999999"
    with agent_process(f"[forecast_log]\n{table}") as agent:
        push(agent.start(), two_steps(200))
        lines = events(agent.config.with_name("f"))
        assert min(line["forecast"]["probability"] for line in lines) >= 0.8


def test_a_dead_log_gives_no_chance_and_says_how_long_it_has_been_silent(agent):
    agent.write(cycle(300, first=int(time.time() - START) // 3 * 3 - 30 * 86_400 - 300))
    with agent.start().client() as client:
        wait_for(lambda: client.status().alerts == 300)
        assert client.watchlist(1).stale
    shown = forewarn("watchlist", "--state", agent.state).stdout
    assert "silent for 30 days" in shown
    assert shown.count("30 days") == 2
    assert "%" not in shown


async def test_lines_past_the_retention_are_blanked_by_the_logs_own_clock(tmp_path, store):
    path = tmp_path / "forecasts.json"
    old, recent = (f'{{"timestamp":"2023-{month}-14T00:00:00"}}\n' for month in ("01", "11"))
    future = [replace(one, time=time.time() + 91 * 86_400) for one in cycle(100)]
    for alerts in (cycle(5) + future, cycle(5)):
        path.write_text(old + recent)
        wired = Wired(tmp_path, store)
        for one in alerts:
            wired.live.analysis.observe(one)
        await wired.log.expire(90 * 86_400)
        assert events(path) == [{}, json.loads(recent)]
        assert path.stat().st_size == len(old + recent)


def test_the_file_and_its_one_predecessor_stay_within_the_limit_and_keep_their_mode(tmp_path):
    path = tmp_path / "forecasts.json"
    path.touch(0o640)
    for number in range(1000):
        append_lines(path, b"%09d\n" % number, max_bytes=1000)
    assert sorted(file.stat().st_size for file in tmp_path.iterdir()) == [1000, 1000]
    assert path.read_bytes().endswith(b"999\n")
    assert path.stat().st_mode & 0o777 == 0o640
