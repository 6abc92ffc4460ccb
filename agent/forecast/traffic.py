"""The site as a whole: its own clock, and the count of its alerts."""

from zlib import crc32

import msgspec

from forewarn.agent.forecast.site_clock import SiteClock

SITE_LAGS = 16


def address_key(address: str | None) -> int:
    """The same in every process, unlike `hash`. A rare collision only blurs a forecast."""
    return crc32(address.encode("utf-8", "replace")) if address else 0


class Traffic(msgspec.Struct, gc=False):
    clock: SiteClock = msgspec.field(default_factory=SiteClock)
    step: int = 0
    gap: float = 0.0
    """Before the last alert."""
    swept: int = -SITE_LAGS
    """The step of the last alert that was part of a sweep."""
