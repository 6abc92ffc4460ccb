"""Files that only the agent's user may read."""

import os
from functools import partial
from pathlib import Path
from typing import IO

from forewarn.core.files import create_private


def open_private(path: Path, mode: str, buffering: int = -1) -> IO[bytes]:
    """A file that this creates has mode 0600. One that exists keeps its mode."""
    if not mode.startswith("r"):
        create_private(path)
    return open(path, mode, buffering, opener=partial(os.open, mode=0o600))


def sync(path: Path) -> None:
    """Waits until a file, or the names in a directory, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
