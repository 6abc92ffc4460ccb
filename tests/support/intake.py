"""Logs to read, and sources running in the test's own event loop."""

import asyncio
import os
import time
from collections import Counter
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

from forewarn.agent.readers.files import read_alerts
from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.reader import Reader
from forewarn.agent.readers.settings import ReadSettings
from forewarn.agent.readers.skips import Skips
from forewarn.agent.sources.running import run_sources
from forewarn.agent.sources.settings import SourceSettings
from forewarn.lab.log_writers import WRITERS, Event

IN_UTC = ReadSettings(timezone="UTC")
START = datetime(2025, 3, 14, tzinfo=UTC)


def event(number):
    """Its number comes back as its sid."""
    time = START + timedelta(seconds=number)
    return Event(time, "203.0.113.9", 40000, f"10.0.0.{number % 200 + 1}", 22, number, "A rule")


def records(numbers, format="eve", header=False):
    return b"".join(list(WRITERS[format].log(map(event, numbers)))[not header :])


def sids(alerts):
    return [int(alert.signature.replace("_", ":").rpartition(":")[2]) for alert in alerts]


def iso(alert):
    return datetime.fromtimestamp(alert.time, UTC).isoformat().removesuffix("+00:00")


def read_bytes(*pieces):
    reader = Reader(AlertMaker(IN_UTC), skips := Skips())
    alerts = [alert for piece in pieces for alert in reader.feed(piece)]
    return alerts + reader.finish(), dict(skips.counts)


def read_file(folder, content, name="log", written=None, **settings):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    if written:
        os.utime(path, (0, datetime.fromisoformat(f"{written}T12:00Z").timestamp()))
    skipped = Counter()
    alerts = list(read_alerts([path], ReadSettings(**{"timezone": "UTC", **settings}), skipped))
    return alerts, dict(skipped)


class Collector:
    """Stores batches as the agent does, across restarts."""

    def __init__(self, **sources):
        self.sources = SourceSettings(**sources)
        self.reading = IN_UTC
        self.alerts, self.batches, self.positions, self.skipped = [], [], {}, Counter()

    async def deliver(self, batch):
        self.batches.append(batch)
        self.alerts += batch.alerts
        self.skipped.update(batch.skipped)
        if batch.position is not None:
            self.positions[batch.source] = batch.position

    @asynccontextmanager
    async def running(self):
        sources = run_sources(self.sources, self.reading, dict(self.positions), self.deliver)
        self._task = asyncio.create_task(sources)
        await asyncio.sleep(0)
        try:
            await self.until(lambda: len(self.positions) >= len(self.sources.follow))
            yield self
        finally:
            self._task.cancel()
            with suppress(asyncio.CancelledError):
                await self._task

    async def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            if self._task.done():
                await self._task
            assert time.monotonic() < deadline, f"gave up with {sids(self.alerts)[-20:]}"
            await asyncio.sleep(0.002)

    async def has(self, numbers):
        await self.until(lambda: len(self.alerts) >= len(numbers))
        assert sids(self.alerts) == list(numbers), sids(self.alerts)
