"""What each host, and the site, usually sees.

All is counted in hours: one begins with an alert, and further alerts within it add only to its
volume. So a burst of any size is one occasion, and cannot make itself look usual.
"""

import struct
from math import exp, log2, sqrt
from zlib import crc32

import msgspec
import numpy as np

from forewarn.agent.forecast.roster import Roster
from forewarn.core.runtime.clock import DAY

HOUR = 3600.0
MEMORY_SECONDS = 30 * DAY
"""Counts fade to 1/e in this time."""
UNUSUAL = 0.75
"""The rarity of what comes about one and a half times a day."""
ROWS = 1 << 18
MAX_SIGNATURES = 20_000

_HEAD_START_DAYS = 0.5
_UNSEEN = 0.25
"""What has never fired counts as having done so in this many hours."""
_HOST_SHARE = 2 / 3
_FEW_HOSTS = 64
"""Until a signature has reached so many, its first alert on a host is unusual."""
_WAYS = 4
_TAG = struct.Struct("<II")
_HABIT = struct.Struct("<dffI")
_COLUMNS = np.dtype(
    [
        *(("host", "<u4"), ("signature", "<u4"), ("began", "<f8")),
        *(("hours", "<f4"), ("peak", "<f4"), ("count", "<u4")),
    ]
)
_SET_BYTES = _WAYS * _COLUMNS.itemsize
_SET_HABITS = struct.Struct("<" + "8xdf8x" * _WAYS)
_SETS = ROWS // _WAYS - 15  # A prime, as CRCs of similar addresses differ in regular ways.


class Fired(msgspec.Struct, array_like=True, gc=False):
    """A signature, over the whole site."""

    name: str
    began: float
    hours: float = 0.0
    """Before the present one."""
    hosts: float = 0.0
    hosts_now: int = 0
    """Those that it has reached in the present hour."""
    stage: str | None = None
    policy: bool = False
    """It has no stage, and is about what users may do."""
    alerts: int = 0
    established: bool | None = False


class Habits:
    """A fixed table in which a newcomer displaces the least habitual of four rows."""

    def __init__(self) -> None:
        self._bytes = bytearray(ROWS * _COLUMNS.itemsize)
        self.table = np.frombuffer(self._bytes, _COLUMNS)
        self.signatures: Roster[Fired] = Roster(MAX_SIGNATURES)
        self.days, self.as_of = 0.0, 0.0
        """For how long the site has been watched. It fades as the counts do."""

    def note(self, host: str, signature: str, sent: bool, now: float) -> tuple[float, int, float]:
        """Counts an alert, and returns the hours in which the host had it before, its number in
        this hour, and the most that an earlier hour had."""
        table, where, what = self._bytes, crc32(host.encode()), crc32(signature.encode(), sent)
        start, tag = (where * 31 + what) % _SETS * _SET_BYTES, _TAG.pack(where, what)
        at = table.find(tag, start, start + _SET_BYTES)
        if at < 0:
            at, hours, peak = self._weakest(start, now), 0.0, 0.0
            table[at : at + _TAG.size] = tag
        else:
            began, hours, peak, count = _HABIT.unpack_from(table, at + _TAG.size)
            if abs(now - began) < HOUR:
                count += count < 0xFFFFFFFF
                _HABIT.pack_into(table, at + _TAG.size, began, hours, peak, count)
                return hours, count, peak
            kept = _fading(now - began)
            hours, peak = hours * kept, max(peak, count) * kept
        _HABIT.pack_into(table, at + _TAG.size, now, hours + 1, peak, 1)
        return hours, 1, peak

    def note_on_site(self, signature: str, new_to_host: bool, now: float) -> Fired:
        """For the first alert of a host's hour."""
        if (gap := now - self.as_of) > 60 or gap < -HOUR:
            # A longer silence is more likely a log that was not read than a calm site.
            watched = min(max(gap, 0.0), DAY) / DAY if self.as_of else 0.0
            self.days, self.as_of = self.days * _fading(gap) + watched, now
        signatures = self.signatures
        if (fired := signatures.get(signature)) is None:
            signatures.add(fired := Fired(signature, now))
            if len(signatures) > MAX_SIGNATURES:
                signatures.remove(signatures.stalest().name)
        elif abs(now - fired.began) >= HOUR:
            kept = _fading(now - fired.began)
            fired.began, fired.hours, fired.hosts = (
                now,
                (fired.hours + 1) * kept,
                fired.hosts * kept,
            )
            fired.alerts, fired.hosts_now = fired.alerts + 1, 0
            signatures.touch(fired)
        fired.hosts += new_to_host
        fired.hosts_now += 1
        return fired

    def rarity(self, fired: Fired, hours: float) -> float:
        """log2(1 + the days that one would wait for it), since a day is what an analyst reads.

        A signature that keeps reaching further hosts is half expected on the next one.
        """
        days = self.days + _HEAD_START_DAYS
        on_host = log2(1 + days / (hours + _UNSEEN * sqrt(max(fired.hosts, 1.0))))
        on_site = log2(1 + days / (fired.hours + _UNSEEN))
        return _HOST_SHARE * on_host + (1 - _HOST_SHARE) * on_site

    def is_unusual(self, fired: Fired, hours: float) -> bool:
        if hours > 3 * (self.days + _HEAD_START_DAYS):  # Most alerts; it spares the logarithms.
            return False
        return (not hours and fired.hosts < _FEW_HOSTS) or self.rarity(fired, hours) >= UNUSUAL

    def forget(self, host: str) -> None:
        self.table[self.table["host"] == crc32(host.encode())] = 0

    def expire(self, before: float) -> None:
        began = self.table["began"]
        self.table[(began < before) & (self.table["count"] > 0)] = 0

    def _weakest(self, start: int, now: float) -> int:
        rows = _SET_HABITS.unpack_from(self._bytes, start)
        if 0.0 in (hours := rows[1::2]):
            return start + hours.index(0.0) * _COLUMNS.itemsize
        left = [count * _fading(now - began) for began, count in zip(rows[::2], hours, strict=True)]
        return start + left.index(min(left)) * _COLUMNS.itemsize


def _fading(seconds: float) -> float:
    return exp(-abs(seconds) / MEMORY_SECONDS)
