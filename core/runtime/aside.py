"""Runs compiled code on a second core, while the caller goes on in Python."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue

_WORKER = ThreadPoolExecutor(1, "aside")


def start_worker() -> bool:
    """Call it first. A call that finds no thread to run it would stay queued, and run too late."""
    try:
        _WORKER.submit(lambda: None).result()
    except RuntimeError:
        return False
    return True


def begin_aside(kernel: Callable[..., None], *arguments: int) -> Future[None]:
    """Returns once it has begun. Else the worker would wait up to 5 ms for the caller's GIL."""
    begun: SimpleQueue[None] = SimpleQueue()

    def run() -> None:
        begun.put(None)
        kernel(*arguments)

    running = _WORKER.submit(run)
    begun.get()
    return running
