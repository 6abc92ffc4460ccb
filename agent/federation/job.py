"""One slot's work, as the daemon hands it to the training process."""

import msgspec

from forewarn.agent.federation.schedule import Slot
from forewarn.core.charter import Charter
from forewarn.core.messages import EpochKey, Task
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
