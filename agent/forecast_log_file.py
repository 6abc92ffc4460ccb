"""The forecast log's file: bounded by itself, and content to be rotated by logrotate."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from forewarn.agent.store_files import open_private


class ForecastLogSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The [forecast_log] table."""

    enabled: bool = True
    """Whether the file is written. `subscribe` streams either way."""
    path: Path | None = None
    threshold: Annotated[float, Meta(ge=0, le=1)] = 0.5
    new_threshold: Annotated[float, Meta(ge=0, le=1)] = 0.2
    repeat_after_seconds: Annotated[float, Meta(ge=0, le=366 * 86_400)] = 86_400.0
    max_bytes: Annotated[int, Meta(ge=1 << 16)] = 50 << 20


def append_lines(path: Path, lines: bytes, max_bytes: int) -> None:
    """Opens the file anew each time, so rotation needs no signal. Leaves no half line."""
    if path.is_file() and path.stat().st_size + len(lines) > max_bytes:
        path.replace(f"{path}.1")
    with open_private(path, "ab", buffering=0) as file:
        written = 0
        try:
            while written < len(lines):
                written += file.write(lines[written:])
        except OSError:
            if written:
                file.truncate(file.tell() - written)
            raise
