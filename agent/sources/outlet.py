"""One source's way to the agent and to the log."""

import time

import structlog

from forewarn.agent.alert import Alert
from forewarn.agent.readers.skips import Skips
from forewarn.agent.sources.batch import Batch, Deliver

BATCH_ALERTS = 500
QUICK_BYTES = 4096
"""What is parsed and stored in about a millisecond, so that predictions do not wait."""
LONG_BACKLOG = 2000
"""With more alerts waiting, batches grow, as catching up matters more."""

_REPEAT_SECONDS = 300

log = structlog.get_logger()


class Outlet:
    def __init__(self, source: str, deliver: Deliver) -> None:
        self.source, self._deliver = source, deliver
        self.skips = Skips()
        self._warned: dict[str, float] = {}

    async def send(
        self,
        alerts: list[Alert],
        position: bytes | None = None,
        behind: bool = False,
        backlog: int = 0,
    ) -> None:
        skipped = dict(self.skips.counts)
        for cause in skipped:
            self.warn("skipped a record", cause, sample=self.skips.samples[cause])
            self.skips.forget(cause)
        if alerts or skipped or position is not None:
            await self._deliver(Batch(self.source, alerts, skipped, position, behind, backlog))

    def warn(self, event: str, cause: str, **details: str) -> None:
        """Says each cause at most once in a while, so that a flood cannot fill the disk."""
        now = time.monotonic()
        self._warned = {key: at for key, at in self._warned.items() if now - at < _REPEAT_SECONDS}
        if cause not in self._warned:
            self._warned[cause] = now
            log.warning(event, source=self.source, cause=cause, **details)
