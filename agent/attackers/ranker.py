"""Ranks what comes next by what has followed several contexts, with weights learned online.

Each context has a row of its latest followers, with fading counts. A follower's score sums, over
the rows that hold it, weights for its share, its count, its place and its age. A softmax over
the followers and "any other" gives the probabilities, and learns by log-loss.
"""

from array import array
from collections.abc import Sequence
from math import exp, inf, sqrt
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn.core.runtime.compiled import Doubles, DoubleTable, Ints, IntTable, array_of, kernel

# A question is a row of facts, which starts with these. A negative fact is unknown.
ACTUAL, NOW, ASKED, EXCLUDED, NOTHING, OWN_FACTS = range(6)

FOLLOWERS = 16
LONGEST_STEP = 1 << 16
_WAYS = 4
_STEP = 1 << 62
"""Added to a follower that is a step from a fact, not a value."""
_LEASE_SECONDS = 6 * 3600
"""A row outlasts newer ones by so long for each count."""
_TAG, _TAGS = 0xFFFF, 65_521
_RATE = 0.15
_QUEUED = 64
_SHARE, _COUNT, _PRESENT, _PLACE, _AGE, _FEATURES = 0, 1, 2, 3, 8, 16

# A row's first cell holds its context's key, its total and the time of its last use.
_CELL = np.dtype([("value", np.int64), ("count", np.float32), ("seen", np.uint32)])
Cells = Annotated[NDArray[np.void], array_of(_CELL, 2)]
# What one follower of one row added to a score.
_VOTE = np.dtype(
    [(name, np.int64) for name in ("context", "candidate", "place", "age")]
    + [(name, np.float64) for name in ("share", "count")]
)
Votes = Annotated[NDArray[np.void], array_of(_VOTE)]


class Context(NamedTuple):
    """Its fields, but for `kept_per_visit`, are places in a question."""

    first: int
    second: int = NOTHING
    origin: int = NOTHING
    """If given, followers are counted as steps from this fact."""
    kept_per_visit: float = 0.9
    address: int = NOTHING
    """Whichever of the first two is one. The row's key shows it, so that `forget` finds the row."""


@kernel
def _row(cells: Cells, contexts: DoubleTable, number: int, facts: Ints, claim: bool) -> int:
    first, second = facts[int(contexts[number, 0])], facts[int(contexts[number, 1])]
    if min(first, second, facts[int(contexts[number, 2])]) < 0:
        return -1
    key = 1
    for fact in (number + 2, first, second):
        key = (key ^ fact) * 0x2545F4914F6CDD1D
        key ^= key >> 31
    start = (key >> 8) % (len(cells) // _WAYS) * _WAYS
    address = int(contexts[number, 4])
    key = key & ~_TAG | (address != NOTHING) * (1 + facts[address] % _TAGS)
    weakest, shortest = start, inf
    for row in range(start, start + _WAYS):
        head = cells[row, 0]
        if head["value"] == key:
            return row
        lease = head["seen"] + _LEASE_SECONDS * head["count"]
        if lease < shortest:
            weakest, shortest = row, lease
    if not claim:
        return -1
    for place in range(FOLLOWERS + 1):
        cells[weakest, place]["value"] = cells[weakest, place]["count"] = 0
    cells[weakest, 0]["value"] = key
    return weakest


@kernel
def _weigh(
    cells: Cells,
    contexts: DoubleTable,
    weights: DoubleTable,
    facts: Ints,
    votes: Votes,
    candidates: Ints,
    chances: Doubles,
) -> tuple[int, int]:
    """Returns how many votes and candidates there are. The first candidate is "any other"."""
    voted, found = 0, 1
    chances[0] = weights[len(contexts), 0]
    for number in range(len(contexts)):
        row = _row(cells, contexts, number, facts, False)
        if row < 0:
            continue
        origin = int(contexts[number, 2])
        shift = 0 if origin == NOTHING else facts[origin] - _STEP
        for place in range(FOLLOWERS):
            cell = cells[row, place + 1]
            value, count = cell["value"] + shift, cell["count"]
            if count == 0 or value == facts[EXCLUDED]:
                continue
            candidate = 1
            while candidate < found and candidates[candidate] != value:
                candidate += 1
            if candidate == found:
                candidates[found], chances[found] = value, 0.0
                found += 1
            seconds, age = 1 + abs(facts[ASKED] - np.int64(cell["seen"])), _AGE
            while seconds >= 4 and age < _FEATURES - 1:
                seconds, age = seconds >> 2, age + 1
            vote = votes[voted]
            vote["context"], vote["candidate"] = number, candidate
            vote["place"], vote["age"] = min(_PLACE + place, _AGE - 1), age
            vote["share"] = 2 * sqrt(count / (cells[row, 0]["count"] + 1))
            vote["count"] = count / (count + 2)
            voted += 1
            chances[candidate] += (
                weights[number, _SHARE] * vote["share"]
                + weights[number, _COUNT] * vote["count"]
                + weights[number, _PRESENT]
                + weights[number, vote["place"]]
                + weights[number, age]
            )
    best, total = -inf, 0.0
    for candidate in range(found):
        best = max(best, chances[candidate])
    for candidate in range(found):
        chances[candidate] = exp(chances[candidate] - best)
        total += chances[candidate]
    for candidate in range(found):
        chances[candidate] /= total
    return voted, found


@kernel
def _count(cells: Cells, row: int, value: int, kept: float, now: int) -> None:
    """Moves the follower to the front. A new one displaces the rarest of the staler half."""
    place, count = FOLLOWERS, 0.0
    for other in range(FOLLOWERS, 0, -1):
        cell = cells[row, other]
        # Rounds what has all but faded, or it would turn into subnormal numbers, which are slow.
        cell["count"] = cell["count"] * kept if cell["count"] > 1e-20 else 0
        if cell["value"] == value and cell["count"] > 0:
            place, count = other, cell["count"]
        elif count == 0 and other > FOLLOWERS // 2 and cell["count"] < cells[row, place]["count"]:
            place = other
    for other in range(place, 1, -1):
        cells[row, other] = cells[row, other - 1]
    head, front = cells[row, 0], cells[row, 1]
    front["value"], front["count"], front["seen"] = value, count + 1, now
    head["count"], head["seen"] = head["count"] * kept + 1, now


@kernel
def _learn(
    cells: Cells,
    contexts: DoubleTable,
    weights: DoubleTable,
    questions: IntTable,
    votes: Votes,
    candidates: Ints,
    chances: Doubles,
    squares: DoubleTable,
    slopes: DoubleTable,
) -> None:
    for question in range(len(questions)):
        facts = questions[question]
        voted, found = _weigh(cells, contexts, weights, facts, votes, candidates, chances)
        actual = found - 1
        while actual and candidates[actual] != facts[ACTUAL]:
            actual -= 1
        chances[actual] -= 1
        slopes[len(contexts), 0] = chances[0]
        for each in range(voted):
            vote = votes[each]
            number, error = vote["context"], chances[vote["candidate"]]
            slopes[number, _SHARE] += error * vote["share"]
            slopes[number, _COUNT] += error * vote["count"]
            slopes[number, _PRESENT] += error
            slopes[number, vote["place"]] += error
            slopes[number, vote["age"]] += error
        for number in range(len(weights)):
            for feature in range(_FEATURES):
                slope, slopes[number, feature] = slopes[number, feature], 0.0
                squares[number, feature] += slope * slope + (1 - squares[number, feature]) / 1000
                weights[number, feature] -= _RATE * slope / sqrt(squares[number, feature])
        for number in range(len(contexts)):
            value, origin = facts[ACTUAL], int(contexts[number, 2])
            if origin != NOTHING:
                if abs(value - facts[origin]) > LONGEST_STEP:
                    continue
                value += _STEP - facts[origin]
            row = _row(cells, contexts, number, facts, True)
            if row >= 0:
                _count(cells, row, value, contexts[number, 3], facts[NOW])


class Ranker:
    """A new context takes the row whose lease ends first, so the table never grows."""

    def __init__(self, contexts: Sequence[Context], facts: int, rows: int) -> None:
        self._contexts, self._facts = np.array(contexts, float), facts
        self._cells = np.zeros((rows, FOLLOWERS + 1), _CELL)
        self._weights = np.zeros((len(contexts) + 1, _FEATURES))
        self._weights[:, _SHARE], self._weights[-1, 0] = 0.3, 2.0
        self._squares, self._slopes = np.ones_like(self._weights), np.zeros_like(self._weights)
        most = len(contexts) * FOLLOWERS + 1
        self._model = self._cells, self._contexts, self._weights
        self._room = np.zeros(most, _VOTE), np.zeros(most, np.int64), np.zeros(most)
        # Calling a kernel costs more than a lesson does, so lessons wait until they are needed.
        self._queue = array("q")

    def learn(self, facts: list[int]) -> None:
        self._queue.fromlist(facts)
        if len(self._queue) >= _QUEUED * self._facts:
            self._catch_up()

    def rank(self, facts: list[int], most: int) -> list[tuple[int, float]]:
        self._catch_up()
        _, found = _weigh(*self._model, np.array(facts, np.int64), *self._room)
        _, candidates, chances = self._room
        best = (-chances[1:found]).argsort(kind="stable")[:most] + 1
        return list(zip(candidates[best].tolist(), chances[best].tolist(), strict=True))

    def forget_contexts(self, address: int) -> None:
        """A key would give its address away. One other address in 65,521 loses its rows too."""
        self._catch_up()
        self._cells[self._cells["value"][:, 0] & _TAG == 1 + address % _TAGS] = 0
        self._close_gaps()

    def forget_follower(self, value: int) -> None:
        """All steps go too, as any of them might lead to the value."""
        self._catch_up()
        values = self._cells["value"][:, 1:]
        self._cells[:, 1:][(values == value) | (values > _STEP // 2)] = 0

    def expire(self, before: float, now: float) -> None:
        self._catch_up()
        used = np.flatnonzero(self._cells["seen"][:, 0])
        # A jump that was taken back leaves cells that are dated ahead.
        seen = self._cells["seen"][used] = np.minimum(self._cells["seen"][used], now)
        rows, places = np.nonzero(seen < before)
        self._cells[used[rows], places] = 0
        self._close_gaps()

    def arrays(self) -> list[NDArray[Any]]:
        self._catch_up()
        return [self._cells, self._weights, self._squares]

    def _close_gaps(self) -> None:
        """A set fills from the front, so a gap would tell where the key of a cleared row led."""
        sets = self._cells.reshape(-1, _WAYS, FOLLOWERS + 1)
        empty = sets["value"][:, :, 0] == 0
        gapped = np.flatnonzero((empty[:, :-1] > empty[:, 1:]).any(axis=1))
        sets[gapped] = sets[gapped[:, None], empty[gapped].argsort(axis=1, kind="stable")]

    def _catch_up(self) -> None:
        if self._queue:
            questions, self._queue = np.frombuffer(self._queue, np.int64), array("q")
            table = questions.reshape(-1, self._facts)
            _learn(*self._model, table, *self._room, self._squares, self._slopes)
