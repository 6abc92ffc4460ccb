"""Simple predictors that Forewarn is measured against."""

from collections.abc import Iterable

from forewarn.agent.alert import Alert
from forewarn.agent.backtest.scoring import Tally

BACKOFF_ORDER = 5
_RANKED = 4
"""Three, and one in case the host's last signature is among them."""


class Repeat:
    """Predicts that a host's last alert comes again."""

    def __init__(self) -> None:
        self._last: dict[str | None, str] = {}

    def observe(self, alert: Alert) -> None:
        self._last[alert.host] = alert.signature

    def rank(self, host: str) -> list[str]:
        return [self._last[host]] if host in self._last else []


class Backoff:
    """Ranks by count what followed the host's last five alerts at this site, then four, ..."""

    def __init__(self) -> None:
        self._recent: dict[str | None, tuple[str, ...]] = {}
        self._followers: dict[tuple[str, ...], tuple[dict[str, int], ...]] = {(): ({},)}
        """The counts of a context, and then those of each shorter one."""

    def observe(self, alert: Alert) -> None:
        recent, signature = self._recent.get(alert.host, ()), alert.signature
        for counts in self._counts(recent):
            counts[signature] = counts.get(signature, 0) + 1
        self._recent[alert.host] = (*recent, signature)[-BACKOFF_ORDER:]

    def rank(self, host: str) -> list[str]:
        ranked: list[str] = []
        for counts in self._counts(self._recent.get(host, ())):
            best = sorted(counts, key=counts.__getitem__, reverse=True)[:_RANKED]
            ranked += [signature for signature in best if signature not in ranked]
            if len(ranked) >= _RANKED:
                break
        return ranked

    def _counts(self, recent: tuple[str, ...]) -> tuple[dict[str, int], ...]:
        if (found := self._followers.get(recent)) is None:
            found = self._followers[recent] = ({}, *self._counts(recent[1:]))
        return found


def score_baseline(
    baseline: Repeat | Backoff, history: Iterable[Alert], scored: Iterable[Alert]
) -> tuple[Tally, list[bool]]:
    """Also gives, for each alert that is scored, whether it was the first choice."""
    tally, hits, previous = Tally(), [], {}
    for alert in history:
        baseline.observe(alert)
        previous[alert.host] = alert.signature
    for alert in scored:
        if alert.host is not None and (last := previous.get(alert.host)) is not None:
            tally.add_ranked(alert.signature, last, ranked := baseline.rank(alert.host))
            hits.append(ranked[0] == alert.signature)
        baseline.observe(alert)
        previous[alert.host] = alert.signature
    return tally, hits
