import asyncio
import gzip
import os
import shutil

import pytest
from structlog.testing import capture_logs

from forewarn.agent.readers.settings import ReadSettings
from forewarn.agent.sources import merge
from forewarn.core.runtime.errors import ForewarnError
from support.intake import Collector, append, iso, records, sids
from support.log_writers import WRITERS

pytestmark = pytest.mark.usefixtures("quick_polls")


def rename(log, suffix):
    log.rename(f"{log}{suffix}")


def copytruncate(log, suffix):
    shutil.copy(log, f"{log}{suffix}")
    os.truncate(log, 0)


def compress(log, suffix):
    log.with_name(f"{log.name}{suffix}.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()


async def test_a_log_may_appear_later_in_a_directory_that_does_too(tmp_path):
    log = tmp_path / "suricata" / "eve.json"
    async with Collector(follow=(str(log),)).running() as agent:
        log.parent.mkdir()
        append(log, records(range(3)))
        await agent.has(range(3))


@pytest.mark.parametrize("format", WRITERS)
async def test_a_restart_in_mid_record_loses_and_repeats_nothing(agent, log, format):
    whole, first = records(range(4), format, header=True), records(range(2), format, header=True)
    cut = len(first) + (90 if format == "snort_full" else 40)
    append(log, whole[:cut])
    async with agent.running():
        await agent.has(range(2))
    append(log, whole[cut:])
    async with agent.running():
        await agent.has(range(4))
    assert not agent.skipped


@pytest.mark.parametrize("rotate", [rename, copytruncate, compress])
async def test_unread_alerts_are_found_after_rotations_while_stopped(agent, log, rotate):
    append(log, records(range(20)))
    async with agent.running():
        await agent.has(range(20))
    for day in (1, 2, 3):
        append(log, records(range(20 * day, 20 * day + 20)))
        rotate(log, f"-2025010{day}")
    append(log, records(range(80, 200)))
    async with agent.running():
        await agent.has(range(200))


@pytest.mark.parametrize("rotate", [rename, copytruncate, compress])
async def test_a_rotation_is_seen_though_the_new_log_has_outgrown_the_old(agent, log, rotate):
    append(log, records(range(10, 20)))
    async with agent.running():
        await agent.has(range(10, 20))
        append(log, records(range(20, 30)))
        rotate(log, ".1")
        append(log, records(range(30, 90)))
        await agent.has(range(10, 90))


async def test_a_writer_may_go_on_in_the_renamed_log(agent, log):
    append(log, records([0]))
    async with agent.running():
        await agent.has([0])
        log.rename(old := log.with_name("any other name"))
        append(log, records([1]))
        await agent.has([0, 1])
    append(old, records([2]))
    async with agent.running():
        await agent.has([0, 1, 2])


async def test_a_copy_that_is_shorter_than_what_was_read_is_not_read_again(agent, log):
    append(log, records([0]))
    async with agent.running():
        shutil.copy(log, f"{log}.1")
        append(log, records([1, 2]))
        await agent.has(range(3))
        os.truncate(log, 0)
        append(log, records([3]))
        await agent.has(range(4))
    append(log, records([4]))
    async with agent.running():
        await agent.has(range(5))


async def test_a_writer_that_does_not_append_leaves_holes_that_cost_nothing(agent, log):
    with log.open("wb", buffering=0) as writer:
        writer.write(records(range(20)))
        async with agent.running():
            await agent.has(range(20))
        for number in (1, 2, 3):
            copytruncate(log, f"-2025010{number}")
            writer.write(records(range(20 * number, 20 * number + 20)))
    async with agent.running():
        await agent.has(range(80))
    assert not agent.skipped


async def test_a_log_replaced_by_a_longer_copy_goes_on_where_it_was(agent, log):
    def replace(count):
        append(draft := log.with_name("draft"), records(range(count)))
        draft.rename(log)

    replace(3)
    async with agent.running():
        await agent.has(range(3))
        replace(5)
        await agent.has(range(5))
    replace(7)
    async with agent.running():
        await agent.has(range(7))


async def test_a_linked_log_is_followed_through_rotations_where_it_lies(agent, log):
    (real := log.parent / "data" / "alerts.json").parent.mkdir()
    log.symlink_to(real)
    append(real, records([0]))
    async with agent.running():
        await agent.has([0])
    append(real, records([1]))
    copytruncate(real, ".1")
    append(real, records([2]))
    async with agent.running():
        await agent.has(range(3))


async def test_a_rotated_log_may_end_without_a_line_end(agent, log):
    async with agent.running():
        append(log, records(range(2)).rstrip())
        await agent.has([0])
        rename(log, ".1")
        os.utime(f"{log}.1", (0, 0))
        append(log, b"\n")
        await agent.has([0, 1])


@pytest.mark.parametrize(("pattern", "expected"), [("eve.json", [2]), ("eve.json*", [0, 1, 2])])
async def test_old_rotations_are_read_only_if_the_pattern_names_them(log, pattern, expected):
    for number, rotate in enumerate((compress, rename)):
        append(log, records([number]))
        rotate(log, f".{2 - number}")
    append(log, records([2]))
    async with Collector(follow=(str(log.with_name(pattern)),)).running() as agent:
        await agent.has(expected)
        log.with_name("eve.json.1").rename(log.with_name("eve.json.3"))
        append(log, records([3]))
        await agent.has([*expected, 3])


async def test_snorts_numbered_files_and_other_logs_are_followed_at_once(tmp_path, log):
    agent = Collector(follow=(str(tmp_path / "snort.u2.*"), str(log)))
    async with agent.running():
        for number in range(3):
            append(tmp_path / f"snort.u2.174191040{number}", records([2 * number], "unified2"))
            await agent.has(range(2 * number + 1))
            append(log, records([2 * number + 1]))
            await agent.has(range(2 * number + 2))


async def test_a_backlog_comes_in_small_batches_that_say_what_waits(agent, log):
    append(log, records(range(1000, 6000)))
    async with agent.running():
        await agent.has(range(1000, 6000))
    first, *_, last = (batch for batch in agent.batches if batch.alerts)
    assert first.behind and first.backlog == pytest.approx(5000, rel=0.1)
    assert not last.behind
    assert len(first.alerts) < 20
    assert 1600 < max(len(batch.alerts) for batch in agent.batches) < 2400


async def test_a_bad_line_is_counted_and_one_sample_is_logged(agent, log):
    append(log, records([0]) + b'{"timestamp": oops\n' * 900 + records([1]))
    with capture_logs() as logged:
        async with agent.running():
            await agent.has([0, 1])
    assert agent.skipped == {"broken JSON": 900}
    assert ["oops" in entry["sample"] for entry in logged] == [True]


async def test_an_ambiguous_date_stops_the_log_until_it_is_settled(agent, log):
    append(log, b"time,dst,signature\n03/04/2020 10:00,10.0.0.1,1:7\n")
    with capture_logs() as logged:
        async with agent.running():
            await agent.until(lambda: logged)
    assert "date_order" in logged[0]["cause"]
    agent.reading = ReadSettings(timezone="UTC", date_order="dmy")
    async with agent.running():
        await agent.has([7])
    assert iso(agent.alerts[0]) == "2020-04-03T10:00:00"


async def test_a_position_from_a_newer_forewarn_is_refused(agent, log):
    agent.positions[str(log)] = b"\x03future"
    with pytest.raises(ForewarnError, match="newer Forewarn"):
        async with agent.running():
            await asyncio.sleep(0)
    assert sids(agent.alerts) == []


async def test_a_directory_is_refused_at_the_start(log):
    with pytest.raises(ForewarnError, match="a directory"):
        async with Collector(follow=(str(log.parent),)).running():
            pass


async def test_a_quiet_log_is_polled_less_often_until_it_grows(agent, log, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(seconds))
    monkeypatch.setattr(merge, "POLL_SECONDS", 0.003)
    monkeypatch.setattr(merge, "QUIET_AFTER_SECONDS", 0.3)
    append(log, records([0]))
    async with agent.running():
        await agent.until(lambda: merge.QUIET_POLL_SECONDS in pauses)
        pauses.clear()
        append(log, records([1]))
        await agent.until(lambda: merge.POLL_SECONDS in pauses)
        await agent.has([0, 1])
