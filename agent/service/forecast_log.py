"""Turns the analysis's events into lines, for a file and for subscribers.

A restart replays the journal, and so raises events again. Lines are therefore stored first,
together with the number of the last alert that they cover, and copied to the file from there.
"""

import asyncio
import errno
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from itertools import product
from math import inf
from pathlib import Path

import msgspec

from forewarn.agent.incidents.results import IncidentEvent
from forewarn.agent.readers.addresses import Networks, pack
from forewarn.agent.readers.skips import BadRecord
from forewarn.agent.service.forecast_log_file import append_lines, blank_lines, missing_part
from forewarn.agent.service.live import RETRY_SECONDS, LivePredictor
from forewarn.agent.sources.batch import Batch
from forewarn.agent.warnings.episodes import HORIZON_SECONDS, pair_name
from forewarn.agent.warnings.lines import ForecastEvent, outcome_line, warning_line
from forewarn.agent.warnings.results import Issued, Settled
from forewarn.agent.warnings.settings import ForecastLogSettings
from forewarn.core.runtime.clock import DAY
from forewarn.core.runtime.database import STORAGE_ERRORS
from forewarn.core.runtime.errors import ForewarnError

FRESH_SECONDS = 900.0
SILENT_SECONDS = 60.0
"""After so long without an alert, warnings run out by the machine's clock."""
_LINES_AT_ONCE = 32
_BACKLOG_INCIDENTS = 10


class Progress(msgspec.Struct):
    alerts: int = 0
    """The lines of so many alerts have been stored."""
    open: dict[str, tuple[float, ForecastEvent]] = {}
    """By pair, the warnings that have no outcome line yet, with their time by the site's clock."""
    withheld: list[str] = []
    """The ids of those that subscribers have not had, as they came of an old backlog."""
    incidents: list[IncidentEvent] = []
    """The best of such a backlog's last day, which they get at its end."""


class ForecastLog:
    def __init__(self, settings: ForecastLogSettings, state: Path, live: LivePredictor) -> None:
        self.subscribers: set[Callable[[bytes], None]] = set()
        self.on_news: Callable[[list[bytes]], None] = lambda lines: None
        """Gets what subscribers will, inside the transaction that stores it."""
        self.home = Networks(())
        self.written = self.passed_over = 0
        self._settings, self._state, self._live = settings, state, live
        stored = live.store.outbox.progress()
        self._progress = msgspec.msgpack.decode(stored, type=Progress) if stored else Progress()
        self._started = self._heard = inf
        self._backlog_until: float | None = None

    @property
    def path(self) -> Path | None:
        return self._file() if self._settings.enabled else None

    @property
    def catching_up(self) -> bool:
        return self._backlog_until is not None

    def present(self) -> float:
        """The site's time, which goes on while the log is silent, until no warning is open."""
        clock, silence = self._live.forecaster.clock, time.monotonic() - self._heard
        if silence < SILENT_SECONDS or self._live.storage_error:
            return clock.now
        if self._heard - self._started < SILENT_SECONDS:
            # All alerts were waiting at the start, so the silence began before it.
            silence = max(silence, time.time() - clock.on_calendar(clock.now))
        return clock.now + min(silence - SILENT_SECONDS, HORIZON_SECONDS + 1)

    def notice(self, batch: Batch) -> None:
        if not batch.alerts:
            return
        self._heard = time.monotonic()
        if batch.behind or batch.alerts[-1].time - batch.alerts[0].time > FRESH_SECONDS:
            self._note_backlog()
        if self._live.events:
            self._write()

    async def run(self, settings: ForecastLogSettings) -> None:
        self._settings = settings
        try:
            if self.path is not None:
                append_lines(self.path, b"", settings.max_bytes)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise ForewarnError(
                    f"cannot write {self.path}: {error.strerror}; change forecast_log.path"
                ) from error
        self._live.analysis.warner.settings = settings
        if self._started == inf:
            self._started = self._heard = time.monotonic()
            if self._live.events or self._progress.withheld:
                self._note_backlog()
        while True:
            async with self._live.lock:
                if time.monotonic() > (self._backlog_until or inf):
                    self._backlog_until = None
                self._write()
            await asyncio.sleep(RETRY_SECONDS)

    def store_lines(self) -> None:
        """Raises one of STORAGE_ERRORS, and then changes nothing. Hold the predictor's lock."""
        live, progress = self._live, Progress(self._live.alerts, dict(self._progress.open))
        events = list(self._lines(progress.open))
        news = self._news(events, progress)
        if events or news:
            with self._storing(events, news, progress):
                pass
        live.events.clear()

    def adding(self, events: Sequence[msgspec.Struct]) -> AbstractContextManager[None]:
        """A transaction that also stores lines which no alert raised. Hold the predictor's lock."""
        return self._storing(events, events, self._progress)

    async def forget(self, address: str) -> None:
        """Call it with the predictor's lock held."""
        quoted, store, encode = msgspec.json.encode(address), self._live.store, msgspec.json.encode
        kept = {pair: one for pair, one in self._progress.open.items() if quoted not in encode(one)}
        self._progress.open = kept
        self._progress.incidents = [e for e in self._progress.incidents if quoted not in encode(e)]
        with store.transaction():
            store.outbox.drop_containing(quoted)
            store.outbox.add([], msgspec.msgpack.encode(self._progress))
        await blank_lines(self._file(), lambda line: quoted in line)

    async def expire(self, retention_seconds: float) -> None:
        """By the site's clock. A line starts with its timestamp, so lines sort by time."""
        clock = self._live.forecaster.clock
        if (since := clock.on_calendar(clock.trusted) - retention_seconds) > 0:
            oldest = time.strftime("%Y-%m-%d", time.gmtime(since))
            start = b'{"timestamp":"%b' % oldest.encode()
            await blank_lines(self._file(), lambda line: line < start)

    @contextmanager
    def _storing(
        self, events: Sequence[msgspec.Struct], news: Sequence[msgspec.Struct], progress: Progress
    ) -> Iterator[None]:
        store, told = self._live.store, list(map(_line, news))
        with store.transaction():
            lost = store.outbox.add(map(_line, events), msgspec.msgpack.encode(progress))
            self.on_news(told)
            yield
        self._progress = progress
        self.written += len(events)
        self.passed_over += lost
        for line, send in product(told, self.subscribers):
            send(line)

    def _note_backlog(self) -> None:
        clock = self._live.forecaster.clock
        if clock.on_calendar(clock.now) < time.time() - FRESH_SECONDS:
            self._backlog_until = time.monotonic() + RETRY_SECONDS

    def _file(self) -> Path:
        return self._settings.path or self._state / "forecasts.json"

    def _lines(self, waiting: dict[str, tuple[float, ForecastEvent]]) -> Iterator[msgspec.Struct]:
        """Each warning's line gets one outcome, even if a replay under new rules goes otherwise."""
        for number, event in self._live.events:
            if number <= self._progress.alerts:
                continue
            if not isinstance(event, Issued | Settled):
                yield event
                continue
            pair = pair_name(event.warning.host, event.warning.signature)
            if isinstance(event, Issued):
                if pair not in waiting:
                    waiting[pair] = event.time, warning_line(event, self._is_home)
                    yield waiting[pair][1]
            elif pair in waiting and waiting[pair][1].forecast.id == event.warning.id:
                outcome, lead = event.warning.outcome, event.warning.lead_seconds
                yield outcome_line(waiting.pop(pair)[1], outcome, lead)
        now = self.present()
        for pair in [p for p, (given, _) in waiting.items() if abs(now - given) > HORIZON_SECONDS]:
            yield outcome_line(waiting.pop(pair)[1], "expired", None)

    def _is_home(self, address: str) -> bool:
        with suppress(BadRecord):
            return self.home.holds(pack(address))
        return False

    def _write(self) -> None:
        """What fails is tried again a second later."""
        store = self._live.store
        try:
            self.store_lines()
            while lines := store.outbox.oldest(_LINES_AT_ONCE):
                if (path := self.path) is not None:
                    missing = missing_part(path, list(lines.values()))
                    append_lines(path, missing, self._settings.max_bytes)
                with store.transaction():
                    store.outbox.drop_through(max(lines))
        except STORAGE_ERRORS as error:
            self._live.note_storage_error(error)

    def _news(self, events: list[msgspec.Struct], progress: Progress) -> list[msgspec.Struct]:
        """Of an old backlog, subscribers get only what still matters at its end."""
        withheld = set(self._progress.withheld)
        incidents = {event.incident.id: event for event in self._progress.incidents}
        news: list[msgspec.Struct] = []
        for event in events:
            if isinstance(event, ForecastEvent) and event.outcome is not None:
                if event.forecast.id not in withheld:
                    news.append(event)
            elif self._backlog_until is None:
                news.append(event)
            elif isinstance(event, ForecastEvent):
                withheld.add(event.forecast.id)
            elif isinstance(event, IncidentEvent):
                incidents[event.incident.id] = event
        clock = self._live.forecaster.clock
        best = _best_since(clock.on_calendar(clock.now) - DAY, incidents.values())
        still_open = [line for _, line in progress.open.values() if line.forecast.id in withheld]
        if self._backlog_until is None:
            return [*best, *still_open, *news]
        progress.incidents = best
        progress.withheld = [line.forecast.id for line in still_open]
        return news


def _best_since(since: float, events: Iterable[IncidentEvent]) -> list[IncidentEvent]:
    recent = [one for one in events if datetime.fromisoformat(one.timestamp).timestamp() >= since]
    return sorted(recent, key=lambda one: -one.incident.score)[:_BACKLOG_INCIDENTS]


def _line(event: msgspec.Struct) -> bytes:
    return msgspec.json.encode(event) + b"\n"
