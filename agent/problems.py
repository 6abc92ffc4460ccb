"""Counts what goes wrong, and reports it without letting bad input flood the log."""

import time
import traceback
from collections import Counter

import structlog

REPORT_EVERY_SECONDS = 60.0
_MAX_DETAIL = 600

log = structlog.get_logger()


class Problems:
    """A cause is logged when it first occurs, then at most once a minute with its total."""

    def __init__(self, event: str) -> None:
        self.counts: Counter[str] = Counter()
        self._event = event
        self._reported: dict[str, float] = {}

    def note_exception(self, cause: str) -> None:
        """Call it while handling one. Only the innermost frame is logged."""
        self.note(cause, traceback.format_exc(limit=-1))

    def note(self, cause: str, detail: str) -> None:
        self.counts[cause] += 1
        now = time.monotonic()
        if cause not in self._reported or now - self._reported[cause] >= REPORT_EVERY_SECONDS:
            self._reported[cause] = now
            log.warning(
                self._event, cause=cause, total=self.counts[cause], detail=detail[:_MAX_DETAIL]
            )
