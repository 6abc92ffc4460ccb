"""Reads on in one generation of a log, from a cursor that can be stored."""

import zlib
from copy import deepcopy

import msgspec

from forewarn.agent.alert import Alert
from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.reader import Reader, ReaderState
from forewarn.agent.readers.settings import ReadSettings
from forewarn.agent.readers.skips import Skips
from forewarn.agent.readers.survey import FollowedCalendar
from forewarn.agent.readers.times import Times
from forewarn.agent.sources.generation import HEAD_BYTES, Generation, Stamp, fingerprint

_WINDOW = 4096


class Truncated(Exception):
    """The file no longer holds what was read from it."""


class Cursor(msgspec.Struct, array_like=True):
    inode: int = 0
    offset: int = 0
    held: int = 0
    """The bytes before `offset` of a record that is not whole yet."""
    window: int = 0
    """A checksum of the bytes just before `offset`."""
    fingerprint: bytes = b""
    drained: Stamp | None = None
    """The file as it was when nothing was left to read."""
    state: ReaderState = msgspec.field(default_factory=ReaderState)

    @classmethod
    def at_end(cls, file: Generation) -> "Cursor":
        offset = file.length()
        window = 0 if file.is_gzip() else zlib.crc32(_before(file, offset))
        return cls(file.inode, offset, 0, window, fingerprint(file.head()), file.stamp)

    def fits(self, file: Generation) -> bool:
        return self.ends(file) or zlib.crc32(_before(file, self.offset)) == self.window

    def ends(self, file: Generation) -> bool:
        """Saves unpacking an archive of which all has been read."""
        return not self.held and file.is_gzip() and file.length() == self.offset % 2**32


class Tail:
    def __init__(self, cursor: Cursor, file: Generation) -> None:
        self.cursor, self.file = cursor, file
        self.paused_until = 0.0
        self._reader: Reader | None = None
        self._head = self._window = b""

    @property
    def is_drained(self) -> bool:
        return self.cursor.drained == self.file.stamp

    @property
    def is_awake(self) -> bool:
        return self._reader is not None

    def bytes_left(self) -> int:
        if self.is_drained:
            return 0
        length = self.file.length() if self.is_awake else self.file.size
        return max(0, length - self.cursor.offset)

    def wake(self, settings: ReadSettings, skips: Skips) -> None:
        """Slow for an archive, which is unpacked up to the cursor."""
        cursor, file = self.cursor, self.file
        calendar = FollowedCalendar(settings, file.blocks, lambda: file.written)
        maker = AlertMaker(settings, Times(settings, calendar))
        reader = Reader(maker, skips, deepcopy(cursor.state))
        self._head = file.head(cursor.offset)
        for block in file.blocks(cursor.offset - cursor.held, cursor.offset):
            reader.feed(block)
        self._window = _before(file, cursor.offset)
        if zlib.crc32(self._window) != cursor.window:
            raise Truncated
        self._reader = reader

    def sleep(self) -> None:
        self._reader = None
        self.file.close()

    def read(self, size: int) -> tuple[list[Alert], int]:
        """The next alerts, and the bytes that they took."""
        assert self._reader
        cursor, file, window = self.cursor, self.file, self._window
        file.refresh()
        if file.is_gzip():
            data = file.read(cursor.offset, size)
        else:
            # One read takes old and new bytes, so that no truncation can come between them.
            data = file.read(cursor.offset - len(window), len(window) + size)
            if not data.startswith(window):
                raise Truncated
            data = data[len(window) :]
        alerts = self._reader.feed(data)
        if len(self._head) < HEAD_BYTES or not cursor.fingerprint:
            self._head = (self._head + data).lstrip(b"\0")[:HEAD_BYTES]
            cursor.fingerprint = fingerprint(self._head)
        self._window = (window + data)[-_WINDOW:]
        cursor.offset += len(data)
        cursor.window = zlib.crc32(self._window)
        cursor.drained = file.stamp if len(data) < size else None
        self._note_state(self._reader)
        return alerts, len(data)

    def finish(self) -> list[Alert]:
        """For a rotated file: its last line is whole even without a line end."""
        assert self._reader
        alerts = self._reader.finish()
        self._note_state(self._reader)
        return alerts

    def _note_state(self, reader: Reader) -> None:
        self.cursor.held = reader.held
        if self.cursor.state != reader.state:
            self.cursor.state = deepcopy(reader.state)


def _before(file: Generation, offset: int) -> bytes:
    return file.read(max(0, offset - _WINDOW), min(offset, _WINDOW))
