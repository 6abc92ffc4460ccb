"""Puts calls off, to make them in runs.

The interpreter goes through a short loop about twice as fast as through its share of a long one,
whose code and branches no longer fit the processor's caches.
"""

from collections.abc import Callable
from typing import Generic, TypeVarTuple

RUN = 64

Arguments = TypeVarTuple("Arguments")


class Deferred(Generic[*Arguments]):
    """Whoever reads or changes what the function does must `catch_up` first."""

    def __init__(self, function: Callable[[*Arguments], None]) -> None:
        self._function = function
        self._waiting: list[tuple[*Arguments]] = []

    def call(self, *arguments: *Arguments) -> None:
        self._waiting.append(arguments)
        if len(self._waiting) >= RUN:
            self.catch_up()

    def catch_up(self) -> None:
        """A call that fails is not made again, and the rest still wait."""
        if not self._waiting:
            return
        function, rest, self._waiting = self._function, iter(self._waiting), []
        try:
            for arguments in rest:
                function(*arguments)
        finally:
            self._waiting[:0] = rest
