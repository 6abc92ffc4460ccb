"""What a process has used, as Linux counts it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import structlog


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def megabytes(field: str, pid: int | str = "self") -> float:
    """VmRSS is what it holds now, and VmHWM the most that it has held."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


@contextmanager
def quiet_logs() -> Iterator[None]:
    """For services that run in this process."""
    before = structlog.get_config()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    try:
        yield
    finally:
        structlog.configure(**before)
