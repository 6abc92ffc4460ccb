"""The running predictor: each alert is stored first, then observed, and survives a restart."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import msgspec

from forewarn.agent.alert import Alert
from forewarn.agent.analysis import Analysis
from forewarn.agent.incidents.results import IncidentReport, Mark, Marked
from forewarn.agent.pacing import SLICE_SECONDS, Pacer
from forewarn.agent.rules.rule_files import Rule
from forewarn.agent.sources.batch import LONG_BACKLOG, Batch
from forewarn.agent.storage.database import Entry, Store
from forewarn.agent.storage.snapshot import SnapshotFile
from forewarn.core.privacy.published import SharedVersion
from forewarn.core.runtime.cores import allowed_cores
from forewarn.core.runtime.database import STORAGE_ERRORS
from forewarn.core.runtime.logs import Problems

RETRY_SECONDS = 1.0
# A snapshot is due when a restart would replay this much.
MAX_JOURNAL_BYTES = 32 << 20
MAX_REPLAY_SECONDS = 10.0
_BACKLOG_SLICE_SECONDS = 0.001
_MARKS = "incident marks"


class LivePredictor:
    """Anyone may ask `analysis` at any time. Whoever changes it, or the store, holds `lock`."""

    def __init__(
        self,
        state: Path,
        store: Store,
        analysis: Analysis,
        record: Callable[[Sequence[Alert]], None],
    ) -> None:
        self.store, self.analysis, self.forecaster = store, analysis, analysis.forecaster
        self.events: list[tuple[int, msgspec.Struct]] = []
        """Each with the number of the alert that raised it."""
        self.store_events: Callable[[], None] = self.events.clear
        """Empties `events`. No snapshot goes ahead of it, since a replay could not raise them."""
        self.lock = asyncio.Lock()
        self.on_batch: Callable[[Batch], None] = lambda batch: None
        self.faults = Problems("fault")
        analysis.survive_faults(partial(self.faults.note_exception, "predictor"))
        if allowed_cores() > 1:
            self.forecaster.use_second_core()
        self.storage_error: str | None = None
        self.model_version = self.rules = 0
        self.backlogs: dict[str, int] = {}
        self._record = record
        self._snapshots = SnapshotFile(state)
        self._held_still = self._cut_short = False
        self._held_versions: list[SharedVersion | None] = []
        self._flushed, self._next_snapshot = 0, 0.0
        self._unsaved_bytes, self._unsaved_seconds = 0, 0.0
        self.alerts = self._saved = self._snapshots.read(analysis.restore)
        store.check_covers(self.alerts)
        analysis.triage.marks = msgspec.convert(store.facts.get(_MARKS, {}), dict[str, Marked])

    async def replay(self) -> None:
        """Observes what is only stored: since the last snapshot, or by a `take` cut short."""
        pacer = Pacer(_BACKLOG_SLICE_SECONDS)
        for entry in self.store.entries_after(self.alerts):
            self.alerts = entry.first - 1
            await self._observe(entry, pacer)
        self._cut_short = False

    async def take(self, batch: Batch) -> None:
        """Raises one of STORAGE_ERRORS if the batch cannot be stored, and then changes nothing."""
        async with self.lock:
            if self._cut_short:
                await self.replay()
            entry = Entry(self.alerts + 1, batch.alerts)
            # A backlog of unknown length is given as 0.
            hurried = batch.behind and not 0 < batch.backlog < LONG_BACKLOG
            pacer = Pacer(_BACKLOG_SLICE_SECONDS if hurried else SLICE_SECONDS)
            self._keep(batch, entry)
            self._cut_short = True
            await self._observe(entry, pacer)
            self._cut_short = False
            if pacer.due():
                await pacer.give_way()
        self.backlogs[batch.source] = batch.backlog
        self.on_batch(batch)

    async def deliver(self, batch: Batch) -> None:
        """For a source that can wait: holds it at this batch until the disk takes it."""
        while True:
            try:
                return await self.take(batch)
            except STORAGE_ERRORS:
                await asyncio.sleep(RETRY_SECONDS)

    def use_version(self, version: SharedVersion | None) -> None:
        if self._held_still:
            self._held_versions.append(version)
        else:
            self.forecaster.use_version(version)
            self.model_version = version.number if version else 0

    async def use_rules(self, rules: Mapping[str, Rule]) -> None:
        async with self.lock:
            self.forecaster.use_rules(rules)
            self.rules = len(rules)

    async def mark(self, id_: str, mark: Mark | None) -> IncidentReport:
        """Raises UnknownIncident, or one of STORAGE_ERRORS, and then changes nothing."""

        def store(marks: dict[str, Marked]) -> None:
            with self.store.transaction():
                self.store.facts.set(_MARKS, marks)

        async with self.lock:
            return self.analysis.triage.mark(id_, mark, store)

    async def maintain(self) -> None:
        """Keeps the write-ahead log and the journal short. Call it about once a second."""
        if self._flushed != self.store.connection.total_changes:
            # The first pass does the slow part. The second must find no new writes.
            await self.store.flush()
            async with self.lock:
                changes = self.store.connection.total_changes
                await self.store.restart_log()
                self._flushed = changes
        due = self._unsaved_bytes > MAX_JOURNAL_BYTES or self._unsaved_seconds > MAX_REPLAY_SECONDS
        if due and (started := time.monotonic()) >= self._next_snapshot:
            try:
                await self.save()
            finally:
                self._next_snapshot = started + 10 * (time.monotonic() - started)

    async def save(self) -> None:
        """Takes a snapshot, if there is anything new. Alerts wait meanwhile; predictions go on."""
        if self.alerts > self._saved:
            async with self.lock:
                await self.save_while_locked()

    async def save_while_locked(self) -> None:
        self.store_events()
        self._held_still = True
        try:
            await self._snapshots.write(self.alerts, self.analysis.snapshot())
        finally:
            self._held_still = False
            while self._held_versions:
                self.use_version(self._held_versions.pop(0))
        # No snapshot may outlive, in a power cut, the read positions that go with it.
        await self.store.restart_log()
        await self._snapshots.publish()
        self._saved, self._unsaved_bytes, self._unsaved_seconds = self.alerts, 0, 0.0
        pacer = Pacer()
        while self.store.drop_some_before(self._saved):
            if pacer.due():
                await pacer.give_way()

    def note_storage_error(self, error: Exception) -> None:
        self.faults.note("storage", f"{error}; check the free disk space")

    def _keep(self, batch: Batch, entry: Entry) -> None:
        size = 0
        try:
            with self.store.transaction():
                if batch.alerts:
                    size = self.store.append(entry)
                    self._record(batch.alerts)
                if batch.position is not None:
                    self.store.move(batch.source, batch.position)
                if batch.skipped:
                    self.store.count_skipped(batch.skipped)
        except STORAGE_ERRORS as error:
            self.storage_error = str(error)
            self.note_storage_error(error)
            raise
        self.storage_error = None
        self._unsaved_bytes += size

    async def _observe(self, entry: Entry, pacer: Pacer) -> None:
        started, observe, raised = time.perf_counter(), self.analysis.observe, self.analysis.events
        for number, alert in enumerate(entry.alerts, entry.first):
            if pacer.due():
                await pacer.give_way()
            # The alert is stored, so dying of it would be repeated at every start.
            try:
                observe(alert)
            except Exception:
                self.faults.note_exception("predictor")
            if raised:
                self.events += [(number, event) for event in raised]
                raised.clear()
            self.alerts = number
        try:
            self.analysis.catch_up()
        except Exception:
            self.faults.note_exception("predictor")
        self._unsaved_seconds += time.perf_counter() - started
