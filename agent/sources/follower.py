"""Follows a log through rotations and restarts, so that each record is delivered once."""

import asyncio
import math
import os
import time
from collections.abc import Callable
from pathlib import Path

from forewarn.agent.alert import Alert
from forewarn.agent.readers.files import explain
from forewarn.agent.readers.settings import ReadSettings
from forewarn.agent.sources.generation import Generation
from forewarn.agent.sources.outlet import BATCH_ALERTS, LONG_BACKLOG, QUICK_BYTES, Outlet
from forewarn.agent.sources.positions import decode_position, encode_position
from forewarn.agent.sources.rotation import list_family, place
from forewarn.agent.sources.tail import Cursor, Tail, Truncated
from forewarn.core.errors import ForewarnError

POLL_SECONDS = 0.025
QUIET_POLL_SECONDS = 0.2
QUIET_AFTER_SECONDS = 5.0
"""Polling is most of what an idle agent costs."""
SCAN_SECONDS = 0.5
SETTLE_SECONDS = 5.0
"""An IPS goes on writing to a renamed file until it is told to reopen its log."""
IDLE_SECONDS = 60.0
SAVE_SECONDS = 5.0
"""How often the position is saved while no alert comes."""

_MAX_READ = 1 << 18


class Follower:
    def __init__(
        self, pattern: Path, settings: ReadSettings, position: bytes | None, outlet: Outlet
    ) -> None:
        self._pattern, self._settings, self._outlet = pattern, settings, outlet
        self._first_start = position is None
        self._lost = decode_position(position, list[Cursor]) if position else []
        self._tails: list[Tail] = []
        self._listing: object = None
        self._next_scan = 0.0
        self._saved, self._saved_at = position, 0.0
        self._grown_at = time.monotonic()
        self._was_behind = False
        self._bytes_per_alert = 100.0

    async def run(self) -> None:
        try:
            while True:
                try:
                    await self._catch_up()
                except (Truncated, FileNotFoundError):
                    self._listing, self._next_scan = None, 0.0
                except OSError as error:
                    self._listing = None
                    self._outlet.warn("cannot read a log", f"{error.filename}: {explain(error)}")
                    await asyncio.sleep(SCAN_SECONDS)
                quiet = time.monotonic() > self._grown_at + QUIET_AFTER_SECONDS
                await asyncio.sleep(QUIET_POLL_SECONDS if quiet else POLL_SECONDS)
        finally:
            for tail in self._tails:
                tail.sleep()

    async def _catch_up(self) -> None:
        if time.monotonic() >= self._next_scan:
            await _in_thread(self._scan)
            self._next_scan = time.monotonic() + SCAN_SECONDS
        for tail in self._tails:
            if tail.paused_until < time.monotonic():
                try:
                    await self._drain(tail)
                except ForewarnError as error:
                    # The cursor stays, so nothing is lost once the cause is cured.
                    tail.sleep()
                    tail.paused_until = time.monotonic() + IDLE_SECONDS
                    self._outlet.warn("cannot read a log", f"{tail.file.path}: {error}")
        await self._send([])

    def _scan(self) -> None:
        inodes = {cursor.inode for cursor in self._cursors()}
        files, named = list_family(self._pattern, inodes)
        paths = {file.path for file in files}
        for file in files:
            if not os.access(file.path, os.R_OK) and file.path.exists():
                self._outlet.warn("cannot read a log", f"{file.path}: {explain(PermissionError())}")
        files = [file for file in files if os.access(file.path, os.R_OK)]
        opened = {tail.file.inode: tail.file for tail in self._tails if tail.file.is_open}
        listing = {
            (file.path, file.inode if file.inode in opened else file.stamp) for file in files
        }
        if listing == self._listing:
            return
        placed, new, lost = place(self._cursors(), _keep_open(files, opened))
        relisted, _ = list_family(self._pattern, inodes)
        if {file.path for file in relisted} != paths:
            raise FileNotFoundError("a rotation is under way")
        self._lost = lost
        by_file = {tail.file: tail for tail in self._tails}
        tails = []
        for cursor, file in placed:
            old = by_file.get(file)
            tails.append(old if old and old.cursor is cursor else Tail(cursor, file))
            cursor.inode = file.inode
        self._adopt(tails)
        for file in new:
            # What was rotated away before the agent first ran is history, unless it is asked for.
            passed_over = self._first_start and file.path not in named
            cursor = Cursor.at_end(file) if passed_over else Cursor(file.inode)
            file.close()
            tails.append(Tail(cursor, file))
        tails.sort(key=lambda tail: (tail.file.written, tail.file.live))
        # A copy that was left to the live file must be read if that is truncated before we read it.
        unsettled = len(tails) < len(files) and any(file.live and file.size for file in new)
        self._listing, self._first_start = None if unsettled else listing, False

    def _adopt(self, tails: list[Tail]) -> None:
        for tail in set(self._tails) - set(tails):
            tail.sleep()
        self._tails = tails

    async def _drain(self, tail: Tail) -> None:
        file, size = tail.file, QUICK_BYTES
        if file.is_open:
            file.refresh()
        elif not tail.is_drained and tail.cursor.ends(file):
            tail.cursor.drained = file.stamp
        # A busy file gives way now and then to the others, and to a new scan.
        goal = max(file.size, tail.cursor.offset)
        while not tail.is_drained and (file.is_gzip() or tail.cursor.offset <= goal):
            await self._wake(tail)
            alerts, taken = tail.read(size)
            if taken:
                self._grown_at = time.monotonic()
            if taken > QUICK_BYTES // 2:
                self._bytes_per_alert = taken / max(1, len(alerts))
            if self._waiting() > min(LONG_BACKLOG * self._bytes_per_alert, _MAX_READ * 8):
                size = min(_MAX_READ, max(QUICK_BYTES, int(self._bytes_per_alert * BATCH_ALERTS)))
            await self._send(alerts)
            await asyncio.sleep(0)
        if tail.is_drained:
            await self._rest(tail)

    async def _rest(self, tail: Tail) -> None:
        file, cursor = tail.file, tail.cursor
        idle = time.time() - file.written
        replaced = not file.live and tail is not self._tails[-1] and idle > SETTLE_SECONDS
        if replaced and (cursor.held or cursor.state.lines.open_record):
            await self._wake(tail)
            await self._send(tail.finish())
        # While a file is open it can be read to its end even if rotation deletes it.
        if replaced or (idle > IDLE_SECONDS and file.path != self._pattern):
            tail.sleep()
        elif file.path == self._pattern:
            await self._wake(tail)

    async def _wake(self, tail: Tail) -> None:
        if not tail.is_awake:
            await _in_thread(lambda: tail.wake(self._settings, self._outlet.skips))

    async def _send(self, alerts: list[Alert]) -> None:
        now, waiting = time.monotonic(), self._waiting()
        caught_up = self._was_behind and not waiting
        if alerts or self._outlet.skips.counts or caught_up or now > self._saved_at + SAVE_SECONDS:
            position = encode_position([cursor for cursor in self._cursors() if cursor.offset])
            if alerts or self._outlet.skips.counts or caught_up or position != self._saved:
                backlog = math.ceil(waiting / self._bytes_per_alert)
                await self._outlet.send(alerts, position, bool(waiting), backlog)
                self._saved, self._was_behind = position, bool(waiting)
            self._saved_at = now

    def _waiting(self) -> int:
        now = time.monotonic()
        return sum(tail.bytes_left() for tail in self._tails if tail.paused_until < now)

    def _cursors(self) -> list[Cursor]:
        return [tail.cursor for tail in self._tails] + self._lost


def _keep_open(files: list[Generation], opened: dict[int, Generation]) -> list[Generation]:
    """Open files stand in for their entries in a listing. One that was deleted is still read."""
    for file in opened.values():
        file.live = file.listed = False
    for file in files:
        if same := opened.get(file.inode):
            same.path, same.stamp, same.live, same.listed = file.path, file.stamp, file.live, True
    return [*opened.values(), *(file for file in files if file.inode not in opened)]


async def _in_thread(work: Callable[[], None]) -> None:
    """Waits for the work even when cancelled, as its files are closed next."""
    job = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        await asyncio.shield(job)
    finally:
        await asyncio.wait([job])
