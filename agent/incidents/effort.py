"""Bounds the work that a flood can cause. It goes by the alerts alone, and not by the machine."""

import msgspec

AT_ONCE = 100_000.0
"""Work is counted in traces looked at, each of which takes about a microsecond."""
PER_SECOND = 200.0
PER_ALERT = 0.25


class Effort(msgspec.Struct, array_like=True, gc=False):
    left: float = AT_ONCE
    time: float = 0.0
    alerts: int = 0

    def is_spent(self, now: float, alerts: int) -> bool:
        if alerts != self.alerts:
            earned = abs(now - self.time) * PER_SECOND + (alerts - self.alerts) * PER_ALERT
            left, self.time, self.alerts = self.left + earned, now, alerts
            self.left = left if left < AT_ONCE else AT_ONCE
        return self.left < 0

    def spend(self, work: int) -> None:
        """The debt is bounded, so that it ends soon after the flood does."""
        self.left = max(self.left - work, -10 * PER_SECOND)
