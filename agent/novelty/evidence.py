"""Fading counts, and a mixture that learns how far to trust each source of evidence."""

import enum
import math
from collections.abc import Mapping, Sequence, Set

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

    counts: Mapping[str, float]
    scale: float = 1.0
    rest: Rest | None = None
    """What a source that names no signature has its whole `scale` on."""

    def share(self, outcome: Outcome) -> float:
        count = self.counts.get(outcome, 0.0) if isinstance(outcome, str) else outcome is self.rest
        return self.scale * count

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
        longest: Mapping[str, float] = {}
        unit, others, rests = 1.0, [], [0.0, 0.0]
        for weight, source in zip(self.weights, sources, strict=True):
            counts, factor = source.counts, weight * source.scale
            if source.rest is not None:
                rests[source.rest] += factor
            elif counts and factor:
                if len(counts) > len(longest):
                    longest, unit, counts, factor = counts, factor, longest, unit
                others.append((counts, factor))
        scores = dict(longest)
        so_far = scores.get
        for counts, factor in others:
            factor /= unit
            for signature, count in counts.items():
                scores[signature] = so_far(signature, 0.0) + factor * count
        for signature in scores.keys() & ruled_out:
            del scores[signature]
        never_fired, unlisted = rests
        total = sum(scores.values()) + (never_fired + unlisted) / unit
        return Prediction(scores, total, never_fired / unit / total)

    def learn(
        self, sources: Sequence[Evidence], ruled_out: Set[str], actual: Mapping[Outcome, float]
    ) -> None:
        """One step down the log-loss. `actual` has the share of each outcome that came true."""
        staked, won = [], []
        for weight, source in zip(self.weights, sources, strict=True):
            named = sum([n for s, n in source.counts.items() if s not in ruled_out])
            staked.append(weight * source.scale * (named if source.rest is None else 1))
            won.append(weight * sum([source.share(one) * part for one, part in actual.items()]))
        all_staked, all_won = sum(staked), sum(won)
        for index, weight in enumerate(self.weights):
            moved = weight * math.exp(_STEP * (won[index] / all_won - staked[index] / all_staked))
            self.weights[index] = min(max(moved, _MIN_WEIGHT), _MAX_WEIGHT)
