"""The site as a whole: its own clock, its last alerts, and what each source last sent."""

import struct
from zlib import crc32

import msgspec
import numpy as np

MAX_LEAP_SECONDS = 7 * 86_400.0
SITE_LAGS = 16
LATEST_TIME = 7_258_118_400.0  # the year 2200

_SENDERS = 1 << 16
_SENT = struct.Struct("<IiiIq")


def address_key(address: str | None) -> int:
    """The same in every process, unlike `hash`. A rare collision only blurs a forecast."""
    return crc32(address.encode("utf-8", "replace")) if address else 0


class LogClock(msgspec.Struct):
    """Follows the alerts' own times. It believes a leap once three of the last five agree."""

    now: float = 0.0
    stated: list[float] = []
    steady: int = 0
    """Alerts in a row that have agreed with the clock."""

    def read(self, time: float) -> float:
        time = time if 0 <= time <= LATEST_TIME else self.now
        self.stated = [*self.stated[-4:], time]
        self.steady += 1
        if abs(time - self.now) > MAX_LEAP_SECONDS:
            self.steady = 0
            usual = sorted(self.stated)[(len(self.stated) - 1) // 2]
            if abs(time - usual) > MAX_LEAP_SECONDS and len(self.stated) > 2:
                time = self.now if abs(usual - self.now) <= MAX_LEAP_SECONDS else usual
        self.now = time
        return time


class Sent(msgspec.Struct, gc=False):
    sender: int = 0
    signature: int = 0
    before: int = 0
    port: int = 0
    step: int = 0


class Traffic(msgspec.Struct):
    clock: LogClock = msgspec.field(default_factory=LogClock)
    step: int = 0
    signatures: tuple[int, ...] = (0,) * SITE_LAGS
    """Of the site's last alerts, newest first. The rest describes the very last."""
    host: int = 0
    sender: int = 0
    port: int = 0
    gap: float = 0.0


class Senders:
    """A fixed table in which a source displaces whichever other shares its row."""

    def __init__(self) -> None:
        self.table = np.zeros((_SENDERS, _SENT.size), np.uint8)
        self._bytes = self.table.data.cast("B")

    def last(self, sender: int) -> Sent:
        sent = Sent(*_SENT.unpack_from(self._bytes, sender % _SENDERS * _SENT.size))
        return sent if sent.sender == sender else Sent()

    def record(self, sender: int, signature: int, port: int, step: int) -> None:
        offset = sender % _SENDERS * _SENT.size
        owner, before, _, _, _ = _SENT.unpack_from(self._bytes, offset)
        before = before if owner == sender else 0
        _SENT.pack_into(self._bytes, offset, sender, signature, before, port, step)

    def forget(self, sender: int) -> None:
        if self.last(sender).sender:
            self.table[sender % _SENDERS] = 0
