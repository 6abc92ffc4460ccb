"""A federation whose sums are in the clear: the product's mechanism and optimiser, no keys."""

from collections import deque
from collections.abc import Sequence
from functools import partial

import numpy as np

from forewarn.agent.alert import Alert
from forewarn.coordinator.buffer import buffer_size
from forewarn.coordinator.learning import advance, first_version
from forewarn.core.gate import choose_gate
from forewarn.core.gradients import best_device
from forewarn.core.layout import Layout
from forewarn.core.policy import LEAST_MEMBERS, Policy
from forewarn.core.release import Assignment, release
from forewarn.core.version import SharedVersion, load_version
from forewarn.lab.days import host_days_by_day

# As among daemons, an update starts from a version that is a little behind.
_VERSIONS_BEHIND = 1


def train_plain(members: Sequence[Sequence[Alert]], policy: Policy, seed: int = 0) -> SharedVersion:
    """Members spend their n-th day of alerts together. `policy.epsilon` may be infinite."""
    random = np.random.default_rng(seed)
    salt = random.bytes(16)
    version, progress = first_version(policy, random)
    recent = deque([version], maxlen=1 + _VERSIONS_BEHIND)
    days = [list(host_days_by_day(alerts).values()) for alerts in members]
    size = buffer_size(len(members), min(LEAST_MEMBERS, len(members)))
    turns = [
        (day, own[day] if day < len(own) else [])
        for day in range(max(map(len, days)))
        for _ in range(policy.slots)
        for own in days
    ]
    device = best_device()
    for start in range(0, len(turns) - size + 1, size):
        layout = Layout(policy, choose_gate(policy, np.frombuffer(progress.importance), random))
        base = load_version(policy, salt, recent[0])
        total = np.zeros(layout.size)
        for _, host_days in turns[start : start + size]:
            assignment = Assignment(policy, layout, base, recent[0].clip)
            total += release(assignment, partial(iter, host_days), device, random.standard_normal)
        day = turns[start][0]
        version, progress = advance(policy, layout, version, progress, total, [1.0] * size, 1, day)
        recent.append(version)
    return load_version(policy, salt, version)
