"""How long a host's pauses last, and so the chance that it has an alert again within some time.

Pauses are sorted by length into bands, each four times as long as the last. A band's hazard is the
pauses that ended in it, over the time that pauses spent in it. A host's own hazard starts from
that of the site's hosts that have had about as many pauses. Time is measured in bands, since the
longer a host has been quiet, the longer it tends to stay so.
"""

from collections.abc import Iterable, Iterator
from math import exp, log
from typing import Any

import numpy as np

from forewarn.agent.forecast.hosts import Host, Hosts
from forewarn.agent.forecast.results import Within
from forewarn.core.runtime.compiled import Doubles, DoubleTable, FloatTable, bound, kernel

PAUSE_SECONDS = 60.0
"""So long without an alert ends a host's burst."""

_HORIZONS = 900.0, 3600.0, 86_400.0
_BANDS = 7
_KINDS = 5
# A host's row and a kind's: the pauses ended in each band, then the time spent in each.
_SPENT = _BANDS
# Only in a host's row: its pauses so far, and how much of the present one has been counted.
_PAUSES, _COUNTED = 2 * _BANDS, 2 * _BANDS + 1
_PRIOR_HAZARD = 0.5
_PRIOR_PAUSES, _KIND_PAUSES = 2.0, 2.0
_HOST_MEMORY, _KIND_MEMORY = 0.95, 0.998
_ROUND_SECONDS = 300.0
_ROUND_SECONDS_PER_HOST = 0.01


@kernel
def _in_bands(seconds: float) -> float:
    return log(seconds / PAUSE_SECONDS) / log(4.0) if seconds > PAUSE_SECONDS else 0.0


@kernel
def _overlap(band: int, start: float, end: float) -> float:
    """The last band has no end."""
    end = band + 1.0 if end > band + 1 and band < _BANDS - 1 else end
    start = float(band) if start < band else start
    return end - start if end > start else 0.0


@kernel
def _kind(pauses: float) -> int:
    return (pauses >= 1) + (pauses >= 3) + (pauses >= 10) + (pauses >= 40)


@kernel
def _count(
    hosts: FloatTable,
    kinds: DoubleTable,
    seen: Doubles,
    first: int,
    end: int,
    now: float,
    ended: bool,
) -> None:
    """Counts the present pauses of some hosts up to `now`. They go on, or have `ended`."""
    for slot in range(first, end):
        length = _in_bands(now - seen[slot])
        if seen[slot] == 0 or now - seen[slot] < PAUSE_SECONDS:
            continue
        kind, last = _kind(hosts[slot, _PAUSES]), int(length) if length < _BANDS else _BANDS - 1
        for band in range(_BANDS):
            kinds[kind, _SPENT + band] += _overlap(band, hosts[slot, _COUNTED], length)
            if ended and band <= last:
                hosts[slot, band] = hosts[slot, band] * _HOST_MEMORY + (band == last)
                spent = _overlap(band, 0.0, length)
                hosts[slot, _SPENT + band] = hosts[slot, _SPENT + band] * _HOST_MEMORY + spent
        hosts[slot, _COUNTED] = 0.0 if ended else length
        if ended:
            hosts[slot, _PAUSES] += 1
            kinds[kind, last] = kinds[kind, last] * _KIND_MEMORY + 1
            kinds[kind, _SPENT + last] *= _KIND_MEMORY


@kernel
def _chances(
    hosts: FloatTable, kinds: DoubleTable, found: Doubles, slot: int, quiet: float
) -> None:
    kind, start = _kind(hosts[slot, _PAUSES]), _in_bands(quiet)
    # Any pause may be a host's last. Only those that were seen to end speak against that.
    ended = 0.0
    for row in range(_KINDS):
        for band in range(_BANDS):
            ended += kinds[row, band]
    returns = (ended + 1) / (ended + 2)
    for place in range(len(_HORIZONS)):
        end, hazard = _in_bands(quiet + _HORIZONS[place]), 0.0
        for band in range(_BANDS):
            spent = kinds[kind, _SPENT + band] + _PRIOR_PAUSES / _PRIOR_HAZARD
            usual = (kinds[kind, band] + _PRIOR_PAUSES) / spent
            own_spent = hosts[slot, _SPENT + band] + _KIND_PAUSES / usual
            hazard += (hosts[slot, band] + _KIND_PAUSES) / own_spent * _overlap(band, start, end)
        # In whole ten-thousandths: the last digits depend on the order in which hosts were counted.
        found[place] = int(10_000 * returns * (1 - exp(-hazard)))


class Pauses:
    def __init__(self, hosts: Hosts, max_hosts: int) -> None:
        self._hosts = hosts
        self._rows = np.zeros((max_hosts + 2, _COUNTED + 1), np.float32)
        self._seen = np.zeros(len(self._rows))
        """0 for a host whose pause is not followed."""
        self._kinds = np.zeros((_KINDS, 2 * _BANDS))
        self._last_round = np.zeros(1)
        self.arrays = [self._kinds, self._last_round]
        # Python reads and writes a single number sooner through a view than through numpy.
        self._seen_view: Any = self._seen.data
        self._found = np.zeros(len(_HORIZONS))
        self._count = bound(_count, self._rows, self._kinds, self._seen)
        self._chances = bound(_chances, self._rows, self._kinds, self._found)

    def record(self, host: Host, now: float, followed: bool) -> None:
        slot, seen = host.slot, self._seen_view
        if followed:
            if now - seen[slot] >= PAUSE_SECONDS:
                self._count(slot, slot + 1, now, True)
            seen[slot] = now
        # Without the pauses that have not ended, all would seem short.
        waited = abs(now - self._last_round.item()) - _ROUND_SECONDS
        if waited > 0 and waited > len(self._hosts.roster) * _ROUND_SECONDS_PER_HOST:
            self._count(0, len(self._hosts.by_slot), now, False)
            self._last_round[0] = now

    def date_back(self, hosts: Iterable[Host]) -> None:
        for host in hosts:
            self._seen[host.slot] = min(self._seen[host.slot], host.seen)

    def within(self, host: Host, now: float) -> Within:
        self._chances(host.slot, max(now - host.seen, 0.0))
        minutes_15, hour, day = self._found.tolist()
        return Within(minutes_15 / 10_000, hour / 10_000, day / 10_000)

    def saved_rows(self) -> Iterator[tuple[str, bytes]]:
        followed = (host for host in self._hosts.roster if self._seen.item(host.slot))
        return ((host.name, self._rows[host.slot].tobytes()) for host in followed)

    def set_row(self, host: Host, row: bytes = b"") -> None:
        self._rows[host.slot] = np.frombuffer(row, np.float32) if row else 0
        self._seen[host.slot] = host.seen if row else 0
