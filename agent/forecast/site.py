"""All that is remembered of the alerts themselves. Keeping it costs little, so it misses none."""

from collections.abc import Callable, Mapping
from time import time as machine_time

from forewarn.agent.alert import Alert
from forewarn.agent.forecast.hosts import Host, Hosts
from forewarn.agent.forecast.pauses import Pauses
from forewarn.agent.forecast.settings import ForecastSettings
from forewarn.agent.forecast.signatures import Signature, Signatures
from forewarn.agent.forecast.traffic import Traffic, address_key
from forewarn.agent.forecast.watch import Watch, WatchState
from forewarn.agent.rules.rule_files import Rule
from forewarn.core.model.features import HISTORY
from forewarn.core.runtime.clock import DAY

SWEEP_HOSTS = 256
SWEEP_SECONDS_PER_HOST = 10.0
"""A signature sweeps once it has reached so many new hosts more than this pace allows."""

# Not so many hosts expire at once that the agent pauses.
_EXPIRED_AT_ONCE = 32


class Site:
    def __init__(
        self,
        settings: ForecastSettings,
        rules: Mapping[str, Rule],
        traffic: Traffic,
        watch: WatchState,
    ) -> None:
        self.traffic, self.rules = traffic, rules
        self.signatures = Signatures(settings.max_signatures)
        self.hosts = Hosts(settings.max_hosts)
        self.pauses = Pauses(self.hosts, settings.max_hosts)
        self.watch = Watch(self.hosts, settings.max_hosts, watch)
        self.retention = settings.retention_days * DAY
        self.latest = 0
        """The id of the signature that was last recorded."""
        self.order_is_due = False
        """That alert took the clock back or began a day. What expires in order must be sorted."""
        self.on_drop: Callable[[Host], None] = lambda host: None

    @property
    def kept_from(self) -> float:
        """What has been idle since before this time has expired."""
        return self.traffic.clock.trusted - self.retention

    def host(self, name: str) -> Host:
        """An unknown host comes as it will be admitted, if the next alert is its first."""
        return self.hosts.roster.get(name) or Host(name, serial=self.traffic.step + 1)

    def described(self, signature: Signature) -> tuple[str | None, int | None]:
        """Its name and severity: what its alerts last said, else what its rule does."""
        name, severity = signature.title, signature.severity
        if not (name and severity) and (rule := self.rules.get(signature.name)):
            return name or rule.name, severity or rule.severity
        return name, severity

    def is_swept(self, alert: Alert) -> bool:
        """For a host that is not established. A sweep says little of the site's real hosts."""
        if (fired := self.signatures.roster.get(alert.signature)) is None:
            return False
        owed = (fired.newcomers_until - self.traffic.clock.now) / SWEEP_SECONDS_PER_HOST
        if owed > SWEEP_HOSTS + 2:  # Only a jump that the clock has taken back leaves so much.
            fired.newcomers_until = owed = 0.0
        return owed > SWEEP_HOSTS

    def record(self, host: Host, alert: Alert, swept: bool) -> int:
        """Returns the id of the alert's signature."""
        traffic, sender = self.traffic, address_key(alert.src)
        earlier = traffic.clock.now
        time = traffic.clock.read(alert.time, machine_time())
        self.order_is_due = time < earlier or time // DAY > earlier // DAY
        if self.order_is_due:
            self.pauses.date_back(self.hosts.roster.order_by_date(time))
        step = traffic.step = traffic.step + 1
        fired = self.signatures.record(alert)
        signature = self.latest = fired.id
        self.watch.settle_trials(time)
        if not host.alerts:
            self.hosts.admit(host)
        self.hosts.record(host, alert, time, step, signature, sender)
        if swept:
            traffic.swept = step
        else:
            if not host.established:
                fired.newcomers_until = max(fired.newcomers_until, time) + SWEEP_SECONDS_PER_HOST
            if not alert.muted:
                severity = fired.severity or self.described(fired)[1]
                self.watch.record(host, time, signature, severity, alert.rerated)
        self.pauses.record(host, time, not swept)
        self.hosts.roster.touch(host, not swept)
        traffic.gap = abs(time - earlier)
        return signature

    def make_room(self) -> None:
        while (host := self.hosts.surplus()) is not None:
            self._drop(host)

    def expire_hosts(self) -> None:
        """Some of those that have been idle for too long."""
        for host in self.hosts.roster.idle(self.kept_from, _EXPIRED_AT_ONCE):
            self._drop(host)
            self.watch.forget(host.name)

    def restore_host(self, host: Host, watched: bytes | None) -> None:
        """Without its row of the watchlist, that is rebuilt from the host's last alerts."""
        self.hosts.admit(host)
        if watched is not None:
            self.watch.set_row(host, watched)
        else:
            for time, id_, *_ in host.recent(HISTORY)[::-1].tolist():
                fired = self.signatures.find(id_)
                severity = self.described(fired)[1] if fired else None
                self.watch.record(host, min(time, host.seen), id_, severity)
        self.make_room()

    def forget(self, address: str) -> None:
        if (host := self.hosts.roster.get(address)) is not None:
            self._drop(host)
        self.hosts.forget_sender(address)
        self.watch.forget(address)

    def _drop(self, host: Host) -> None:
        self.watch.set_row(host)
        self.pauses.set_row(host)
        self.on_drop(host)
        self.hosts.remove(host)
