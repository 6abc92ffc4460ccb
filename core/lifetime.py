"""Runs a service until it is told to stop."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any


def run_until_stopped(service: Coroutine[Any, Any, None]) -> None:
    """SIGTERM and SIGINT cancel the service, so that its `finally` blocks run."""

    async def supervise() -> None:
        task = asyncio.create_task(service)
        # Until the service says what it means, a reload must not be its end.
        on_hangup(lambda: None)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(supervise())


def on_hangup(reload: Callable[[], None]) -> None:
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reload)


async def forever() -> None:
    await asyncio.Event().wait()


async def run_first(*jobs: Awaitable[object]) -> None:
    """The first job to end, either way, ends the others."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


async def run_together(*jobs: Coroutine[Any, Any, None]) -> None:
    """The first job to fail ends the others, and its error is raised as it is."""
    try:
        async with asyncio.TaskGroup() as tasks:
            for job in jobs:
                tasks.create_task(job)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
