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
    assignment = assignment_of(job)
    release_on = partial(release, assignment, host_days)
    try:
        values = release_on(best_device())
    except (torch.OutOfMemoryError, torch.AcceleratorError) as error:
        # Nothing of the first try has left, so the second costs no more privacy.
        log.warning("the GPU failed, so training on the CPU", error=str(error).partition("\n")[0])
        values = release_on(torch.device("cpu"))
    return encrypt_update(
        blank_update(job), values, assignment.layout, job.key, job.charter.seal_key, job.member
    )


def assignment_of(job: Job) -> Assignment:
    policy, task = job.charter.policy, job.task
    version = load_version(policy, job.charter.salt, job.version)
    layout = Layout(policy, task.gate)
    return Assignment(policy, layout, version, job.version.clip, task.steps, task.local_rate)


def blank_update(job: Job) -> Update:
    return Update(
        nonce=secrets.token_bytes(16),
        charter=job.charter.digest(),
        epoch=job.key.epoch,
        gate=job.task.gate,
        slot=job.slot.number,
        base=job.version.number,
        delay_ms=job.delay_ms,
        ciphertexts=b"",
        coordinator_seed=b"",
        keyholder_seed=b"",
    )
