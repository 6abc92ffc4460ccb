"""Picks the signatures with most votes, and describes each to the mixer."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from forewarn.agent.forecast.counts import KEPT, MOST_EXPERTS, Expert, Followers
from forewarn.agent.forecast.lanes import LANES, load, multiply_add, store
from forewarn.agent.forecast.mixer import CANDIDATES, MOST_FEATURES, Mixer
from forewarn.agent.forecast.signatures import SLOT_MASK
from forewarn.core.runtime.compiled import Ints, kernel, record_of, whole_lines

Marks = Mapping[int, float]
"""Weights of facts that hold a signature. Each such fact marks the candidate that it names."""

_HELD_BACK = 0.5
"""Added to an expert's total, for what it has not counted."""
_MARK_SCALE = 0.55
_MEANS = ((500, 0.5), (5, 1.0))
"""The gain and the scale of two features from the experts' mean share."""
_MOST_MARKS = 72
_MOST_VOTERS = MOST_EXPERTS + _MOST_MARKS
_MOST_BALLOTS = MOST_EXPERTS * KEPT + _MOST_MARKS + 8

ELECTION = whole_lines(
    [
        ("pooling", "f4", (_MOST_VOTERS, LANES)),
        ("pooled", "f4", (CANDIDATES, LANES)),
        *((name, "f4", MOST_FEATURES) for name in ("scales", "means")),
        ("gains", "f4", _MOST_VOTERS),
        ("columns", "u4", _MOST_VOTERS),
        ("pooled_columns", "u4", LANES),
        ("marks", "u4", _MOST_MARKS),
        ("mark_votes", "f4", _MOST_MARKS),
        *((name, "u4", _MOST_BALLOTS) for name in ("voters", "choices", "nominees", "rows")),
        *((name, "f4", _MOST_BALLOTS) for name in ("amounts", "votes")),
        ("ids", "u4", CANDIDATES + 1),
        *((name, "i8") for name in ("width", "marked", "pools", "cast", "named")),
        ("places", "u2", SLOT_MASK + 1),
    ]
)
"""Of one forecast at a time. `ids` are the candidates. The first is 0: it stands for all other
signatures, and its first feature says so. The features of each group of voters follow."""

Election = Annotated[Any, record_of(ELECTION)]


class Voters(NamedTuple):
    """Count experts, and sums of marks. Each gives a candidate one feature."""

    experts: Sequence[Expert]
    sums: Sequence[Marks]
    gain: float = 200
    scale: float = 0.22
    """Of an expert's feature. The higher the gain, the more a small share counts."""

    @property
    def features(self) -> int:
        return len(self.experts) + len(_MEANS) + len(self.sums)


def seat_voters(election: Election, groups: Sequence[Voters], votes: Marks) -> None:
    """`votes` lets marked signatures stand as candidates, also where they were not counted."""
    experts, marks = sum(len(group.experts) for group in groups), list(votes)
    pooling = election["pooling"][: experts + len(marks)]
    pooled_columns: list[int] = []
    scales, first = [0.0], 0
    for group in groups:
        own = slice(first, first := first + len(group.experts))
        election["columns"][own] = len(scales) + np.arange(len(group.experts))
        election["gains"][own] = group.gain
        scales += [group.scale] * len(group.experts)
        for gain, scale in _MEANS:
            pooling[own, len(pooled_columns)] = gain / len(group.experts)
            pooled_columns.append(len(scales))
            scales.append(scale)
        for sum_ in group.sums:
            pooling[experts:, len(pooled_columns)] = [sum_.get(m, 0) / votes[m] for m in marks]
            pooled_columns.append(len(scales))
            scales.append(_MARK_SCALE)
    election["scales"][: len(scales)] = np.log(2) * np.array(scales)
    election["pooled_columns"][: len(pooled_columns)] = pooled_columns
    election["marks"][: len(marks)] = marks
    election["mark_votes"][: len(marks)] = list(votes.values())
    election["marked"], election["pools"] = len(marks), len(pooled_columns)
    election["width"] = len(scales)


@kernel
def nominate(election: Election, found: Followers, owners: Ints, facts: Ints) -> None:
    """Lists each ballot's voter and choice. `places` is all zero before and after."""
    voters, choices, amounts = election.voters, election.choices, election.amounts
    places, nominees, votes = election.places, election.nominees, election.votes
    cast = np.uint64(0)
    for expert in range(found.experts):
        share = np.float32(1 / (found.total[expert] + _HELD_BACK))
        for cell in range(KEPT):
            voters[cast], choices[cast] = expert, found.signatures[expert, cell]
            amounts[cast] = found.counts[expert, cell] * share
            cast += np.uint64(found.counts[expert, cell] > 0)
    for mark in range(election.marked):
        voters[cast] = found.experts + mark
        choices[cast] = id_ = facts[election.marks[mark]]
        amounts[cast] = election.mark_votes[mark]
        cast += np.uint64(id_ > 0)
    named = 1
    for ballot in range(cast):
        id_ = choices[ballot]
        slot = id_ & SLOT_MASK
        # Votes for a signature that has been dropped go to nominee 0, which is none.
        place = places[slot] * (owners[slot] == id_)
        if place == 0 and owners[slot] == id_:
            places[slot] = place = named
            nominees[place], votes[place] = id_, 0
            named += 1
        votes[place] += amounts[ballot]
        choices[ballot] = place
    for place in range(1, named):
        places[nominees[place] & SLOT_MASK] = 0
    election.cast, election.named = cast, named


@kernel
def describe_candidates(election: Election, mixer: Mixer) -> None:
    """A feature is a scaled log(1 + weighted votes), less its mean over the named candidates:
    a softmax sees only differences, and centred features are learned from sooner."""
    ids, votes, rows, means = election.ids, election.votes, election.rows, election.means
    features, pooled, width = mixer.features, election.pooled, (election.width + 7) & ~7
    size = 1
    for place in range(1, election.named):
        row = size
        while row > 1 and votes[ids[row - 1]] < votes[place]:
            ids[row] = ids[row - 1]
            row -= 1
        ids[row] = place
        size += size < CANDIDATES
    for place in range(election.named):
        rows[place] = 0
    for row in range(CANDIDATES):
        store(pooled, row, 0)
        for at in range(width):
            features[row, at] = 0
        if 0 < row < size:
            rows[ids[row]], ids[row] = row, election.nominees[ids[row]]

    # Ballots for any other signature land in row 0, which is overwritten.
    for ballot in range(election.cast):
        voter, amount = election.voters[ballot], election.amounts[ballot]
        row = rows[election.choices[ballot]]
        features[row, election.columns[voter]] = amount * election.gains[voter]
        store(pooled, row, multiply_add(amount, load(election.pooling, voter), load(pooled, row)))
    for at in range(width):
        means[at] = features[0, at] = 0
    features[0, 0], part = 1, np.float32(1 / (size - 1 + (size == 1)))
    for row in range(1, size):
        for lane in range(election.pools):
            features[row, election.pooled_columns[lane]] = pooled[row, lane]
        for at in range(width):
            # The logarithm to 0.001, from a float's own bits: the library's is not vectorised.
            bits = np.float32(features[row, at] + np.float32(1)).view(np.int32)
            rest = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2**-23)
            bend = rest * (np.float32(1) - rest) * (np.float32(0.4229) - np.float32(0.1595) * rest)
            log2 = np.float32(np.int32(bits - 0x3F800000)) * np.float32(2**-23) + bend
            features[row, at] = value = log2 * election.scales[at]
            means[at] += value * part
    for row in range(1, size):
        for at in range(width):
            features[row, at] -= means[at]
    mixer.size = size


def runners_up(election: Election) -> list[int]:
    """The signatures that have a vote and are no candidates, those with most first."""
    if (named := election["named"]) <= CANDIDATES:
        return []
    order = np.argsort(-election["votes"][1:named], kind="stable")
    ids: list[int] = election["nominees"][1:][order[CANDIDATES - 1 :]].tolist()
    return ids
