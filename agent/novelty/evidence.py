"""Fading counts, and a mixture that learns how far to trust each source of evidence."""

import enum
import math
from collections.abc import Mapping, Sequence, Set
from typing import Any

import msgspec

_STEP = 0.25
_MIN_WEIGHT, _MAX_WEIGHT = 1e-3, 1e3


class Rest(enum.IntEnum):
    """Outcomes that stand for many signatures."""

    NEVER_FIRED = 0
    UNLISTED = 1


Outcome = str | Rest


class Evidence(msgspec.Struct, gc=False):
    """One source's shares of outcomes: `counts` times `scale`."""

    counts: Mapping[Any, float]
    scale: float = 1.0

    def sharpened(self) -> "Evidence":
        """Squared shares. A sum of shares alone can never be surer than its surest part."""
        return Evidence({s: count * count for s, count in self.counts.items()}, self.scale**2)


class Prediction(msgspec.Struct, gc=False):
    """What the probabilities leave of 1 is for signatures that no source lists."""

    scores: dict[str, float]
    total: float
    never_fired: float

    def chance(self, signature: str) -> float:
        return self.scores.get(signature, 0.0) / self.total

    def best(self, k: int) -> list[str]:
        return sorted(self.scores, key=self.scores.__getitem__, reverse=True)[:k]


class FadingCounts(msgspec.Struct, array_like=True, gc=False):
    """Counts in which each addition outweighs the one before. Only the heaviest are kept."""

    counts: dict[str, float] = {}
    total: float = 0.0
    unit: float = 1.0
    latest: str = ""
    time: float = 0.0
    """Of the latest addition, where the counts have to expire."""

    def add(self, signature: str, memory: float, kept: int) -> None:
        """A count fades to 1/e over about `memory` additions."""
        counts, unit = self.counts, self.unit * (1 + 1 / memory)
        self.unit, self.total, self.latest = unit, self.total + unit, signature
        counts[signature] = counts.get(signature, 0.0) + unit
        if len(counts) > 2 * kept or unit > 1e12:
            heaviest = sorted(counts, key=counts.__getitem__, reverse=True)[:kept]
            self.counts = {s: count for s in heaviest if (count := counts[s] / unit) > 1e-6}
            self.total /= self.unit
            self.unit = 1.0

    @property
    def doubt(self) -> float:
        """The share that is held back for what has not been counted: 1 / (n + 1)."""
        return self.unit / (self.total + self.unit)

    def evidence(self) -> Evidence:
        return Evidence(self.counts, 1 / (self.total + self.unit))


class Mixture(msgspec.Struct, array_like=True):
    """Adds up weighted evidence. A source whose outcomes are all ruled out has no say."""

    weights: list[float]

    def predict(self, sources: Sequence[Evidence], ruled_out: Set[str]) -> Prediction:
        # Scores are in the units of the longest source, which can then be copied as it is.
        sizes = [len(source.counts) * (source.scale > 0) for source in sources]
        longest = sizes.index(max(sizes))
        scores = dict(sources[longest].counts)
        so_far, unit = scores.get, self.weights[longest] * sources[longest].scale
        sizes[longest] = 0
        for weight, source, size in zip(self.weights, sources, sizes, strict=True):
            if size:
                factor = weight * source.scale / unit
                for outcome, count in source.counts.items():
                    scores[outcome] = so_far(outcome, 0.0) + factor * count
        for signature in scores.keys() & ruled_out:
            del scores[signature]
        total = sum(scores.values())
        scores.pop(Rest.UNLISTED, None)
        never_fired = scores.pop(Rest.NEVER_FIRED, 0.0) / total
        return Prediction(scores, total, never_fired)

    def learn(
        self, sources: Sequence[Evidence], ruled_out: Set[str], actual: Mapping[Outcome, float]
    ) -> None:
        """One step down the log-loss. `actual` has the share of each outcome that came true."""
        staked, won = [], []
        for weight, source in zip(self.weights, sources, strict=True):
            counts, factor = source.counts, weight * source.scale
            staked.append(factor * sum([n for s, n in counts.items() if s not in ruled_out]))
            won.append(factor * sum([counts.get(s, 0.0) * part for s, part in actual.items()]))
        all_staked, all_won = sum(staked), sum(won)
        for index, weight in enumerate(self.weights):
            moved = weight * math.exp(_STEP * (won[index] / all_won - staked[index] / all_staked))
            self.weights[index] = min(max(moved, _MIN_WEIGHT), _MAX_WEIGHT)
