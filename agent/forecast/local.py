"""The site's own forecast. Nothing from the federation enters it."""

from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forewarn.agent.forecast.contexts import news_views, own_views
from forewarn.agent.forecast.counts import KEPT, ContextCounts, Followers
from forewarn.agent.forecast.gate import CANDIDATES, Floats, Gate, Inputs
from forewarn.agent.forecast.habits import describe_candidates, describe_situation
from forewarn.agent.forecast.hosts import Host
from forewarn.agent.forecast.signatures import SLOT_MASK, Signature, Signatures
from forewarn.agent.forecast.situation import Situation
from forewarn.agent.forecast.traffic import Senders, Traffic


def _views(now: Situation) -> list[tuple[str, list[object]]]:
    return [*own_views(now).items(), *news_views(now).items()]


_BLANK = Situation(Host(""), Traffic(), Senders())
EXPERTS = [words for words, group in _views(_BLANK) for _ in group]
"""What each count expert looks at."""

_OWN = sum(map(len, own_views(_BLANK).values()))
_SALTS = np.random.default_rng(0).integers(1, 2**63, len(EXPERTS))
_OTHER = Signature("", -1)
_ONES = np.ones(KEPT, np.float32)
_IS_OWN = np.arange(len(EXPERTS)) < _OWN
_MEANS = np.array([kind / kind.sum() for kind in (_IS_OWN, ~_IS_OWN)], np.float32)
# Lets the host's own last alerts stand as candidates, also where they were not learned from.
_RECENT_VOTES = 0.5 * 0.85 ** np.arange(32)


class Assessment(NamedTuple):
    """A forecast, with all that learning from its outcome needs."""

    ids: list[int]
    """The candidates. The first stands for all others."""
    chances: list[float]
    runners_up: NDArray[np.intp]
    """Slots of further signatures, the likeliest first."""
    followers: Followers
    counts: Floats
    """By expert and candidate."""
    inputs: Inputs
    experts: int
    """So many of the experts had a say."""


class LocalPredictor:
    def __init__(self) -> None:
        self._counts = ContextCounts()
        blank = self._counts.look_up(_SALTS, 0.0)
        self._gate = Gate(_features(_BLANK, blank, [_OTHER])[1])
        self.arrays = [*self._counts.arrays, *self._gate.arrays]

    def assess(self, now: Situation, signatures: Signatures) -> Assessment:
        hashes = map(hash, chain.from_iterable(group for _, group in _views(now)))
        keys = np.fromiter(hashes, np.int64, len(EXPERTS)) ^ _SALTS
        followers = self._counts.look_up(keys, now.traffic.clock.now)
        slots = _nominate(now, followers)
        known = filter(None, map(signatures.by_slot.get, slots[: CANDIDATES - 1].tolist()))
        chosen = [_OTHER, *known]
        counts, inputs = _features(now, followers, chosen)
        return Assessment(
            [signature.id for signature in chosen],
            self._gate.chances(inputs).tolist(),
            slots[CANDIDATES - 1 :],
            followers,
            counts,
            inputs,
            len(EXPERTS) if now.has_news else _OWN,
        )

    def learn(self, assessment: Assessment, signature: int, time: float, step: int) -> None:
        outcome = assessment.ids.index(signature) if signature in assessment.ids else 0
        self._gate.learn(assessment.inputs, outcome)
        self._counts.count(assessment.followers, signature, time, step)


def _nominate(now: Situation, followers: Followers) -> NDArray[np.intp]:
    """The slots of the signatures that any expert votes for, those with most votes first."""
    recent = now.signature_array[: len(_RECENT_VOTES)]
    shares = followers.counts / (followers.totals[:, None] + 0.5)
    voted = np.concatenate([followers.signatures.ravel(), recent]) & SLOT_MASK
    votes = np.bincount(voted, np.concatenate([shares.ravel(), _RECENT_VOTES[: len(recent)]]))
    votes[0] = 0
    slots = (votes > 0).nonzero()[0]
    return slots.take((-votes.take(slots)).argsort(kind="stable"))


def _features(
    now: Situation, followers: Followers, chosen: list[Signature]
) -> tuple[Floats, Inputs]:
    ids = np.array([signature.id for signature in chosen], np.int32)
    matches = followers.signatures == ids[:, None, None]
    counts = ((matches * followers.counts).reshape(-1, KEPT) @ _ONES).reshape(len(ids), -1).T
    shares = counts / (followers.totals[:, None] + 0.5)
    logs = np.log1p(shares * 200) / 5
    votes, log_votes = np.log1p(_MEANS @ shares * 500) / 2, _MEANS @ logs * 4
    habits, lately = describe_candidates(now, ids, chosen)
    own = habits, shares[:_OWN], logs[:_OWN], votes[:1], log_votes[:1], shares[:_OWN].max(0)[None]
    news = lately, shares[_OWN:], logs[_OWN:], votes[1:], log_votes[1:]
    features = np.concatenate([np.zeros((1, len(ids)), np.float32), *own, *news])
    # A softmax sees only differences, and centred features are learned from sooner.
    candidates = features.T.copy()
    candidates -= candidates[1:].sum(0) / max(len(ids) - 1, 1)
    candidates[0] = 0
    candidates[0, 0] = 1

    confidence = followers.totals / (followers.totals + 2)
    described, described_news = describe_situation(now)
    parts: list[ArrayLike] = [described, confidence[:_OWN], described_news, confidence[_OWN:]]
    situation = np.concatenate(parts, dtype=np.float32)
    inputs = Inputs(candidates, situation, 1 + sum(map(len, own)), len(described) + _OWN)
    if not now.has_news:
        candidates[:, inputs.own_candidate_features :] = 0
        situation[inputs.own_situation_features :] = 0
    return counts, inputs
