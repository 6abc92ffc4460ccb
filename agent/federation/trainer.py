"""Runs jobs in a low-priority child, so that the daemon stays quick and small."""

import asyncio
import os
import sys
import time
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from forewarn.agent.federation.job import Job, Prepare, Train
from forewarn.core.encrypted_update import public_key
from forewarn.core.messages import Update

CHILD_MODULE = "forewarn.agent.federation.trainer_process"
LENGTH_BYTES = 4
_MOST_STOCK_BYTES = 8 << 20

Answer = TypeVar("Answer")


class TrainingFailed(Exception):
    pass


class Trainer:
    def __init__(self, database: Path) -> None:
        self._database = database
        self._child: Process | None = None
        # Randomisers by epoch and slot. No slot is spent twice, so neither are they, even by
        # an agent whose memory was restored from a snapshot.
        self._stock: dict[tuple[bytes, int], bytes] = {}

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
        randomisers = self._stock.pop((job.key.epoch, job.slot.number), b"")
        return await self._ask(Train(job, randomisers), Update, job.key.expiry)

    async def prepare(self, job: Job, made: Update, slot_seconds: float) -> None:
        """Makes the randomisers of the coming slots, unless they are in stock.

        A day's worth at once costs a third less than one slot's at a time.
        """
        key, size, following = job.key, len(made.ciphertexts), job.slot.number + 1
        if (key.epoch, following) in self._stock:
            return
        self._stock = {}
        under_key = int((key.expiry - time.time()) / slot_seconds)
        updates = min(job.charter.policy.slots, under_key, _MOST_STOCK_BYTES // size)
        if updates > 0:
            request = Prepare(key, size // public_key(key).ciphertext_bytes, updates)
            stock = await self._ask(request, list[bytes], key.expiry)
            self._stock = {(key.epoch, slot): one for slot, one in enumerate(stock, following)}

    async def stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            with suppress(ProcessLookupError):
                child.kill()
            await child.communicate()

    async def _ask(self, request: Train | Prepare, answer: type[Answer], deadline: float) -> Answer:
        try:
            child = await self.start()
            assert child.stdin and child.stdout
            encoded = msgspec.msgpack.encode(request)
            child.stdin.write(len(encoded).to_bytes(LENGTH_BYTES) + encoded)
            # A child that hangs, as in a GPU's driver, must not hold up every later slot.
            async with asyncio.timeout(deadline - time.time()):
                length = int.from_bytes(await child.stdout.readexactly(LENGTH_BYTES))
            return msgspec.msgpack.decode(await child.stdout.readexactly(length), type=answer)
        except (asyncio.IncompleteReadError, OSError) as error:
            await self.stop()
            raise TrainingFailed("the training process failed; see the agent's log") from error
