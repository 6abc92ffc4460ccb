"""The one time by which the predictor, the watchlist, the forecast log and retention run.

Alerts arrive in about the order in which they happened, but each is dated by its sensor's clock,
and alerts do not say which sensor that was. So the site's clock keeps an offset for each clock
that it has met, and reads an alert by the one that brings it nearest to now.
"""

from copy import copy
from math import inf
from operator import attrgetter

import msgspec

from forewarn.core.runtime.clock import DAY

DISORDER_SECONDS = 30.0
"""One sensor's threads write alerts up to about this far out of order."""
MAX_LEAP_SECONDS = 7.0 * DAY
PROBATION_SECONDS = 3600.0
"""For so long after a jump, alerts that go on from the earlier time take it back."""
STALE_SECONDS = DAY
"""A log that has been silent for longer is taken for dead, not for calm."""
MAX_SENSOR_CLOCKS = 8
_CONVINCING_RUN = 3


class SensorClock(msgspec.Struct, array_like=True, gc=False):
    offset: float
    """Added to its times, it gives the site's."""
    last_two: tuple[float, float]
    """Its last times. Two, so that one stray alert does not make the next ones look late."""
    heard: float
    steady: bool = False
    """It has dated several alerts in a row, so it is a clock and not one late alert."""
    run: int = 0

    def goes_on_to(self, time: float) -> bool:
        return time >= min(self.last_two) - DISORDER_SECONDS


class Jump(msgspec.Struct, array_like=True, gc=False):
    """Either the site was quiet, or a clock that is ahead began to speak. Later alerts tell."""

    start: float = 0.0
    end: float = 0.0
    stated: float = 0.0
    sensors: list[SensorClock] = []
    """As they stood before it."""
    doubts: int = 0


class SiteClock(msgspec.Struct, gc=False):
    now: float = 0.0
    stated: list[float] = []
    """The times of the last few alerts, none later than the machine's clock."""
    sensors: list[SensorClock] = []
    """The one that dated the last alert comes first."""
    jump: Jump = msgspec.field(default_factory=Jump)
    trusted_from: float = 0.0
    """Until this time, the last leap may yet be taken back."""

    def read(self, stated: float, present: float) -> float:
        """The site's time at an alert. `present` is the machine's."""
        time = (
            (stated if stated < present else present) if stated >= 0 else self.on_calendar(self.now)
        )
        self.stated = [*self.stated[1 - _CONVINCING_RUN :], time]
        if not self.sensors:
            self.now = min(self.now, present) or time
            self.sensors.append(SensorClock(0.0, (self.now, self.now), self.now, steady=True))
        sensor = self._sensor_of(time)
        placed = time + sensor.offset
        if sensor.steady and placed >= self.now - DISORDER_SECONDS:
            self.jump.doubts = 0
            if placed - self.now > 2 * DISORDER_SECONDS and not self._may_jump(time, placed):
                return self.now
            if placed > self.now:
                self.now = placed
        else:
            sensor = self._doubt_jump(time) or sensor
        self._note(sensor, time)
        return self.now

    def on_calendar(self, time: float) -> float:
        """A time of the site's as its foremost sensor dates it; none is ahead of the machine."""
        return time - min(self._offsets())

    def earliest_date(self) -> float:
        """Now, as the hindmost sensor dates it. Whatever expires by its date goes by this."""
        return self.now - max(self._offsets())

    @property
    def trusted(self) -> float:
        """The time by which things expire: now, unless a leap to it may yet be taken back."""
        return self.now if self.now >= self.trusted_from else self.jump.start

    def _offsets(self) -> list[float]:
        since = self.now - DAY
        return [one.offset for one in self.sensors if one.steady and one.heard > since] or [0.0]

    def _sensor_of(self, time: float) -> SensorClock:
        if len(self.sensors) == 1 and time >= self.sensors[0].last_two[1]:
            return self.sensors[0]
        nearest, least, least_late = None, inf, inf
        for sensor in self.sensors:
            distance = abs(time + sensor.offset - self.now)
            if not sensor.goes_on_to(time):
                least_late = min(least_late, distance) if sensor.steady else least_late
            elif (distance := distance + DISORDER_SECONDS * (not sensor.steady)) < least:
                nearest, least = sensor, distance
        if nearest is None or least > 2 * least_late + DISORDER_SECONDS:
            return SensorClock(self.now - time, (time, time), self.now)
        return nearest

    def _note(self, sensor: SensorClock, time: float) -> None:
        if sensor is not self.sensors[0]:
            others = [one for one in self.sensors if one is not sensor]
            if len(others) == MAX_SENSOR_CLOCKS:
                others.remove(min(others, key=attrgetter("steady", "heard")))
            self.sensors, sensor.run = [sensor, *others], 0
        sensor.last_two, sensor.heard = (sensor.last_two[1], time), self.now
        if not sensor.steady:
            sensor.offset, sensor.run = self.now - time, sensor.run + 1
            sensor.steady = sensor.run >= _CONVINCING_RUN

    def _may_jump(self, time: float, placed: float) -> bool:
        length, last = placed - self.now, self.jump
        if length > MAX_LEAP_SECONDS:
            if time - min(self.stated) > MAX_LEAP_SECONDS:
                return False
            self.trusted_from = placed + PROBATION_SECONDS
        if placed > last.end + PROBATION_SECONDS or length > last.end - last.start:
            self.jump = Jump(self.now, placed, time, [copy(one) for one in self.sensors])
        return True

    def _doubt_jump(self, time: float) -> SensorClock | None:
        """Takes the last jump back if alerts keep going on from before it."""
        jump = self.jump
        if self.now > jump.end + PROBATION_SECONDS:
            return None
        span = jump.start - DISORDER_SECONDS, jump.end - DISORDER_SECONDS
        resumed = [s for s in jump.sensors if s.steady and span[0] <= time + s.offset < span[1]]
        jump.doubts += bool(resumed)
        if jump.doubts < _CONVINCING_RUN:
            return None
        sensor = min(resumed, key=attrgetter("offset"))
        ahead = jump.stated + self.now - jump.end
        self.now, self.sensors = max(time + sensor.offset, jump.start), jump.sensors
        self.jump, self.trusted_from = Jump(), 0.0
        self._note(SensorClock(0.0, (ahead, ahead), self.now), ahead)
        return sensor
