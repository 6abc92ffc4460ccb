"""Private files that survive a crash whole."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forewarn.core.errors import ForewarnError


def write_private(path: Path, content: bytes) -> None:
    """Replaces `path` atomically and durably with a file of mode 0600."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    with _opened(path.parent) as directory:
        os.fsync(directory)


@contextmanager
def sole_owner(state: Path) -> Iterator[None]:
    """Holds a state directory against a second daemon."""
    with _opened(state) as directory:
        try:
            fcntl.flock(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ForewarnError(
                f"another Forewarn process runs on {state}; stop it, or give another --state"
            ) from None
        yield


@contextmanager
def _opened(directory: Path) -> Iterator[int]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
