"""Runs every configured source."""

import asyncio
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from forewarn.agent.readers.addresses import Networks
from forewarn.agent.readers.files import explain, matching
from forewarn.agent.readers.settings import ReadSettings
from forewarn.agent.sources.batch import Batch, Deliver
from forewarn.agent.sources.follower import Follower
from forewarn.agent.sources.inbox import Inbox
from forewarn.agent.sources.journald import Journal
from forewarn.agent.sources.outlet import Outlet
from forewarn.agent.sources.settings import SourceSettings
from forewarn.agent.sources.sockets import Listener, network_socket, unix_socket
from forewarn.core.errors import ForewarnError
from forewarn.core.lifetime import forever, run_together


async def run_sources(
    sources: SourceSettings, reading: ReadSettings, positions: Mapping[str, bytes], deliver: Deliver
) -> None:
    """Runs until cancelled. Calls to `deliver` never overlap."""
    turn = asyncio.Lock()

    async def in_turn(batch: Batch) -> None:
        async with turn:
            await deliver(batch)

    running: list[Follower | Journal | Inbox | Listener] = []
    with ExitStack() as stack:
        for pattern in check_followed(sources):
            outlet = Outlet(str(pattern), in_turn)
            if not matching(pattern):
                outlet.warn("waiting for a log", "no such file yet")
            running.append(Follower(pattern, reading, positions.get(outlet.source), outlet))
        if sources.journald:
            outlet = Outlet("journald", in_turn)
            running.append(Journal(sources, reading, positions.get(outlet.source), outlet))
        for name, opening, senders in _sockets(sources):
            inbox = Inbox(reading, Outlet(name, in_turn))
            running += [inbox, Listener(stack.enter_context(opening), inbox, senders)]
        await run_together(forever(), *(source.run() for source in running))


def check_followed(sources: SourceSettings) -> list[Path]:
    patterns = list(dict.fromkeys(Path(text).expanduser().absolute() for text in sources.follow))
    followed_as: dict[Path, Path] = {}
    for pattern in patterns:
        try:
            for path in matching(pattern):
                if path.is_dir():
                    raise IsADirectoryError
                if not path.is_file():
                    raise ForewarnError(f"cannot follow {path}: it is not a regular file")
                if not os.access(path, os.R_OK):
                    raise PermissionError
                if (other := followed_as.setdefault(path.resolve(), pattern)) != pattern:
                    raise ForewarnError(
                        f"{other} and {pattern} both name {path}, whose alerts would count twice; "
                        "follow one of them"
                    )
        except OSError as error:
            raise ForewarnError(f"cannot follow {pattern}: {explain(error)}") from None
    return patterns


def _sockets(
    sources: SourceSettings,
) -> Iterator[tuple[str, AbstractContextManager[socket.socket], Networks | None]]:
    senders = None if sources.syslog_senders is None else Networks(sources.syslog_senders)
    for endpoint in sources.syslog_endpoints():
        yield str(endpoint), network_socket(endpoint), senders
    kinds = {socket.SOCK_STREAM: sources.unix_stream, socket.SOCK_DGRAM: sources.unix_dgram}
    for kind, paths in kinds.items():
        for path in paths:
            yield path, unix_socket(Path(path), kind, sources.unix_group), None
