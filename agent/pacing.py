"""Long jobs share one event loop with the socket, so they work in short slices."""

import asyncio
from time import perf_counter

SLICE_SECONDS = 0.0003
# A request needs three turns of the loop: to be seen, to be read, and to wake its connection.
_TURNS = 3


class Pacer:
    def __init__(self, slice_seconds: float = SLICE_SECONDS) -> None:
        self._slice = slice_seconds
        self._until = perf_counter() + slice_seconds

    def due(self) -> bool:
        return perf_counter() >= self._until

    async def give_way(self) -> None:
        for _ in range(_TURNS):
            await asyncio.sleep(0)
        self._until = perf_counter() + self._slice
