"""Reads on in one generation of a log, from a cursor that can be stored."""

import asyncio
import math
import time
import zlib
from collections.abc import Callable
from copy import deepcopy
from typing import TypeVar

from forewarn.agent.alert import Alert
from forewarn.agent.readers.files import explain
from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.reader import Reader
from forewarn.agent.readers.settings import ReadSettings
from forewarn.agent.readers.skips import Skips
from forewarn.agent.readers.survey import FollowedCalendar
from forewarn.agent.readers.times import Times
from forewarn.agent.sources.batch import BATCH_ALERTS, QUICK_BYTES
from forewarn.agent.sources.cursor import Cursor
from forewarn.agent.sources.export import Export
from forewarn.agent.sources.feed import Feed
from forewarn.agent.sources.generation import HEAD_BYTES, Generation, Stamp, fingerprint
from forewarn.agent.sources.order import Survey, survey
from forewarn.agent.sources.outlet import Outlet
from forewarn.agent.sources.span import Span
from forewarn.core.runtime.errors import ForewarnError

RETRY_SECONDS = 60.0
EXPORT_SETTLE_SECONDS = 2.0
"""An export's oldest rows may be written last, so it is read once it has stopped growing."""
MAX_SETTLE_SECONDS = 60.0
"""For a log that only overlaps an earlier one, and may never stop growing."""

_MAX_READ = 1 << 20
_QUICK_ROWS = 20
_NO_END = 1 << 62
Result = TypeVar("Result")


class Truncated(Exception):
    """The file no longer holds what was read from it."""


class Tail(Feed):
    def __init__(
        self,
        cursor: Cursor,
        file: Generation,
        outlets: list[Outlet],
        settings: ReadSettings,
        others: Callable[[], tuple[list["Tail"], list[Cursor]]],
    ) -> None:
        """`others` gives all tails, and the cursors that have lost their file."""
        super().__init__(outlets[0])
        self.cursor, self.file, self.outlets = cursor, file, outlets
        self.error: str | None = None
        self._settings, self._others = settings, others
        self._reader: Reader | None = None
        self._export: Export | None = None
        self._survey: tuple[Stamp, Survey] | None = None
        self._head = self._window = b""
        self._seen, self._seen_at = file.stamp, time.monotonic()
        self._due_offset = 0
        self._paused_until = 0.0
        self._unsettled_since: float | None = None
        self._bytes_per_alert: float | None = None
        self._caught_up = self._is_archive = False
        if cursor.span is None and not cursor.in_order:
            cursor.drained = None  # Format 1 took every file to be in order.

    @property
    def is_drained(self) -> bool:
        return self.cursor.drained == self._seen and self._export is None

    @property
    def has_more(self) -> bool:
        return not self.is_drained and not self.stale and not self._paused_until

    @property
    def has_more_due(self) -> bool:
        return self.has_more and (self.cursor.offset < self._due_offset or self._is_due_whole)

    @property
    def backlog(self) -> int:
        return len(self.queue) + (self._unread() if self.has_more else 0)

    @property
    def _is_due_whole(self) -> bool:
        return self._due_offset == _NO_END or self._export is not None

    def look(self, hold: bool) -> None:
        super().look(hold)
        if self._paused_until < time.monotonic():
            self._paused_until = 0.0
        if self._export:
            return
        if self.file.is_open:
            self.file.refresh()
        before, self._seen = self._seen, self.file.stamp
        changed = before != self._seen
        self._due_offset = before[1] if hold and changed else _NO_END
        if changed:
            self._seen_at = time.monotonic()
            # Its first line tells whether it is new or a copy.
            self.stale |= not self.cursor.fingerprint and not self.cursor.offset
        self._caught_up |= self.cursor.drained == before

    def move_to(self, file: Generation) -> None:
        if file is not self.file:
            if self._export is None:
                self.sleep()
            self.file.close()
            self._caught_up &= file.identity == self.file.identity
        if file is not self.file or self.stale:
            self.file, self._seen = file, file.stamp
        self.stale = False

    def sleep(self, close: bool = True) -> None:
        if self._export:
            self._export.close()
        self._reader = self._export = None
        if close:
            self.file.close()

    def stay_open(self) -> None:
        try:
            if not self.file.is_open:
                self.file.refresh()
        except OSError:
            self.stale = True

    def is_begun(self, patience: float) -> bool:
        """Whether enough is read to tell it from a new version of an earlier file."""
        return bool(self.cursor.offset) or (
            self.is_drained and time.time() - self.file.written > patience
        )

    async def fill(self, wanted: int) -> None:
        try:
            await self._fill(wanted)
        except (Truncated, FileNotFoundError):
            self.sleep(close=False)
            self.stale = True
        except (ForewarnError, OSError) as error:
            # The cursor stays, so nothing is lost once the cause is cured.
            self.sleep()
            self._paused_until = time.monotonic() + RETRY_SECONDS
            self.error = (
                f"{self.file.path}: {explain(error) if isinstance(error, OSError) else error}"
            )
        else:
            self.error = None
            self.cursor.unread = self._unread() if self._bytes_per_alert else 0

    async def finish(self) -> None:
        """For a rotated file: its last line is whole even without a line end."""
        if self.cursor.held or self.cursor.state.lines.open_record:
            try:
                reader = self._reader or await in_thread(self._wake)
            except (Truncated, OSError):
                self.stale = True
            else:
                self._keep(reader.finish(), due=True)
                self._note_state(reader)

    async def _fill(self, wanted: int) -> None:
        cursor, file = self.cursor, self.file
        if self._export:
            self._give_sorted(self._export, wanted)
            return
        self._is_archive = file.is_archive()
        if not self._seen[1] and not cursor.offset:
            cursor.drained = self._seen
        elif not (cursor.fingerprint or cursor.offset or self._is_settled(is_whole=False)):
            self._wait()  # It is too short to be told from a copy that has just begun.
        elif not self._reader and cursor.ends(file):
            cursor.drained, cursor.in_order = self._seen, True
        elif not cursor.in_order and (not self._survey or self._survey[0] != self._seen):
            self._survey = self._seen, await in_thread(self._look_through)
        elif not cursor.in_order and self._survey and self._needs_sorting(self._survey[1]):
            await self._sort_once_settled(self._survey[1])
        else:
            cursor.in_order |= self._survey is not None and self._survey[1].certain
            self._read(self._reader or await in_thread(self._wake), wanted)

    def _look_through(self) -> Survey:
        found = survey(self.file, self._new_reader(Skips()))
        self._bytes_per_alert = found.bytes_per_alert if found.first else None
        if found.first and not self.cursor.offset and not self._needs_sorting(found):
            # Of a year of daily files, only those whose turn has come are open.
            self.begins = found.first.time
            if str(self.file.path) != self.outlet.source and self.file.listed:
                self.file.close()
        return found

    def _needs_sorting(self, found: Survey) -> bool:
        cursor, (tails, lost) = self.cursor, self._others()
        if found.newest_first or cursor.sorting or cursor.earlier:
            return True
        gone = lost + [tail.cursor for tail in tails if not tail.file.listed]
        return not cursor.span and any(old.span and found.overlaps(old.span) for old in gone)

    def _is_settled(self, is_whole: bool) -> bool:
        """A copy that stalls mostly does so in the middle of a row."""
        quiet = max(time.monotonic() - self._seen_at, time.time() - self._seen[2] / 1e9)
        return quiet >= EXPORT_SETTLE_SECONDS * (1 if is_whole else 5)

    def _wait(self) -> None:
        """Until the next look."""
        self._paused_until = time.monotonic()

    async def _sort_once_settled(self, found: Survey) -> None:
        now, (tails, _) = time.monotonic(), self._others()
        self._unsettled_since = self._unsettled_since or now
        overdue = not found.newest_first and now > self._unsettled_since + MAX_SETTLE_SECONDS
        is_whole = self._is_archive or self.file.before(self._seen[1], 1) in b"\r\n]"
        replaced = [tail for tail in tails if not tail.file.listed and tail is not self]
        if not (overdue or self._is_settled(is_whole)) or any(tail.has_more for tail in replaced):
            self._wait()
            return
        self._reader = self._unsettled_since = None
        await in_thread(lambda: self._sort(found.newest_first))

    def _sort(self, newest_first: bool) -> None:
        cursor, file, (tails, lost) = self.cursor, self.file, self._others()
        if not cursor.fits(file):
            raise Truncated
        others = lost + [tail.cursor for tail in tails if tail is not self]
        under_way = [tail._export.whole for tail in tails if tail._export]
        self._export = export = Export(cursor, newest_first, others, under_way)
        reader = self._new_reader(export.skips)
        export.load(file, _NO_END if self._is_archive else self._seen[1], reader)
        file.refresh()
        if export.must_wait or (newest_first and file.stamp != self._seen):
            self.sleep(close=False)
            self._wait()
        else:
            export.start()
            self.outlet.skips.merge(export.skips)
            self._note_state(reader)

    def _give_sorted(self, export: Export, wanted: int) -> None:
        self._keep(export.take(wanted or _QUICK_ROWS), due=True, in_span=True)
        if not export.left:
            if export.late:
                cause = f"{self.file.path} has new rows among those read from its earlier version"
                self.outlet.lose(export.late, cause)
            self.cursor.drained = self._seen
            self.sleep(close=False)

    def _new_reader(self, skips: Skips, resume: bool = False) -> Reader:
        settings = self._settings
        file = self.file
        calendar = FollowedCalendar(settings, file.blocks, lambda: file.written)
        maker = AlertMaker(settings, Times(settings, calendar))
        return Reader(maker, skips, deepcopy(self.cursor.state) if resume else None)

    def _wake(self) -> Reader:
        """Slow for an archive, which is unpacked up to the cursor."""
        cursor, file = self.cursor, self.file
        self._head = file.head(cursor.offset)
        self._window = file.before(cursor.offset)
        if zlib.crc32(self._window) != cursor.window:
            raise Truncated
        reader = self._new_reader(self.outlet.skips, resume=True)
        for block in file.blocks(cursor.offset - cursor.held, cursor.offset):
            reader.feed(block)
        self._reader = reader
        return reader

    def _read(self, reader: Reader, wanted: int) -> None:
        cursor, file, window, due = self.cursor, self.file, self._window, self.has_more_due
        size = self._read_size(wanted)
        if self._is_archive:
            data = file.read(cursor.offset, size)
            ended = len(data) < size
        else:
            # Every file is read only as far as it reached at the last look.
            end = min(self._seen[1], self._due_offset if due else _NO_END, cursor.offset + size)
            # One read takes old and new bytes, so that no truncation can come between them.
            start = cursor.offset - len(window)
            data = file.read(start, max(end, cursor.offset) - start)
            if not data.startswith(window) or start + len(data) < end:
                raise Truncated
            data, ended = data[len(window) :], end == self._seen[1]
        if len(self._head) < HEAD_BYTES or not cursor.fingerprint:
            self._note_head(data)
        alerts = reader.feed(data)
        if len(data) > QUICK_BYTES // 2:
            self._bytes_per_alert = len(data) / max(1, len(alerts))
        self._window = cursor.advance(window, data)
        cursor.drained = self._seen if ended else None
        self._note_state(reader)
        self._keep(alerts, due, at_once=ended and self._caught_up and not self._is_archive)

    def _read_size(self, wanted: int) -> int:
        if not wanted and self._seen[1] - self.cursor.offset > 2 * _MAX_READ:
            wanted = BATCH_ALERTS  # Few alerts among many other events.
        if not self.cursor.offset or not self._bytes_per_alert:
            return QUICK_BYTES
        return min(_MAX_READ, max(QUICK_BYTES, int(self._bytes_per_alert * wanted)))

    def _note_head(self, data: bytes) -> None:
        head = (self._head + data).lstrip(b"\0")[:HEAD_BYTES]
        own, known = fingerprint(head), self.cursor.fingerprint
        if not own.startswith(known) and not known.startswith(own):
            raise Truncated
        self._head, self.cursor.fingerprint = head, max(own, known, key=len)

    def _keep(
        self, alerts: list[Alert], due: bool, at_once: bool = False, in_span: bool = False
    ) -> None:
        if alerts:
            self.queue += alerts
            self.due, self.begins = len(self.queue) if due else self.due, -math.inf
            if not in_span:
                self.cursor.span = self.cursor.span or Span()
                self.cursor.span.add(alerts)
            for outlet in self.outlets:
                outlet.health.note_alert(alerts[-1].time, self._seen[2] / 1e9, at_once)

    def _note_state(self, reader: Reader) -> None:
        self.cursor.held = reader.held
        if self.cursor.state != reader.state:
            self.cursor.state = deepcopy(reader.state)

    def _unread(self) -> int:
        if self._export:
            return self._export.left
        if self.is_drained:
            return 0
        length = self._seen[1]
        if self._is_archive and self.file.is_open:
            length = self.file.stated_length() or length
        return max(1, math.ceil((length - self.cursor.offset) / (self._bytes_per_alert or 400)))


async def in_thread(work: Callable[[], Result]) -> Result:
    """Waits for the work even when cancelled, as its files are closed next."""
    job = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(job)
    finally:
        await asyncio.wait([job])
