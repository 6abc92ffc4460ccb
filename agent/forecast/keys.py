"""Turns views of the facts into the keys under which they are counted."""

from collections.abc import Sequence

import numpy as np

from forewarn.agent.forecast.facts import FACTS
from forewarn.core.runtime.compiled import Ints, kernel

View = int | tuple["View", ...]
"""The place of one fact, or several views together."""

_PRIME_1 = np.uint64(11400714785074694791)
_PRIME_2 = np.uint64(14029467366897019727)
_PRIME_5 = np.uint64(2870177450012600261)
_ENDING = _PRIME_5 ^ np.uint64(3527539)
_LEFT, _RIGHT = np.uint64(31), np.uint64(33)


@kernel
def hash_of(numbers: Ints, start: int, length: int) -> int:
    """The variant of xxHash that CPython has for tuples. Saved counts are found by it."""
    state = _PRIME_5
    for at in range(start, start + length):
        state += np.uint64(numbers[at]) * _PRIME_2
        state = (state << _LEFT | state >> _RIGHT) * _PRIME_1
    return np.int64(state + (np.uint64(length) ^ _ENDING))  # type: ignore[return-value]


@kernel
def add_keys(program: Ints, facts: Ints) -> None:
    """Writes the hash of each tuple of the program after the facts, and the tuples before it."""
    at, place = 0, FACTS
    while program[at]:
        length = program[at]
        for member in range(length):
            facts[place + member] = facts[program[at + 1 + member]]
        facts[place] = hash_of(facts, place, length)
        at, place = at + 1 + length, place + 1


def key_program(views: Sequence[View]) -> tuple[Ints, Ints]:
    """For `add_keys`: each tuple's length and members' places, then 0. And the views' places."""
    program: list[int] = []
    places: dict[View, int] = {}

    def place_of(view: View) -> int:
        if isinstance(view, int):
            return view
        if view not in places:
            members = list(map(place_of, view))
            places[view] = FACTS + len(places)
            program.extend([len(members), *members])
        return places[view]

    found = np.array(list(map(place_of, views)))
    return np.array([*program, 0], np.int64), found
