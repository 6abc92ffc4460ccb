"""Runs jobs in a low-priority child, so that the daemon stays quick and never loads torch."""

import asyncio
import os
import sys
import time
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from pathlib import Path

import msgspec

from forewarn.agent.federation.job import Job
from forewarn.core.messages import Update

CHILD_MODULE = "forewarn.agent.federation.trainer_process"
LENGTH_BYTES = 4


class TrainingFailed(Exception):
    pass


class Trainer:
    def __init__(self, database: Path) -> None:
        self._database = database
        self._child: Process | None = None

    async def start(self) -> Process:
        if self._child is None:
            self._child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", CHILD_MODULE),
                self._database,
                stdin=PIPE,
                stdout=PIPE,
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is for the daemon, which then ends its child
            )
        return self._child

    async def train(self, job: Job) -> Update:
        try:
            child = await self.start()
            assert child.stdin and child.stdout
            encoded = msgspec.msgpack.encode(job)
            child.stdin.write(len(encoded).to_bytes(LENGTH_BYTES) + encoded)
            # A child that hangs, as in a GPU's driver, must not hold up every later slot.
            async with asyncio.timeout(job.key.expiry - time.time()):
                length = int.from_bytes(await child.stdout.readexactly(LENGTH_BYTES))
            return msgspec.msgpack.decode(await child.stdout.readexactly(length), type=Update)
        except (asyncio.IncompleteReadError, OSError) as error:
            await self.stop()
            raise TrainingFailed("the training process failed; see the agent's log") from error

    async def stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            with suppress(ProcessLookupError):
                child.kill()
            await child.communicate()
