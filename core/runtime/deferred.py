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
        self.on_fault: Callable[[], None] | None = None
        """If set, it is called while a call's exception is handled, and the run goes on."""
        self._function = function
        self._waiting: list[tuple[*Arguments]] = []

    def call(self, *arguments: *Arguments) -> None:
        self._waiting.append(arguments)
        if len(self._waiting) >= RUN:
            self.catch_up()

    def catch_up(self) -> None:
        if not self._waiting:
            return
        function, waiting, self._waiting = self._function, self._waiting, []
        for arguments in waiting:
            try:
                function(*arguments)
            except Exception:
                if self.on_fault is None:
                    raise
                self.on_fault()
