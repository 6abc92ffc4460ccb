"""What the compiled learner is asked to do, each time with a copy of one host as it then stood.

Going back and forth between Python and a kernel costs more than the kernel does, as each drives the
other out of the processor's caches. So tasks wait in a queue until an answer is needed.
"""

import struct
from typing import Annotated, Any

import numpy as np

from forewarn.agent.forecast.hosts import COLUMNS, LONGEST_SPELL, RECORD
from forewarn.core.runtime.compiled import record_of

# The learner relies on the order: first those that score, then those that only describe.
ASSESS = 0
"""Forecast the host's next alert."""
ASSESS_LATER = 1
"""Forecast the alert that will end the next pause of the host that was last assessed."""
NOTE_ASSESSED = 2
"""Keep what that forecast rests on, as the example whose number is the task's argument."""
NOTE = 3
"""The same for the task's own host."""
JUDGE = 4
"""Give the verdict on the last assessment, were the argument's signature to come."""
LEARN = 5
"""The assessed host has had its newest alert. The argument is its example's number, or -1."""
PASS_OVER = 6
"""The host's newest alert is only news to others."""

WINDOW = LONGEST_SPELL + 1

_FIELDS = {
    **dict.fromkeys(("kind", "argument", "serial", "key", "alerts", "established", "step"), "q"),
    "seen": "d",
    "site_step": "q",
    "now": "d",
    "gap": "d",
}
TASK = np.dtype([*_FIELDS.items(), ("records", COLUMNS, WINDOW)])
Task = Annotated[Any, record_of(TASK)]

_HEAD = "=" + "".join(_FIELDS.values())
PACK = [
    struct.Struct(f"{_HEAD}{RECORD.size * (WINDOW if kind in (ASSESS, NOTE) else 1)}s").pack_into
    for kind in range(PASS_OVER + 1)
]
"""By kind. They cut the host's records, or pad them with zeros, to as many as that kind reads."""
