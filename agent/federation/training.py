"""From a job and a pool of host-days to an encrypted update. It imports torch."""

import secrets
from collections.abc import Callable, Iterable
from functools import partial

import structlog
import torch

from forewarn.agent.federation.job import Job
from forewarn.core.encrypted_update import encrypt_update
from forewarn.core.examples import HostDay
from forewarn.core.gradients import best_device
from forewarn.core.layout import Layout
from forewarn.core.messages import Update
from forewarn.core.release import Assignment, release
from forewarn.core.version import load_version

log = structlog.get_logger()


def make_update(job: Job, host_days: Callable[[], Iterable[HostDay]]) -> Update:
    charter, task = job.charter, job.task
    layout = Layout(charter.policy, task.gate)
    version = load_version(charter.policy, charter.salt, job.version)
    assignment = Assignment(
        charter.policy, layout, version, job.version.clip, task.steps, task.local_rate
    )
    release_on = partial(release, assignment, host_days)
    try:
        values = release_on(best_device())
    except (torch.OutOfMemoryError, torch.AcceleratorError) as error:
        # Nothing of the first try has left, so the second costs no more privacy.
        log.warning("the GPU failed, so training on the CPU", error=str(error).partition("\n")[0])
        values = release_on(torch.device("cpu"))
    blank = Update(
        nonce=secrets.token_bytes(16),
        charter=charter.digest(),
        epoch=job.key.epoch,
        gate=task.gate,
        slot=job.slot.number,
        base=job.version.number,
        delay_ms=job.delay_ms,
        ciphertexts=b"",
        coordinator_seed=b"",
        keyholder_seed=b"",
    )
    return encrypt_update(blank, values, layout, job.key, charter.seal_key, job.member)
