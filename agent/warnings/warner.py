"""Decides which warnings to give.

They depend on the alerts and their order alone. So nothing here may ask the shared model.
"""

from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from math import inf, tanh
from operator import itemgetter

import msgspec

from forewarn.agent.alert import Alert
from forewarn.agent.forecast.explain import iso_time, past_alerts
from forewarn.agent.forecast.hosts import NAMED_SENDERS
from forewarn.agent.forecast.saved import batches
from forewarn.agent.forecast.site import Site
from forewarn.agent.forecast.watch import is_severe
from forewarn.agent.warnings import candidates
from forewarn.agent.warnings.book import MOST_RAISED, RECORD_SECONDS, Book, BookPart
from forewarn.agent.warnings.candidates import Look, Prospect
from forewarn.agent.warnings.episodes import (
    HORIZON_SECONDS,
    LEAST_LEAD_SECONDS,
    Episodes,
    EpisodesPart,
    pair_name,
)
from forewarn.agent.warnings.odds import Odds, OddsPart
from forewarn.agent.warnings.results import HostWarning, Issued, Settled, WarningList, record_of
from forewarn.agent.warnings.settings import ForecastLogSettings
from forewarn.core.runtime.clock import DAY

EPISODES_AT_ONCE = 2048
SECONDS_PER_EPISODE = 3.0
"""Past so many at once, episodes are studied at this pace: pairs' first ones, and all others."""
_LESSON_EVERY_SECONDS = 600.0
# A site's first hours may be one attack, whose end no outcome has shown yet.
_FIRST_DOUBT = 0.25
_DOUBT_HALVED_SECONDS = 4 * 3600
_SUREST = 0.99


class Pace(msgspec.Struct, tag=True, gc=False):
    """Times, by the site's clock."""

    first: float = inf
    last: float = 0.0
    next_lesson: float = 0.0
    studied_until: list[float] = msgspec.field(default_factory=lambda: [0.0, 0.0])
    """When the first episodes, and the others, that were studied will have been paid for."""
    warned_until: float = 0.0
    """The same for the warnings given."""

    def may_study(self, recurring: bool, now: float) -> bool:
        paid = max(self.studied_until[recurring], now) + SECONDS_PER_EPISODE
        if allowed := paid - now <= EPISODES_AT_ONCE * SECONDS_PER_EPISODE:
            self.studied_until[recurring] = paid
        return allowed


class LooksPart(msgspec.Struct, tag=True):
    looks: list[Look]


class Warner:
    def __init__(
        self,
        site: Callable[[], Site],
        emit: Callable[[Issued | Settled], None],
        settings: ForecastLogSettings,
        is_muted: Callable[[str, str | None, str], bool],
    ) -> None:
        self.settings = settings
        self._site, self._emit, self._is_muted = site, emit, is_muted
        self._looks: list[Look]
        self.restore([])

    def observe(self, alert: Alert, now: float, swept: bool) -> None:
        if (host := alert.host) is None:
            return
        pace = self._pace
        gap, pace.last = now - pace.last, now
        if gap < 0 or now >= pace.next_lesson:
            self._keep_house(now, went_back=gap < 0)
        if now > self._next_expiry:
            self._expire(now)
        name = pair_name(host, alert.signature)
        if name in self._odds.waiting:
            self._odds.fired(name, now)
        if name in self._book.open:
            self._emit(Settled(self._book.fired(name, now)))

        prospects, pair = [], self._episodes.pairs.get(name)
        if pair is not None and abs(now - pair.seen) < LEAST_LEAD_SECONDS:
            pair.seen = now
            self._episodes.pairs.touch(pair, False)
        elif not (swept or alert.muted) and pace.may_study(pair is not None, now):
            prospects = self._start_episode(name, host, alert, now, gap)
        elif pair is not None:
            pair.seen = pair.started = now
            self._episodes.pairs.touch(pair, False)
        if self._looks and self._looks[0][0] <= now:
            prospects += candidates.due_looks(self._looks, self._episodes, now)
        if prospects:
            self._consider(prospects, now)

    def order_by_date(self, now: float) -> None:
        self._episodes.order_by_date(now)

    def listing(self, k: int, host: str | None = None, now: float | None = None) -> WarningList:
        """As of the last alert, or of `now` if the log has been silent until then."""
        now = self._pace.last if now is None else now
        kept = [one for one in self._book.as_of(now) if host in (None, one.host)]
        since = max(self._pace.first, self._book.whole_since())
        span = min(max(now - since, 0.0), RECORD_SECONDS, self._site().retention)
        return WarningList(kept[::-1][:k], record_of(kept, span / DAY))

    def forget(self, address: str) -> None:
        self._episodes.forget(address)
        self._odds.forget(address)
        self._book.forget(address)
        self._looks = sorted(look for look in self._looks if look[1] != address)

    def snapshot(self) -> Iterator[bytes]:
        looks = map(LooksPart, batches(self._looks))
        for parts in ([self._pace], looks, self._episodes.parts(), self._odds.parts()):
            yield from map(msgspec.msgpack.encode, parts)
        yield from map(msgspec.msgpack.encode, self._book.parts())

    def restore(self, parts: Iterable[bytes]) -> None:
        self._pace, self._episodes, self._odds, self._book = Pace(), Episodes(), Odds(), Book()
        self._looks = []
        self._next_expiry = 0.0
        decoder = msgspec.msgpack.Decoder(Pace | LooksPart | EpisodesPart | OddsPart | BookPart)
        for part in map(decoder.decode, parts):
            match part:
                case Pace():
                    self._pace = part
                case LooksPart(looks):
                    self._looks += looks
                case EpisodesPart():
                    self._episodes.restore(part)
                case OddsPart():
                    self._odds.restore(part)
                case BookPart():
                    self._book.restore(part)

    def _keep_house(self, now: float, went_back: bool) -> None:
        pace, site = self._pace, self._site()
        pace.first, pace.next_lesson = min(pace.first, now), now + _LESSON_EVERY_SECONDS
        if went_back:
            pace.studied_until = [now, now]
            pace.warned_until = min(pace.warned_until, now + HORIZON_SECONDS / 2)
            self._looks.clear()
            self._expire(now)
            self._book.date_back(now)
            self._next_expiry = now
        self._odds.learn(now)
        self._episodes.expire(site.kept_from)
        self._book.drop_before(site.kept_from)

    def _expire(self, now: float) -> None:
        for warning in self._book.expire(now):
            self._emit(Settled(warning))
        given = (entry.time for entry in self._book.open.values())
        self._next_expiry = min(given, default=now) + HORIZON_SECONDS

    def _start_episode(
        self, name: str, host: str, alert: Alert, now: float, gap: float
    ) -> list[Prospect]:
        pair = self._episodes.start(name, host, alert, now)
        sequels = candidates.after_start(self._episodes, pair, host, alert)
        prospects = [one for one in sequels if self._is_severe(one.signature)]
        if self._is_severe(alert.signature):
            candidates.plan_looks(self._looks, pair, host, alert.signature)
            if gap > candidates.QUIET_SITE_SECONDS:
                prospects.append(Prospect(host, alert.signature, pair))
        return prospects

    def _is_severe(self, signature: str) -> bool:
        site = self._site()
        fired = site.signatures.roster.get(signature)
        rated, least = site.watch.state.rated, self.settings.severity
        return fired is not None and is_severe(site.described(fired)[1], least, rated)

    def _consider(self, prospects: list[Prospect], now: float) -> None:
        book, pace, rated = self._book, self._pace, []
        for prospect in prospects:
            name = pair_name(prospect.host, prospect.signature)
            features = candidates.features(self._episodes, prospect, name, now)
            odds = self._odds.try_out(name, features, now)
            if book.allows(name, now, self.settings.repeat_after_seconds):
                rated.append((odds, name, prospect))
        for odds, name, prospect in sorted(rated, key=itemgetter(0), reverse=True):
            # The more of the hour's allowance is spent, the better a warning must be.
            spent = max(pace.warned_until - now, 0.0) / HORIZON_SECONDS
            least = spent**2 + (1 - spent**2) * self.settings.threshold
            if spent >= 1 or self._chance(odds + MOST_RAISED, now) < least:
                break
            if (chance := self._chance(odds + book.correction(now), now)) < least:
                break
            if name not in book.open and self._warn(prospect, name, chance, now):
                cost = HORIZON_SECONDS / self.settings.per_hour
                pace.warned_until = max(pace.warned_until, now) + cost

    def _chance(self, odds: float, now: float) -> float:
        doubt = _FIRST_DOUBT / (1 + (now - self._pace.first) / _DOUBT_HALVED_SECONDS)
        return min(round((1 - doubt) * (0.5 + 0.5 * tanh(odds / 2)), 3), _SUREST)

    def _warn(self, prospect: Prospect, name: str, chance: float, now: float) -> bool:
        site = self._site()
        host = site.hosts.roster.get(prospect.host)
        fired = site.signatures.roster.get(prospect.signature)
        if (
            host is None
            or fired is None
            or self._is_muted(fired.name, prospect.cause.src, host.name)
        ):
            return False
        title, severity = site.described(fired)
        time = site.traffic.clock.on_calendar(now)
        occasion = f"{time:.6f} {site.traffic.step} {name}"
        warning = HostWarning(
            id=blake2b(occasion.encode(), digest_size=8).hexdigest(),
            time=iso_time(time),
            expires=iso_time(time + HORIZON_SECONDS),
            host=host.name,
            signature=fired.name,
            name=title,
            severity=severity,
            probability=chance,
            new_to_host=not host.has_had(fired.id),
            src=prospect.cause.src,
            dst=prospect.cause.dst,
            evidence=candidates.evidence(self._episodes, prospect),
        )
        self._book.add(warning, now)
        self._emit(Issued(warning, now, host.alerts, past_alerts(site, host, NAMED_SENDERS)))
        return True
