"""What the daemon hands to the training process."""

import msgspec

from forewarn.agent.federation.schedule import Slot
from forewarn.core.charter import Charter
from forewarn.core.encrypted_update import public_key
from forewarn.core.layout import Layout
from forewarn.core.messages import EpochKey, Task
from forewarn.core.packing import Packing
from forewarn.core.version import Version


class Job(msgspec.Struct, frozen=True):
    """The ledger has been charged for it, and each part has been checked."""

    charter: Charter
    member: str
    delay_ms: int
    slot: Slot
    version: Version
    task: Task
    key: EpochKey

    def packing(self) -> Packing:
        return Packing(public_key(self.key).n, Layout(self.charter.policy, self.task.gate).size)


class Train(msgspec.Struct, frozen=True, tag=True):
    """Is answered with the job's Update."""

    job: Job
    randomisers: bytes


class Prepare(msgspec.Struct, frozen=True, tag=True):
    """Is answered with a list of bytes: `count` randomisers for each of `updates`."""

    key: EpochKey
    count: int
    updates: int
