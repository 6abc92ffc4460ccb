"""Runs every configured source."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.reader import Reader
from forewarn.agent.readers.settings import ReadSettings
from forewarn.agent.readers.skips import Skips
from forewarn.agent.sources.batch import Batch, Deliver
from forewarn.agent.sources.settings import SourceSettings


async def run_sources(
    sources: SourceSettings, reading: ReadSettings, positions: Mapping[str, bytes], deliver: Deliver
) -> None:
    """Runs until cancelled."""

    async def follow(path: Path) -> None:
        skips = Skips()
        reader = Reader(AlertMaker(reading), skips)
        while not path.exists():
            await asyncio.sleep(0.05)
        offset = int(positions.get(str(path), b"0"))
        with path.open("rb") as file:
            while True:
                file.seek(offset)
                lines = [line for line in file.readlines(131072) if line.endswith(b"\n")]
                if lines:
                    offset += sum(map(len, lines))
                    alerts, behind = reader.feed(b"".join(lines)), bool(file.peek(1))
                    await deliver(
                        Batch(str(path), alerts, dict(skips.counts), b"%d" % offset, behind)
                    )
                    skips.counts.clear()
                await asyncio.sleep(0 if lines else 0.05)

    await asyncio.gather(asyncio.Event().wait(), *(follow(Path(path)) for path in sources.follow))
