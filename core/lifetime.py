"""Runs a service until it is told to stop."""

import asyncio
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any


def run_until_stopped(service: Coroutine[Any, Any, None]) -> None:
    """SIGTERM and SIGINT cancel the service, so that its `finally` blocks run."""

    async def supervise() -> None:
        task = asyncio.create_task(service)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(supervise())


async def run_together(*jobs: Coroutine[Any, Any, None]) -> None:
    """The first job to fail ends the others, and its error is raised as it is."""
    try:
        async with asyncio.TaskGroup() as tasks:
            for job in jobs:
                tasks.create_task(job)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
