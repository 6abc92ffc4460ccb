"""What this site's own alerts say about the next signature that is new to a host."""

from collections.abc import Sequence
from itertools import islice

import msgspec

from forewarn.agent.novelty.evidence import Evidence, FadingCounts, Mixture, Rest

MOST_FIRED = 50_000
MOST_CONTEXTS = 2048

_NEVER_FIRED = {Rest.NEVER_FIRED: 1.0}
_UNLISTED = {Rest.UNLISTED: 1.0}
_UNSEEN = FadingCounts()
_WEIGHTS = (1.0, 1.0, 1.0, 0.3, 0.3, 0.05, 0.02, 0.02, 0.3, 0.3)


class SiteCounts(msgspec.Struct):
    """Counts only the alerts that were new to their host."""

    fired: dict[str, None] = {}
    after_one: dict[str, FadingCounts] = {}
    after_two: dict[str, FadingCounts] = {}
    by_source: dict[str, FadingCounts] = {}
    lately: FadingCounts = msgspec.field(default_factory=FadingCounts)
    usually: FadingCounts = msgspec.field(default_factory=FadingCounts)
    novelty: float = 1.0
    """The share of the last few that had never fired here."""
    mixture: Mixture = msgspec.field(default_factory=lambda: Mixture(list(_WEIGHTS)))

    def evidence(self, had: Sequence[str], source: str | None) -> list[Evidence]:
        one, two = _contexts(had)
        after_one = self.after_one.get(one, _UNSEEN)
        return [
            after_one.evidence(),
            self.after_two.get(two, _UNSEEN).evidence(),
            self.by_source.get(source or "", _UNSEEN).evidence(),
            self.lately.evidence(),
            self.usually.evidence(),
            Evidence(_UNLISTED, float(len(self.fired) > len(had))),
            Evidence(_NEVER_FIRED),
            Evidence(_NEVER_FIRED, after_one.doubt),
            Evidence(_NEVER_FIRED, self.novelty),
            Evidence(_NEVER_FIRED, self.usually.doubt**0.5),
        ]

    def add(self, had: Sequence[str], signature: str, source: str | None) -> None:
        one, two = _contexts(had)
        _counts_of(self.after_one, one).add(signature, memory=30, kept=12)
        _counts_of(self.after_two, two).add(signature, memory=30, kept=6)
        _counts_of(self.by_source, source or "").add(signature, memory=10, kept=8)
        self.lately.add(signature, memory=5, kept=8)
        self.usually.add(signature, memory=2000, kept=48)
        self.novelty += ((signature not in self.fired) - self.novelty) / 10
        _make_room(self.fired, MOST_FIRED)
        self.fired[signature] = self.fired.pop(signature, None)


def _contexts(had: Sequence[str]) -> tuple[str, str]:
    one = had[-1] if had else ""
    return one, f"{had[-2] if len(had) > 1 else ''} {one}"


def _counts_of(table: dict[str, FadingCounts], context: str) -> FadingCounts:
    _make_room(table, MOST_CONTEXTS)
    table[context] = counts = table.pop(context, None) or FadingCounts()
    return counts


def _make_room(table: dict[str, None] | dict[str, FadingCounts], most: int) -> None:
    """A key moves to the end when it is used, so the first are the stalest."""
    if len(table) >= most:
        for key in list(islice(table, most // 16)):
            del table[key]
