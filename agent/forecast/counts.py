"""What followed each context: fading counts in one hashed table of fixed size."""

from collections.abc import Sequence
from math import log
from typing import Annotated, Any, NamedTuple

import numpy as np

from forewarn.agent.forecast.keys import View, add_keys, key_program
from forewarn.agent.forecast.prefetch import prefetch
from forewarn.core.runtime.compiled import Ints, kernel, record_of, whole_lines

ROWS = 1 << 18
WAYS = 4
KEPT = 8
"""Signatures counted in one context."""
MOST_EXPERTS = 72

# A context's lease runs this many alerts longer each time that its count grows e-fold.
_LEASE_STEPS = 20_000
# Without a faster decay, old favourites would keep a full row for themselves.
_CROWDED_DECAY = np.float32(0.985)
_MIN_EXPONENT = -40 * log(2)
_SALTS = np.random.default_rng(0).integers(1, 2**63, 256)

TABLE = np.dtype(
    [
        ("key", "i8", ROWS),
        ("lease", "i8", ROWS),
        ("seen", "f8", ROWS),
        ("signatures", "i4", (ROWS, KEPT)),
        ("counts", "f4", (ROWS, KEPT)),
    ]
)
"""A new context takes the row whose lease ends first, so nothing is ever pruned or resized."""

FOLLOWERS = whole_lines(
    [
        ("signatures", "i4", (MOST_EXPERTS, KEPT)),
        ("counts", "f4", (MOST_EXPERTS, KEPT)),
        *((name, "f4", MOST_EXPERTS) for name in ("total", "decay")),
        *((name, "i8", MOST_EXPERTS) for name in ("key", "row", "place", "salt", "occasion")),
        ("fading", "f8", MOST_EXPERTS),
        ("program", "i8", 256),
        ("experts", "i8"),
    ]
)
"""Each expert's constants, and what has followed its present context, if the table has that."""

Table = Annotated[Any, record_of(TABLE)]
Followers = Annotated[Any, record_of(FOLLOWERS)]


class Memory(NamedTuple):
    kept_per_visit: float = 0.995
    half_life_seconds: float = 30 * 86_400.0


class Occasion:
    """Bits for the kinds of alert that an expert may count. A visit lasts from pause to pause."""

    ANY = 1
    ENDS_PAUSE = 2
    ENDS_LULL = 4
    OPENS_VISIT = 8
    NEW_IN_VISIT = 16


class Expert(NamedTuple):
    number: int
    """Tells its counts from the others' in a saved table, so it is never given to another."""
    view: View
    memory: Memory
    occasion: int


def seat_experts(followers: Followers, experts: Sequence[Expert]) -> None:
    followers["experts"] = len(experts)
    program, places = key_program([one.view for one in experts])
    constants: dict[str, Any] = {
        "program": program,
        "place": places,
        "salt": _SALTS[[one.number for one in experts]],
        "fading": [-log(2) / one.memory.half_life_seconds for one in experts],
        "decay": [one.memory.kept_per_visit for one in experts],
        "occasion": [one.occasion for one in experts],
    }
    for name, values in constants.items():
        followers[name][: len(values)] = values


@kernel
def look_up(table: Table, found: Followers, facts: Ints, time: float) -> None:
    add_keys(found.program, facts)
    keys, leases = table.key, table.lease
    # Most of the time goes to waiting for memory, so each loop fetches what the next will read.
    for expert in range(found.experts):
        found.key[expert] = key = facts[found.place[expert]] ^ found.salt[expert]
        found.row[expert] = first = (key & (ROWS // WAYS - 1)) * WAYS
        prefetch(keys, first)
        prefetch(leases, first)
        prefetch(table.seen, first)
    for expert in range(found.experts):
        row = first = found.row[expert]
        for other in range(first + 1, first + WAYS):
            row = other if leases[other] < leases[row] else row
        for other in range(first, first + WAYS):
            row = other if keys[other] == found.key[expert] else row
        found.row[expert] = row
        prefetch(table.signatures, row)
        prefetch(table.counts, row)
    for expert in range(found.experts):
        row, sum_ = found.row[expert], np.float32(0)
        exponent = abs(table.seen[row] - time) * found.fading[expert]
        kept = np.exp(np.float32(exponent if exponent > _MIN_EXPONENT else _MIN_EXPONENT))
        kept *= keys[row] == found.key[expert]
        for cell in range(KEPT):
            found.signatures[expert, cell] = table.signatures[row, cell]
            found.counts[expert, cell] = faded = table.counts[row, cell] * kept
            sum_ += faded
        found.total[expert] = sum_


@kernel
def count(
    table: Table, found: Followers, occasions: int, signature: int, time: float, step: int
) -> None:
    """For the contexts that were last looked up."""
    for expert in range(found.experts):
        row, chosen, least = found.row[expert], 0, np.float32(1e30)
        if not found.occasion[expert] & occasions:
            continue
        for cell in range(KEPT):
            is_own = found.signatures[expert, cell] == signature
            amount = np.float32(-1) if is_own else found.counts[expert, cell]
            if amount < least:
                chosen, least = cell, amount
        decay = found.decay[expert] * (_CROWDED_DECAY if least > 0 else np.float32(1))
        for cell in range(KEPT):
            faded = found.counts[expert, cell] * decay
            table.signatures[row, cell] = found.signatures[expert, cell]
            # What has all but faded would turn into subnormal numbers, which are slow.
            table.counts[row, cell] = faded if faded > np.float32(6e-8) else np.float32(0)
        table.signatures[row, chosen] = signature
        table.counts[row, chosen] = 1 + table.counts[row, chosen] * (least < 0)
        table.key[row], table.seen[row] = found.key[expert], time
        table.lease[row] = step + int(log(np.float32(1 + found.total[expert])) * _LEASE_STEPS)
