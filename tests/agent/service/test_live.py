import asyncio
from contextlib import ExitStack, closing

import pytest

from forewarn.agent.analysis import Analysis
from forewarn.agent.forecast import local
from forewarn.agent.novelty.ranker import NewSignatures
from forewarn.agent.service import live as live_module
from forewarn.agent.service.live import LivePredictor
from forewarn.agent.sources.batch import Batch
from forewarn.agent.storage.database import Store
from forewarn.core.runtime.aside import begin_aside
from forewarn.core.runtime.errors import ForewarnError
from support.agents import cycle


@pytest.fixture
def start(tmp_path):
    """Each call is a start after a crash: nothing is saved or closed in between."""
    with ExitStack() as stack:

        async def start(record=lambda alerts: None):
            store = stack.enter_context(closing(Store(tmp_path)))
            live = LivePredictor(tmp_path, store, Analysis(), record)
            await live.replay()
            return live

        yield start


def batch(alerts, position=None, behind=False, backlog=0):
    return Batch("eve.json", alerts, {}, position, behind, backlog)


async def cut_short(live, alerts):
    taking = asyncio.create_task(live.take(batch(alerts)))
    while not live.alerts:
        await asyncio.sleep(0)
    taking.cancel()


async def test_alerts_position_and_the_federations_record_are_stored_together_or_not_at_all(start):
    def record(alerts):
        live.store.connection.execute("INSERT INTO recorded VALUES (?)", (len(alerts),))
        if len(alerts) == 7:
            raise OSError("no space left")

    live = await start(record)
    live.store.connection.execute("CREATE TABLE recorded (count)")
    await live.take(batch(cycle(5), b"5"))
    with pytest.raises(OSError):
        await live.take(batch(cycle(7), b"12"))
    again = await start()
    assert (live.alerts, again.alerts, again.store.positions()) == (5, 5, {"eve.json": b"5"})
    assert again.store.connection.execute("SELECT * FROM recorded").fetchall() == [(5,)]


async def test_the_privacy_ledgers_commits_stay_fully_synchronous(start):
    live = await start()
    await live.take(batch(cycle(1)))
    assert live.store.connection.execute("PRAGMA synchronous").fetchone() == (2,)


async def test_a_snapshot_in_the_middle_of_a_batch_neither_repeats_nor_loses_an_alert(start):
    live = await start()
    await cut_short(live, cycle(500))
    await live.save()
    assert 0 < live.alerts < 500
    assert (await start()).forecaster.predict("10.0.0.5").history == 500


async def test_a_batch_that_was_cut_short_is_finished_before_the_next(start):
    live = await start()
    await cut_short(live, cycle(500))
    await live.take(batch(cycle(3)))
    assert live.alerts == live.forecaster.predict("10.0.0.5").history == 503
    assert (await start()).alerts == 503


async def test_a_backlog_is_learned_in_full_and_is_replayed_as_it_was_learned(start):
    live = await start()
    await live.take(batch(cycle(400), behind=True, backlog=1_000_000))
    forecast = live.forecaster.predict("10.0.0.5")
    assert (live.forecaster.score().scored, forecast.history) == (399, 400)
    assert (await start()).forecaster.predict("10.0.0.5") == forecast


async def test_a_fault_in_work_that_was_put_off_costs_no_alert(start, monkeypatch):
    monkeypatch.setattr(NewSignatures, "learn", lambda *arguments: 1 / 0)
    live = await start()
    await live.take(batch(cycle(50)))
    assert live.forecaster.predict("10.0.0.5").history == 50 and live.faults.counts["predictor"]


async def test_the_journal_stays_short_while_the_agent_runs(start, monkeypatch):
    monkeypatch.setattr(live_module, "MAX_JOURNAL_BYTES", 1000)
    live = await start()
    for alert in cycle(500):
        await live.take(batch([alert]))
    await live.maintain()
    assert [entry.alerts for entry in live.store.entries_after(0)] == [[]]
    await live.take(batch(cycle(3)))
    again = await start()
    assert again.alerts == again.forecaster.predict("10.0.0.5").history == 503


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-20], "is damaged"),
        (lambda data: data[:40] + bytes([data[40] ^ 1]) + data[41:], "is damaged"),
        (lambda data: data[:8] + b"\x09" + data[9:], "upgrade Forewarn"),
    ],
)
async def test_a_damaged_or_newer_snapshot_is_refused(start, tmp_path, change, message):
    live = await start()
    await live.take(batch(cycle(5)))
    await live.save()
    path = tmp_path / "predictor.snapshot"
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ForewarnError, match=message):
        await start()


async def test_deleting_the_snapshot_keeps_the_count_of_alerts(start, tmp_path):
    live = await start()
    for alert in cycle(5):
        await live.take(batch([alert]))
    await live.save()
    (tmp_path / "predictor.snapshot").unlink()
    assert (await start()).alerts == 5


@pytest.mark.parametrize("cores", [1, 2])
async def test_a_backlog_is_learned_on_a_second_core_if_one_is_allowed(start, cores, monkeypatch):
    runs = []
    monkeypatch.setattr(live_module, "allowed_cores", lambda: cores)
    monkeypatch.setattr(local, "begin_aside", lambda *run: runs.append(run) or begin_aside(*run))
    await (await start()).take(batch(cycle(500)))
    assert bool(runs) == (cores > 1)
