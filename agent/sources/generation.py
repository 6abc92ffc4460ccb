"""One file in a log's history of rotations, known by its content, as names and inodes change."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path

from forewarn.agent.readers.files import GZIP_ERRORS, GZIP_MARK

_BLOCK = 1 << 16
_NO_END = 1 << 62
HEAD_BYTES = 2048
_PIECE = re.compile(rb"[^\n]{0,63}\n|[^\n]{64}")

Stamp = tuple[int, int, int]
"""Inode, size and time of the last write."""


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns


def fingerprint(head: bytes) -> bytes:
    """Checksums of a file's first pieces. If one file starts another, so does its fingerprint."""
    pieces = _PIECE.findall(head.lstrip(b"\0")[:HEAD_BYTES])[:32]
    return b"".join(zlib.crc32(piece).to_bytes(4) for piece in pieces)


class Generation:
    def __init__(self, path: Path, status: os.stat_result, live: bool) -> None:
        self.path, self.stamp = path, stamp_of(status)
        self.live = live
        """It has the name that the IPS writes to."""
        self.listed = True
        """False once it has been deleted or moved away."""
        self._file: FileIO | None = None
        self._unzipped: gzip.GzipFile | None = None

    @property
    def inode(self) -> int:
        return self.stamp[0]

    @property
    def size(self) -> int:
        return self.stamp[1]

    @property
    def written(self) -> float:
        return self.stamp[2] / 1e9

    @property
    def is_open(self) -> bool:
        return self._file is not None

    def refresh(self) -> None:
        self.stamp = stamp_of(os.fstat(self._open().fileno()))

    def read(self, offset: int, size: int) -> bytes:
        descriptor = self._open().fileno()
        if self._unzipped is None:
            return os.pread(descriptor, size, offset)
        data = b""
        # An archive that is still being written ends early.
        with suppress(*GZIP_ERRORS):
            self._unzipped.seek(offset)
            while len(data) < size and (more := self._unzipped.read1(size - len(data))):
                data += more
        return data

    def is_gzip(self) -> bool:
        self._open()
        return self._unzipped is not None

    def length(self) -> int:
        """Of the content. A gzip archive states its own modulo 2**32."""
        if not self.is_gzip():
            return self.size
        return int.from_bytes(os.pread(self._open().fileno(), 4, max(0, self.size - 4)), "little")

    def blocks(self, start: int = 0, end: int = _NO_END) -> Iterator[bytes]:
        while start < end and (block := self.read(start, min(_BLOCK, end - start))):
            start += len(block)
            yield block

    def head(self, end: int = _NO_END) -> bytes:
        """A writer that does not append leaves a hole of NULs at the start after copytruncate."""
        head = b""
        for block in self.blocks(0, end):
            if len(head := (head + block).lstrip(b"\0")) >= HEAD_BYTES:
                break
        return head[:HEAD_BYTES]

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = self._unzipped = None

    def _open(self) -> FileIO:
        if self._file is None:
            file = FileIO(self.path)
            if os.fstat(file.fileno()).st_ino != self.inode:
                file.close()
                raise FileNotFoundError(f"{self.path} has just been rotated")
            self._file = file
            if os.pread(file.fileno(), 2, 0) == GZIP_MARK:
                self._unzipped = gzip.GzipFile(fileobj=file)
        return self._file
