"""Each host's recent alerts, packed, in bounded memory."""

import struct
from collections import OrderedDict

import msgspec
import numpy as np
from numpy.typing import NDArray

from forewarn.agent.alert import Alert
from forewarn.agent.forecast.roster import Roster
from forewarn.agent.forecast.traffic import address_key
from forewarn.core.model.features import HISTORY

SHORT_HISTORY = 24
LONG_HISTORIES = 1024
"""So many of the latest hosts keep HISTORY alerts, and the others SHORT_HISTORY."""
MAX_HAD = 2048
MEAN_HAD = 64
NAMED_SENDERS = 4

LATEST_TIME = 7_258_118_400.0  # the year 2200
LONGEST_SPELL = 64
BURST_GAP_SECONDS = 0.5
EPISODE_GAP_SECONDS = 10.0

# The last three are the lengths of the run, the burst and the episode that end with this alert.
_FIELDS = {
    "time": "d",
    "signature": "i",
    "sender": "I",
    "from": "H",
    "to": "H",
    "run": "H",
    "burst": "B",
    "episode": "B",
}
RECORD = struct.Struct("<" + "".join(_FIELDS.values()))
COLUMNS = np.dtype([(name, f"<{code}") for name, code in _FIELDS.items()])
_NO_RECORD = bytes(RECORD.size)
_LATEST_BYTES = (LONGEST_SPELL + 1) * RECORD.size
_MOST_LATEST_BYTES = _LATEST_BYTES + 32 * RECORD.size
_EARLIER_BYTES = HISTORY * RECORD.size - _LATEST_BYTES
_SIGNATURE = struct.Struct("<8xi")
_ID = struct.Struct("i")


def unpack_ids(had: bytes, latest: int = MAX_HAD) -> list[int]:
    return memoryview(had).cast("i")[-latest:].tolist()


def last_of(senders: str) -> str | None:
    return senders.partition("\n")[0] or None


class Host(msgspec.Struct, array_like=True, gc=False):
    name: str
    serial: int = 0
    """Stands for the host in the counts. Never given twice, so a forgotten host's are lost."""
    slot: int = 0
    alerts: int = 0
    step: int = 0
    """The number of the site's alert that was this host's last."""
    seen: float = 0.0
    """When that was, by the site's clock."""
    records: bytes = b""
    """Newest first: all that the learner reads, and a few more."""
    had: bytes = b""
    """Its distinct signatures, oldest first."""
    senders: str = ""
    """The sources of its last alerts, newest first, one to a line."""
    established: bool | None = None
    """See `Roster`."""
    earlier: bytes = b""
    """The records before those. They are kept apart, so that few alerts have to copy them."""
    key: int = 0
    """Its `address_key`, kept at hand."""

    def __post_init__(self) -> None:
        self.key = address_key(self.name)

    def recent(self, most: int) -> NDArray[np.void]:
        records = self.records + self.earlier if most > LONGEST_SPELL else self.records
        return np.frombuffer(records, COLUMNS, min(most, len(records) // RECORD.size))

    def last_signature(self) -> int:
        return _SIGNATURE.unpack_from(self.records)[0] if self.records else 0

    def has_had(self, signature: int) -> bool:
        found = self.had.find(_ID.pack(signature))
        return found >= 0 and (found % _ID.size == 0 or signature in unpack_ids(self.had))


class Hosts:
    def __init__(self, limit: int) -> None:
        self.roster: Roster[Host] = Roster(limit)
        self.by_slot: list[Host | None] = []
        self.long: OrderedDict[str, Host] = OrderedDict()
        self._limit = limit
        self._free: list[int] = []
        self._had_bytes = 0

    def admit(self, host: Host) -> None:
        self._had_bytes += len(host.had)
        if self._free:
            host.slot = self._free.pop()
            self.by_slot[host.slot] = host
        else:
            host.slot = len(self.by_slot)
            self.by_slot.append(host)
        self.roster.add(host)

    def surplus(self) -> Host | None:
        """The host that must go before another alert is taken."""
        crowded = len(self.roster) > self._limit
        # The floor lets a small table hold a few hosts that have had very much.
        bloated = self._had_bytes > _ID.size * MEAN_HAD * max(self._limit, 10_000)
        return self.roster.stalest() if crowded or bloated else None

    def remove(self, host: Host) -> None:
        self.roster.remove(host.name)
        self.long.pop(host.name, None)
        self.by_slot[host.slot] = None
        self._free.append(host.slot)
        self._had_bytes -= len(host.had)

    def forget_sender(self, address: str) -> None:
        key = address_key(address)
        for host in self.roster:
            host.records, host.earlier = _without(key, host.records), _without(key, host.earlier)
            if address in host.senders:
                senders = host.senders.split("\n")
                host.senders = "\n".join("" if each == address else each for each in senders)

    def note_new(self, host: Host, signature: int) -> None:
        self._had_bytes -= len(host.had)
        host.had = host.had[_ID.size * (1 - MAX_HAD) :] + _ID.pack(signature)
        self._had_bytes += len(host.had)

    def record(
        self, host: Host, alert: Alert, time: float, step: int, signature: int, sender: int
    ) -> None:
        from_, to = (alert.src_port or 0) & 0xFFFF, (alert.dst_port or 0) & 0xFFFF
        stated = alert.time if 0 <= alert.time <= LATEST_TIME else time
        latest = host.records
        if len(latest) > _MOST_LATEST_BYTES:
            host.earlier = (latest[_LATEST_BYTES:] + host.earlier)[:_EARLIER_BYTES]
            latest = latest[:_LATEST_BYTES]
        then, last, _, _, _, run, burst, episode = RECORD.unpack_from(latest or _NO_RECORD)
        gap = abs(stated - then)
        run = run + (run < LONGEST_SPELL) if signature == last else 1
        burst = burst + (burst < LONGEST_SPELL) if gap < BURST_GAP_SECONDS else 1
        episode = episode + (episode < LONGEST_SPELL) if gap < EPISODE_GAP_SECONDS else 1
        newest = RECORD.pack(stated, signature, sender, from_, to, run, burst, episode)
        host.records = newest + latest
        senders = host.senders
        if senders.count("\n") >= NAMED_SENDERS - 1:
            senders = senders.rpartition("\n")[0]
        host.senders = f"{alert.src or ''}\n{senders}"
        host.alerts += 1
        host.step, host.seen = step, time
        if host.alerts > SHORT_HISTORY:
            self.long[host.name] = host
            self.long.move_to_end(host.name)
            if len(self.long) > LONG_HISTORIES:
                _, idle = self.long.popitem(last=False)
                idle.records, idle.earlier = idle.records[: SHORT_HISTORY * RECORD.size], b""


def _without(sender: int, records: bytes) -> bytes:
    """An address's key is as good as the address: there are few enough to try them all."""
    if sender.to_bytes(4, "little") not in records:
        return records
    rows = np.frombuffer(records, COLUMNS).copy()
    rows["sender"][rows["sender"] == sender] = 0
    return rows.tobytes()
