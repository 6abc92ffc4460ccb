"""The time that schedules training. Only the lab and tests make it run fast."""

import asyncio
import time

import msgspec

DAY = 86_400
_RECHECK_SECONDS = 30.0


class Clock(msgspec.Struct, frozen=True):
    """Reads `origin` when the wall clock reads `wall_origin`. The default is the wall clock."""

    origin: float = 0.0
    wall_origin: float = 0.0
    speed: float = 1.0

    def now(self) -> float:
        return self.origin + (time.time() - self.wall_origin) * self.speed

    async def sleep_until(self, moment: float) -> None:
        # In pieces, because the wall clock may be set while we sleep.
        while (left := moment - self.now()) > 0:
            await asyncio.sleep(min(left / self.speed, _RECHECK_SECONDS))


WALL_CLOCK = Clock()
