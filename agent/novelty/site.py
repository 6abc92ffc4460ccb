"""What this site's own alerts say about the next signature that is new to a host."""

from collections.abc import Sequence
from itertools import islice, takewhile

import msgspec

from forewarn.agent.novelty.evidence import (
    Evidence,
    FadingCounts,
    Mixture,
    Outcome,
    Prediction,
    Rest,
)

MAX_FIRED = 20_000
MAX_CONTEXTS = 2048

_NEVER_FIRED, _UNLISTED = Rest.NEVER_FIRED, Rest.UNLISTED
_UNSEEN = FadingCounts()
_GOLDEN = 0.6180339887
# In the order of `SiteCounts._evidence`.
_WEIGHTS = (0.5, 1.0, 0.5, 0.3, 0.8, 0.3, 0.5, 0.05, 0.02, 0.02, 0.5, 0.4)


class SiteCounts(msgspec.Struct, gc=False):
    """Counts only the alerts that were new to their host."""

    alerts: int = 0
    fired: dict[str, None] = {}
    after_one: dict[str, FadingCounts] = {}
    after_two: dict[str, FadingCounts] = {}
    by_source: dict[str, FadingCounts] = {}
    after_sent: dict[str, FadingCounts] = {}
    """What a source sent next, to any host, after each signature."""
    lately: FadingCounts = msgspec.field(default_factory=FadingCounts)
    usually: FadingCounts = msgspec.field(default_factory=FadingCounts)
    novelty: float = 1.0
    """The share of the last few that had never fired here."""
    mixture: Mixture = msgspec.field(default_factory=lambda: Mixture(list(_WEIGHTS)))

    def predict(self, had: Sequence[str], source: str | None) -> Prediction:
        return self.mixture.predict(self._evidence(had, source), set(had))

    def learn(
        self,
        had: Sequence[str],
        signature: str,
        source: str | None,
        last_source: str | None,
        time: float,
    ) -> None:
        self.alerts += 1
        # The weights settle early and a scan brings thousands of these alerts a second, so an
        # evenly spread sample trains them.
        if had and self.alerts * _GOLDEN % 1 < max(1000 / self.alerts, 1 / 16):
            actual: dict[Outcome, float] = {_NEVER_FIRED: 1.0}
            if signature in self.fired:
                actual = {signature: 1.0, _UNLISTED: 1 / len(self.fired)}
            self.mixture.learn(self._evidence(had, last_source), set(had), actual)
        self._count(had, signature, source, time)

    def expire_sources(self, before: float) -> bool:
        """Whether any went."""
        stale = list(takewhile(lambda item: item[1].time < before, self.by_source.items()))
        for source, _ in stale:
            del self.by_source[source]
        return bool(stale)

    def order_by_date(self, now: float) -> None:
        """A sender that a jump had dated later would shield those behind it from expiry."""
        for source in [source for source, one in self.by_source.items() if one.time > now]:
            _counts_of(self.by_source, source).time = now

    def _evidence(self, had: Sequence[str], source: str | None) -> list[Evidence]:
        one, two = _contexts(had)
        after_one = self.after_one.get(one, _UNSEEN)
        sent, followed = self.by_source.get(source or "", _UNSEEN), after_one.evidence()
        return [
            followed,
            followed.sharpened(),
            self.after_two.get(two, _UNSEEN).evidence(),
            sent.evidence(),
            self.after_sent.get(sent.latest, _UNSEEN).evidence(),
            self.lately.evidence(),
            self.usually.evidence(),
            Evidence({}, float(len(self.fired) > len(had)), _UNLISTED),
            Evidence({}, 1.0, _NEVER_FIRED),
            Evidence({}, after_one.doubt, _NEVER_FIRED),
            Evidence({}, self.novelty, _NEVER_FIRED),
            Evidence({}, self.usually.doubt**0.5, _NEVER_FIRED),
        ]

    def _count(self, had: Sequence[str], signature: str, source: str | None, time: float) -> None:
        one, two = _contexts(had)
        sent = _counts_of(self.by_source, source or "")
        sent.time = time
        _counts_of(self.after_one, one).add(signature, memory=30, kept=12)
        _counts_of(self.after_two, two).add(signature, memory=30, kept=6)
        _counts_of(self.after_sent, sent.latest).add(signature, memory=30, kept=8)
        sent.add(signature, memory=10, kept=8)
        self.lately.add(signature, memory=5, kept=8)
        self.usually.add(signature, memory=2000, kept=48)
        self.novelty += ((signature not in self.fired) - self.novelty) / 10
        self.fired[signature] = self.fired.pop(signature, None)
        _trim(self.fired, MAX_FIRED)


def _contexts(had: Sequence[str]) -> tuple[str, str]:
    one = had[-1] if had else ""
    return one, f"{had[-2] if len(had) > 1 else ''} {one}"


def _counts_of(table: dict[str, FadingCounts], context: str) -> FadingCounts:
    counts = table.pop(context, None)
    table[context] = found = counts or FadingCounts()
    if counts is None:
        _trim(table, MAX_CONTEXTS)
    return found


def _trim(table: dict[str, None] | dict[str, FadingCounts], most: int) -> None:
    """A key moves to the end when it is used, so the first are the stalest."""
    if len(table) > most:
        for key in list(islice(table, most // 16)):
            del table[key]
