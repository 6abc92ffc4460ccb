"""Cuts a JSON array, or indented JSON, into its objects without loading it whole."""

import re

from forewarn.agent.alert import Alert
from forewarn.agent.readers.records import Records
from forewarn.agent.readers.skips import MAX_RECORD, too_long

# Comments and a Markdown fence may come first.
_START = re.compile(rb"(?:\s*+(?://|```)[^\n]*+){0,9}\s*+(?:\[\s*[{\]]|\{[ \t]*[\r\n])")
# A line end closes a broken string. Groups are atomic, as possessive ones err before Python 3.11.5.
_STRING = rb'(?>(?:[^"\\\n]++|\\(?s:.))*)'
_REST_OF_STRING = re.compile(_STRING + rb'(["\n]?)')
_TO_BRACE = re.compile(rb'(?>(?:[^"{}]++|"' + _STRING + rb'["\n])*)(["{}]?)')


def is_document(head: bytes) -> bool:
    return bool(_START.match(head))


class DocumentReader:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._buffer = bytearray()
        self._scanned = 0
        self._in_string = False
        self._depth = 0
        self._dropped = 0
        """Bytes so far of an object that is too long."""

    @property
    def held(self) -> int:
        return self._dropped + len(self._buffer)

    def feed(self, data: bytes) -> list[Alert]:
        buffer, start = self._buffer, 0
        buffer += data
        while brace := self._next_brace():
            end = self._scanned
            if brace == b"{":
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
        if not self._depth:
            start = self._scanned
        elif self.held - start > MAX_RECORD:
            self._dropped += self._scanned - start
            start = self._scanned
        del buffer[:start]
        self._scanned -= start
        return self._records.take()

    def finish(self) -> list[Alert]:
        if self._depth:
            self._emit(self._buffer)
        self._buffer, self._scanned = bytearray(), 0
        return self._records.take()

    def _next_brace(self) -> bytes:
        """Scans past the next brace outside a string. Empty at the end of the buffer."""
        while True:
            pattern = _REST_OF_STRING if self._in_string else _TO_BRACE
            step = pattern.match(self._buffer, self._scanned)
            assert step
            self._scanned, mark = step.end(), bytes(step[1])
            if mark in b"{}":
                return mark
            self._in_string = not self._in_string

    def _emit(self, record: bytearray) -> None:
        if self._dropped:
            self._records.skips.add(too_long(), "")
        else:
            self._records.add_json(record.decode(errors="replace"))
        self._depth = self._dropped = 0
