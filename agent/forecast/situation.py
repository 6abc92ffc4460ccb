"""What is known of a host and its site just before the host's next alert."""

from collections import Counter
from math import log2
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn.agent.forecast.hosts import RECORD, Host
from forewarn.agent.forecast.traffic import Senders, Traffic, address_key

WINDOW = 128
BURST_GAP_SECONDS = 0.5
EPISODE_GAP_SECONDS = 10.0

_LEAST = 4


class Spell(NamedTuple):
    """The host's latest alerts, back to a pause."""

    length: int
    order: int
    mix: int
    """Stands for how many of each signature it holds, in whatever order."""
    balance: int
    """Stands for its three commonest signatures and how far each is ahead. Two sensors that
    report the same events in no fixed order keep this near zero."""


class Situation:
    """Lists are newest first, and hold signature 0 where the host has had too few alerts."""

    def __init__(self, host: Host, traffic: Traffic, senders: Senders) -> None:
        records = host.recent(WINDOW)
        if len(records) < _LEAST:
            records = np.frombuffer(host.records.ljust(_LEAST * RECORD.itemsize, b"\0"), RECORD)
        self.host, self.traffic = host, traffic
        self.signature_array: NDArray[np.int32] = records["signature"].copy()
        self.times: NDArray[np.float64] = records["time"].copy()
        self.signatures: tuple[int, ...] = tuple(self.signature_array.tolist())
        self.senders: list[int] = records["sender"][:32].tolist()
        self.from_ports: list[int] = records["from"][:3].tolist()
        self.to_port = int(records["to"][0])

        gaps = np.abs(self.times[:-1] - self.times[1:])
        self.gaps: list[float] = gaps[:2].tolist()
        self.elapsed = abs(traffic.clock.now - float(self.times[0]))
        self.steps_elapsed = traffic.step - host.step
        self.has_news = self.steps_elapsed > 0
        """Whether the site has had an alert since this host's last. If not, a learner would take
        that to mean that a burst goes on, which is only known in hindsight."""
        self.burst = self._spell(_leading(gaps < BURST_GAP_SECONDS) + 1)
        within = gaps < EPISODE_GAP_SECONDS
        length = _leading(within) + 1
        self.episode = self.burst if length == self.burst.length else self._spell(length)
        self.earlier_episode = hash(
            self.signatures[length : length + _leading(within[length:]) + 1]
        )

        ends = (self.signature_array[:-1] != self.signature_array[1:]).nonzero()[0][:2].tolist()
        self.run = ends[0] + 1 if ends else len(records)
        self.earlier_run = ends[1] - ends[0] if len(ends) > 1 else 0
        self.earlier_distinct = (*(self.signatures[end + 1] for end in ends), 0, 0)[:2]

        key = address_key(host.name)
        self.attacker = senders.last(self.senders[0])
        self.attacker_since = self.attacker.signature * (self.attacker.step > host.step)
        outgoing = senders.last(key)
        self.outgoing_since = outgoing.signature * (outgoing.step > host.step)
        self.relation = (
            traffic.host == key,
            traffic.sender == key,
            traffic.sender == self.senders[0],
            traffic.host == self.senders[0],
        )
        """How the site's last alert stands to this host and its attacker."""

    def sent_by(self, sender: int) -> tuple[int, ...]:
        return tuple([s for s, by in zip(self.signatures, self.senders) if by == sender])  # noqa: B905

    def last_from_another(self) -> int:
        first = self.senders[0]
        return next((s for s, by in zip(self.signatures, self.senders) if by != first), 0)  # noqa: B905

    def _spell(self, length: int) -> Spell:
        order = self.signatures[:length]
        ranked = sorted([(-count, signature) for signature, count in Counter(order).items()])
        (first, one), (second, two), (third, three) = (*ranked[:3], (0, 0), (0, 0))[:3]
        balance = one, two, three, max(-4, min(4, -2 * first - length)), min(3, third - second)
        return Spell(length, hash(order), hash(tuple(ranked)), hash(balance))


def magnitude(seconds: float, per_doubling: float = 0.5) -> int:
    return 1 + int(log2(1 + seconds * 1000) * per_doubling) if seconds > 0 else 0


def _leading(flags: NDArray[np.bool_]) -> int:
    found = flags.tobytes().find(0)
    return len(flags) if found < 0 else found
