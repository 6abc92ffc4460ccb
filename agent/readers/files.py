"""Reads whole logs."""

import gzip
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from forewarn.agent.alert import Alert
from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.reader import Reader
from forewarn.agent.readers.settings import ReadSettings
from forewarn.agent.readers.skips import Skips


def read_alerts(
    paths: Sequence[str | Path], settings: ReadSettings, skipped: Counter[str] | None = None
) -> Iterator[Alert]:
    for path in map(Path, paths):
        reader = Reader(AlertMaker(settings), Skips(skipped))
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            while lines := file.readlines(65536):
                yield from reader.parse(lines)
