"""A member that follows the protocol, made cheap for experiments that train many times."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from forewarn.core.model.devices import best_device
from forewarn.core.model.examples import MAX_POSITIONS, Examples, HostDay, examples_of
from forewarn.core.model.shared_model import SharedModel
from forewarn.core.privacy.mechanism import Assignment, noised_update

# An agent draws the positions of a long host-day anew each time; this picks among so many draws.
_DRAWS = 16


class Honest:
    """One day of one member. It runs the mechanism, and keeps its features between updates."""

    def __init__(
        self, host_days: Sequence[HostDay], *, gradient: bool = True, sketch: bool = True
    ) -> None:
        """A part that is switched off holds noise alone."""
        # The mechanism sketches no host-day without signatures, and trains on none without times.
        self._shown = [
            HostDay(day.signatures if sketch else (), day.times if gradient else (), day.sources)
            for day in host_days
        ]
        self._whole = {id(day): (n, host_days[n]) for n, day in enumerate(self._shown)}
        self._kept: dict[tuple[int, int], Examples] = {}
        self._kept_for: tuple[int, bool, bytes | None] | None = None

    def __call__(
        self, assignment: Assignment, random: np.random.Generator, noise: float = 1
    ) -> NDArray[np.float64]:
        def normal(size: int) -> NDArray[np.float64]:
            return random.normal(0, noise, size) if noise else np.zeros(size)

        def examples(day: HostDay, model: SharedModel, _: np.random.Generator) -> Examples:
            number, day = self._whole[id(day)]
            draw = int(random.integers(_DRAWS)) if len(day.times) - 1 > MAX_POSITIONS else 0
            if (key := (number, draw)) not in self._kept:
                self._kept[key] = examples_of(day, model, np.random.default_rng(key))
            return self._kept[key]

        spec = assignment.policy.model
        wanted = (spec.window, spec.pattern, assignment.version.salt if spec.embedding else None)
        if wanted != self._kept_for:
            self._kept, self._kept_for = {}, wanted
        return noised_update(assignment, self._shown.copy, best_device(), normal, examples)


def joint_update(
    members: Sequence[Honest], assignment: Assignment, random: np.random.Generator, noise: float
) -> NDArray[np.float64]:
    """The sum of their updates, with one draw of noise. That of n members has `noise` √n."""
    first, *others = members
    return sum((one(assignment, random, 0) for one in others), first(assignment, random, noise))
