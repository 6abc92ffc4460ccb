"""All that is made of the alerts. A live agent and a replay of its log drive the same object."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, groupby
from typing import Protocol

import msgspec

from forewarn.agent.alert import Alert
from forewarn.agent.attackers.results import SourceForecast
from forewarn.agent.attackers.tracker import Attackers
from forewarn.agent.forecast.forecaster import Forecaster
from forewarn.agent.forecast.results import Forecast, Watchlist
from forewarn.agent.forecast.settings import DEFAULT_SETTINGS, ForecastSettings
from forewarn.agent.forecast.site import Site
from forewarn.agent.incidents.triage import Triage
from forewarn.agent.radar.scope import Radar
from forewarn.agent.rules.rule_files import Rule
from forewarn.agent.warnings.settings import DEFAULT_LOG_SETTINGS, ForecastLogSettings
from forewarn.agent.warnings.warner import Warner

# In a snapshot, this and a name come before each part's pieces. No MessagePack starts with it.
_SECTION = b"\xc1"


class Part(Protocol):
    """It observes each alert after the forecaster. It depends on the alerts and their order alone,
    and keeps to bounds and to the retention."""

    def forget(self, address: str) -> None: ...

    def snapshot(self) -> Iterator[bytes]: ...

    def restore(self, parts: Iterable[bytes]) -> None:
        """Not called if the snapshot is from before this part existed."""


class Analysis:
    def __init__(
        self,
        settings: ForecastSettings = DEFAULT_SETTINGS,
        rules: Mapping[str, Rule] = {},
        warnings: ForecastLogSettings = DEFAULT_LOG_SETTINGS,
    ) -> None:
        self.events: list[msgspec.Struct] = []
        """For the forecast log. Whoever drives the analysis empties this list."""
        self.forecaster = Forecaster(settings, rules)
        self.attackers = Attackers(self.site, settings.max_hosts)
        self.radar = Radar(self.forecaster)
        self.triage = Triage(self.forecaster, self.events.append, self.attackers.ahead)
        self.triage.annotate = self.radar.annotate
        self.warner = Warner(self.site, self.events.append, warnings, self.triage.mutes)
        self._parts: dict[bytes, Part] = {
            b"attackers": self.attackers,
            b"warnings": self.warner,
            b"incidents": self.triage,
        }

    def site(self) -> Site:
        """Restoring replaces it."""
        return self.forecaster.site

    def observe(self, alert: Alert, learn: bool = True) -> None:
        """`learn` is for the forecaster alone. Some work is put off, but no answer shows that."""
        if alert.host is None:
            return
        if self.triage.tuning.changes_alerts:
            alert = self.triage.tuning.apply(alert)
        self.forecaster.observe(alert, learn)
        traffic = (site := self.forecaster.site).traffic
        now, swept = traffic.clock.now, traffic.swept == traffic.step
        if site.order_is_due:
            self.attackers.order_by_date(now)
            self.warner.order_by_date(now)
        self.attackers.observe(alert, now, swept)
        self.warner.observe(alert, now, swept)
        self.triage.observe(alert, now)

    def catch_up(self) -> None:
        """Does what was put off, so that the next question need not."""
        self.forecaster.catch_up()
        self.attackers.alerts.catch_up()

    def survive_faults(self, note: Callable[[], None]) -> None:
        """Else a fault in what was put off is raised at whichever alert or question comes next."""
        self.forecaster.novelties.on_fault = self.attackers.alerts.on_fault = note

    def predict(self, host: str, k: int = 3) -> Forecast:
        """The forecaster's, with stages."""
        forecast = self.forecaster.predict(host, k)
        lists = forecast.next, forecast.next_different, forecast.next_new, forecast.later
        self.triage.add_stages(chain(*lists), host)
        return forecast

    def source(self, address: str, k: int = 3) -> SourceForecast:
        forecast = self.attackers.predict(address, k)
        self.triage.add_stages(forecast.next)
        return forecast

    def watchlist(self, k: int, present: float | None = None) -> Watchlist:
        """The forecaster's, led by the hosts of fresh incidents."""
        return self.forecaster.watchlist(k, present, self.triage.urgent)

    def forget(self, address: str) -> None:
        self.forecaster.forget(address)
        for part in self._parts.values():
            part.forget(address)

    def snapshot(self) -> Iterator[bytes]:
        """Questions may be asked between the pieces, but nothing observed."""
        yield from self.forecaster.snapshot()
        for name, part in self._parts.items():
            yield _SECTION + name
            yield from part.snapshot()

    def restore(self, pieces: Iterable[bytes]) -> None:
        restore = self.forecaster.restore
        for is_heading, group in groupby(pieces, lambda piece: piece.startswith(_SECTION)):
            if not is_heading:
                restore(group)
            elif (name := [*group][-1].removeprefix(_SECTION)) in self._parts:
                restore = self._parts[name].restore
            else:
                raise ValueError(f"no part is named {name!r}")
