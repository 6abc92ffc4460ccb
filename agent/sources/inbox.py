"""Messages from sockets wait here, so that a busy agent does not make the sender drop them."""

import asyncio
import time
from collections import deque

from forewarn.agent.readers.calendars import AmbiguousDate
from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.records import Records
from forewarn.agent.readers.settings import ReadSettings
from forewarn.agent.readers.skips import BadRecord
from forewarn.agent.sources.outlet import BATCH_ALERTS, LONG_BACKLOG, QUICK_BYTES, Outlet

MAX_WAITING = 32 << 20
_OVERHEAD = 64


def read_message(records: Records, message: bytes, received: str, has_header: bool = True) -> None:
    """A message stands alone: no header or open record of one sender can bear on another's."""
    if line := message.decode(errors="replace").strip("\0\t\n\r "):
        try:
            records.add_line(line, received, depth=0 if has_header else 1)
        except AmbiguousDate as error:
            records.skips.add(BadRecord("ambiguous date", str(error)), line)


class Inbox:
    def __init__(self, settings: ReadSettings, outlet: Outlet) -> None:
        self.outlet = outlet
        self._records = Records(AlertMaker(settings), outlet.skips)
        self._messages: deque[bytes] = deque()
        self._size = 0
        self._arrived = asyncio.Event()

    @property
    def is_full(self) -> bool:
        return self._size >= MAX_WAITING

    def put(self, messages: list[bytes]) -> None:
        self._messages += messages
        self._size += sum(map(len, messages)) + _OVERHEAD * len(messages)
        self._arrived.set()

    def refuse(self, cause: str, detail: str, sample: str = "") -> None:
        self.outlet.skips.add(BadRecord(cause, detail), sample)
        self._arrived.set()

    async def run(self) -> None:
        while True:
            await self._arrived.wait()
            self._arrived.clear()
            await self._pass_on()
            if self._messages:
                self._arrived.set()
            await asyncio.sleep(0)

    async def _pass_on(self) -> None:
        messages, now = self._messages, f"{time.time():.6f}"
        budget = QUICK_BYTES * (64 if len(messages) > LONG_BACKLOG else 1)
        for _ in range(min(len(messages), BATCH_ALERTS)):
            message = messages.popleft()
            self._size -= len(message) + _OVERHEAD
            read_message(self._records, message, now)
            if (budget := budget - len(message)) < 0:
                break
        await self.outlet.send(self._records.take(), None, bool(messages), len(messages))
