"""What a source hands to the agent."""

from collections.abc import Awaitable, Callable

import msgspec

from forewarn.agent.alert import Alert

BATCH_ALERTS = 2000
QUICK_BYTES = 4096
"""What is parsed and stored in about a millisecond, so that predictions do not wait."""
LONG_BACKLOG = 2000
"""With more alerts waiting, batches grow, as catching up matters more."""


class Batch(msgspec.Struct):
    source: str
    alerts: list[Alert]
    skipped: dict[str, int]
    position: bytes | None
    """Where to resume. It must be stored in one transaction with `alerts`."""
    behind: bool
    """More is waiting already."""
    backlog: int = 0
    """An estimate of the alerts that wait after this batch; 0 if unknown."""


Deliver = Callable[[Batch], Awaitable[None]]
