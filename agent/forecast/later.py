"""Forecasts the alert that will end a host's next pause, and learns from those that do.

Its mixer learns from the forecast as it stood when the pause began. By the pause's end the counts
know what is going on at the site by then, which nobody who asks in time can know.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any

import numpy as np

from forewarn.agent.forecast import facts as fact
from forewarn.agent.forecast import tasks
from forewarn.agent.forecast.counts import Occasion
from forewarn.agent.forecast.ensemble import EnsembleState
from forewarn.agent.forecast.experts import LATER
from forewarn.agent.forecast.hosts import EPISODE_GAP_SECONDS, Host
from forewarn.agent.forecast.mixer import CANDIDATES
from forewarn.agent.forecast.pauses import PAUSE_SECONDS
from forewarn.agent.forecast.situation import Situation
from forewarn.core.runtime.compiled import kernel, record_of

FOLLOWED = 2048
"""The most hosts in a burst, and the most in a pause, whose forecasts will be learned from."""
_NOTED_PER_ALERT = 64

_LULL, _NEW = Occasion.ENDS_LULL, Occasion.NEW_IN_VISIT
_FIRST = Occasion.OPENS_VISIT | _NEW
_AFTER_PAUSE = _FIRST | Occasion.ENDS_PAUSE | _LULL

_FEATURES, _SITUATION = LATER.layout.candidate, LATER.layout.situation
EXAMPLE = np.dtype(
    [
        ("features", "f4", (CANDIDATES, _FEATURES)),
        ("situation", "f4", _SITUATION),
        ("ids", "i4", CANDIDATES),
    ]
)
"""An assessment, to be learned from when its outcome is known. Unused ids are 0."""
Example = Annotated[Any, record_of(EXAMPLE)]


@kernel
def keep_example(example: Example, later: EnsembleState) -> None:
    for row in range(CANDIDATES):
        example.ids[row] = later.election.ids[row] * (row < later.mixer.size)
        for at in range(_FEATURES):
            example.features[row, at] = later.mixer.features[row, at]
    for at in range(_SITUATION):
        example.situation[at] = later.mixer.situation[at]


@kernel
def recall(example: Example, later: EnsembleState) -> None:
    later.mixer.size = later.mixer.parts = 1
    for row in range(CANDIDATES):
        later.election.ids[row] = example.ids[row]
        later.mixer.size += example.ids[row] != 0
        for at in range(_FEATURES):
            later.mixer.features[row, at] = example.features[row, at]
    for at in range(_SITUATION):
        later.mixer.situation[at] = example.situation[at]


@kernel
def occasions_of(before: Situation, task: tasks.Task) -> int:
    """Of the host's newest alert."""
    quiet = task.seen - before.seen
    if quiet >= PAUSE_SECONDS:
        return _AFTER_PAUSE if task.alerts > 1 else _FIRST
    occasions = _LULL * (quiet >= EPISODE_GAP_SECONDS) | _NEW
    for at in range(before.facts[fact.VISIT_LENGTH]):
        if before.facts[at] == task.records[0].signature:
            occasions &= ~_NEW
    return occasions  # type: ignore[no-any-return]


class Later:
    """Decides whose forecasts are kept as examples, and in which row."""

    def __init__(self, queue: Callable[[int, Host, int], None]) -> None:
        self.examples = np.zeros(FOLLOWED + 1, EXAMPLE)
        self.bursting: OrderedDict[int, Host] = OrderedDict()
        """By serial, the longest quiet first."""
        self._rows: OrderedDict[int, int] = OrderedDict()
        """By the serial of a host that is in a pause."""
        self._free = list(range(FOLLOWED, -1, -1))
        self._queue = queue

    def follow(self, host: Host, seen: float) -> int:
        """Takes the assessed host, after its alert, and the time of its one before. Returns the
        row of the example that this alert settles, or -1."""
        bursting, time, serial = self.bursting, host.seen, host.serial
        paused = time - seen >= PAUSE_SECONDS
        if bursting.pop(serial, None) and paused:
            self._queue(tasks.NOTE_ASSESSED, host, self._new_row(serial))
        bursting[serial] = host
        if time - next(iter(bursting.values())).seen >= PAUSE_SECONDS:
            for _ in range(_NOTED_PER_ALERT):
                if time - (quiet := next(iter(bursting.values()))).seen < PAUSE_SECONDS:
                    break
                self._queue(tasks.NOTE, bursting.pop(quiet.serial), self._new_row(quiet.serial))
        elif len(bursting) > FOLLOWED:
            bursting.popitem(last=False)
        if serial not in self._rows:
            return -1
        self._free.append(row := self._rows.pop(serial))
        return row if paused else -1

    def forget(self, host: Host) -> None:
        self.bursting.pop(host.serial, None)
        if host.serial in self._rows:
            self._free.append(self._rows.pop(host.serial))

    def saved_examples(self) -> Iterator[tuple[int, bytes]]:
        return ((serial, self.examples[row].tobytes()) for serial, row in self._rows.items())

    def restore_examples(self, saved: Iterable[tuple[int, bytes]]) -> None:
        for serial, example in saved:
            whole = example.ljust(EXAMPLE.itemsize, b"\0")
            self.examples[self._new_row(serial)] = np.frombuffer(whole, EXAMPLE)[0]

    def _new_row(self, serial: int) -> int:
        self._rows[serial] = row = self._free.pop()
        if len(self._rows) > FOLLOWED:
            self._free.append(self._rows.popitem(last=False)[1])
        return row
