"""Cuts a JSON array, or indented JSON, into its objects without loading it whole."""

import re

from forewarn.agent.alert import Alert
from forewarn.agent.readers.records import Records
from forewarn.agent.readers.skips import MAX_RECORD, too_long

_START = re.compile(rb"\s*(?:\[\s*[{\]]|\{[ \t]*[\r\n])")
# Up to the next brace outside a string. A line end closes a broken string.
_TO_BRACE = re.compile(rb'(?:[^"{}]++|"(?:[^"\\\n]++|\\.)*+\\?["\n])*+([{}]?)')


def is_document(head: bytes) -> bool:
    return bool(_START.match(head))


class DocumentReader:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._buffer = bytearray()
        self._scanned = 0
        self._depth = 0
        self._dropped = 0
        """Bytes so far of an object that is too long."""

    @property
    def held(self) -> int:
        return self._dropped + len(self._buffer)

    def feed(self, data: bytes) -> list[Alert]:
        buffer, start = self._buffer, 0
        buffer += data
        while (step := _TO_BRACE.match(buffer, self._scanned)) and step[1]:
            self._scanned = end = step.end()
            if step[1] == b"{":
                # Nested objects are indented, so one at the margin follows a broken record.
                if self._depth and buffer[end - 2 : end + 1] == b'\n{"':
                    self._emit(buffer[start : end - 1])
                if not self._depth:
                    start = end - 1
                self._depth += 1
            elif self._depth == 1:
                self._emit(buffer[start:end])
            elif self._depth:
                self._depth -= 1
        self._scanned = step.end() if step else self._scanned
        if not self._depth:
            start = self._scanned
        if self.held - start > MAX_RECORD:
            start = self._drop(start)
        del buffer[:start]
        self._scanned -= start
        return self._records.take()

    def finish(self) -> list[Alert]:
        if self._depth:
            self._emit(self._buffer)
        self._buffer, self._scanned = bytearray(), 0
        return self._records.take()

    def _drop(self, start: int) -> int:
        """Keeps only enough of an unfinished string to find its end."""
        buffer = self._buffer
        if self._scanned < len(buffer):
            backslashes = len(buffer) - len(buffer.rstrip(b"\\"))
            kept = b'"\\' if backslashes % 2 else b'"'
            buffer[-len(kept) :] = kept
            self._scanned = len(buffer) - len(kept)
        if self._depth:
            self._dropped += self._scanned - start
        return self._scanned

    def _emit(self, record: bytearray) -> None:
        if self._dropped:
            self._records.skips.add(too_long(), "")
        else:
            self._records.add_json(record.decode(errors="replace"))
        self._depth = self._dropped = 0
