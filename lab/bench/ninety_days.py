"""Memory over 90 simulated days with 5,419 members, through 180 rotations of the key.

A real federation of this size sends 4.9 million updates in that time, so two things are made light:
each member sends one update in 30 days, and the key and the sketch are toys. All else is as in
many_members.py. The figures are those of the one process that holds all parties.
"""

import gc
from itertools import cycle, islice
from unittest.mock import patch

from forewarn.core import encrypted_update
from forewarn.core.clock import DAY
from forewarn.core.policy import Policy
from forewarn.core.sketch import SketchSpec
from forewarn.keyholder.protocol import KeySettings
from forewarn.lab.bench.many_members import MEMBERS, crowd_of
from forewarn.lab.bench.row import Row
from forewarn.lab.bench.usage import megabytes

_DAYS_BETWEEN_TURNS = 30
_TOY_KEY_BITS = 128
_TOY_SKETCH = SketchSpec(width=16)
_REPORTED_DAYS = (1, 30, 60, 90)


def run(members: int = MEMBERS) -> list[Row]:
    policy, keys, rows = Policy(sketch=_TOY_SKETCH), KeySettings(_TOY_KEY_BITS), []
    with (
        patch.object(encrypted_update, "LEAST_KEY_BITS", _TOY_KEY_BITS),
        crowd_of(members, policy, keys) as crowd,
    ):
        turns = cycle(crowd.members)
        for day in range(1, _REPORTED_DAYS[-1] + 1):
            crowd.take_turns(list(islice(turns, members // _DAYS_BETWEEN_TURNS)), DAY)
            if day in _REPORTED_DAYS:
                gc.collect()
                rows.append(Row(f"ninety_days_memory_day_{day}", megabytes("VmRSS"), "MB"))
        audit, db = crowd.store.audit, crowd.store.db
        updates = sum(member.acknowledged for member in crowd.members)
        query = "SELECT sum(pgsize) FROM dbstat WHERE name IN ('audit', 'versions')"
        return [
            *rows,
            Row("ninety_days_updates", updates, "acknowledged"),
            Row("ninety_days_expired", len(audit.entries("expiry", None, 0, 0)), "updates"),
            Row("ninety_days_versions", crowd.store.versions.current, "versions"),
            Row("ninety_days_rotations", len(audit.entries("rotation", None, 0, 0)), "keys"),
            Row("ninety_days_log", db.execute(query).fetchone()[0] / updates, "bytes/update"),
        ]
