"""Online back-off counts, mixed with the shared model by a learned weight."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from forewarn.agent.alert import Alert
from forewarn.agent.forecast.results import Accuracy, Candidate, Forecast, RunningScore, Watchlist
from forewarn.agent.forecast.settings import ForecastSettings
from forewarn.agent.novelty.ranker import NewSignatures

if TYPE_CHECKING:
    from forewarn.agent.rules import Rule
    from forewarn.core.version import SharedVersion


class Forecaster:
    def __init__(
        self,
        settings: ForecastSettings = ForecastSettings(),  # noqa: B008
        rules: Mapping[str, "Rule"] = {},
    ) -> None:
        self._settings = settings
        self._hosts: dict[str, deque[Alert]] = {}
        self._followers: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
        self._named: dict[str, Alert] = {}
        self._new = NewSignatures(rules)
        self._version: SharedVersion | None = None
        self._weight = 0.1

    @property
    def hosts(self) -> int:
        return len(self._hosts)

    def observe(self, alert: Alert, learn: bool = True) -> None:
        if alert.host is None:
            return
        if learn and (shared := self._shared(alert.host)):
            ours = (1 - self._weight) * self._local(alert.host).get(alert.signature, 1e-4)
            theirs = self._weight * shared.get(alert.signature, 1e-4)
            self._weight += 0.02 * (theirs / (ours + theirs) - self._weight)
        if alert.signature not in (had := self._had(alert.host)):
            self._new.learn(had, alert.signature, alert.src)
        for context in self._contexts(alert.host):
            self._followers[context][alert.signature] += 1
        self._hosts.setdefault(alert.host, deque(maxlen=1024)).append(alert)
        self._named[alert.signature] = alert

    def predict(self, host: str, k: int = 3) -> Forecast:
        mixed = self._local(host)
        for signature, chance in self._shared(host).items():
            mixed.setdefault(signature, 0.0)
            mixed[signature] += self._weight * (chance - mixed[signature])
        past = self._hosts.get(host, deque())
        different = {s: p for s, p in mixed.items() if not past or s != past[-1].signature}
        new = self._new.rank(self._had(host), past[-1].src if past else None, k)
        return Forecast(
            host,
            self._version.number if self._version else 0,
            len(past),
            self._best(mixed, k),
            self._best(different, k),
            [Candidate(n.signature, None, None, *n[1:]) for n in new],
        )

    def predict_shared(self, host: str, k: int = 3) -> list[Candidate]:
        return self._best(self._shared(host), k)

    def watchlist(self, k: int) -> Watchlist:
        settings = self._settings
        return Watchlist([], settings.watch_horizon_seconds, settings.watch_severity, None)

    def use_version(self, version: "SharedVersion | None") -> None:
        self._version = version
        self._new.use_version(version)

    def use_rules(self, rules: Mapping[str, "Rule"]) -> None:
        self._new.use_rules(rules)

    def score(self) -> RunningScore:
        return RunningScore(0, Accuracy(), Accuracy())

    def forget(self, host: str) -> None:
        self._hosts.pop(host, None)

    def snapshot(self) -> Iterator[bytes]:
        for past in self._hosts.values():
            yield msgspec.msgpack.encode(list(past))

    def restore(self, parts: Iterable[bytes]) -> None:
        for part in parts:
            for alert in msgspec.msgpack.decode(part, type=list[Alert]):
                self.observe(alert, learn=False)

    def _had(self, host: str) -> list[str]:
        return list(dict.fromkeys(alert.signature for alert in self._hosts.get(host, ())))

    def _contexts(self, host: str) -> list[tuple[str, ...]]:
        recent = tuple(alert.signature for alert in list(self._hosts.get(host, ()))[-5:])
        return [recent[start:] for start in range(len(recent), -1, -1)]

    def _local(self, host: str) -> dict[str, float]:
        chances: dict[str, float] = {}
        for context in self._contexts(host):
            if counts := self._followers.get(context):
                total = counts.total() + len(counts)
                chances = {s: p * len(counts) / total for s, p in chances.items()}
                for signature, count in counts.items():
                    chances[signature] = chances.get(signature, 0.0) + count / total
        return chances

    def _shared(self, host: str) -> dict[str, float]:
        if self._version is None or host not in self._hosts:
            return {}
        from forewarn.core.features import History

        past, names = self._hosts[host], self._had(host)
        number = {name: index for index, name in enumerate(names)}
        last = list(past)[-17:]
        history = History(
            np.array([number[alert.signature] for alert in past]),
            np.array([alert.time for alert in last]),
            np.array([hash(alert.src) for alert in last]),
        )
        ids, chances = self._version.model.forecast(history, name_of=names.__getitem__)
        return {names[i]: float(p) for i, p in zip(ids, chances, strict=True)}

    def _best(self, chances: dict[str, float], k: int) -> list[Candidate]:
        return [
            Candidate(s, self._named[s].name, self._named[s].severity, chances[s])
            for s in sorted(chances, key=chances.__getitem__, reverse=True)[:k]
        ]
