"""What a source hands to the agent."""

from collections.abc import Awaitable, Callable

import msgspec

from forewarn.agent.alert import Alert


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
