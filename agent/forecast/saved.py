"""The predictor's state as a series of small parts."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from forewarn.agent.forecast.hosts import Host
from forewarn.agent.forecast.news import SavedTraffic
from forewarn.agent.forecast.running_score import Scoreboard
from forewarn.agent.forecast.shared import Trust
from forewarn.agent.forecast.signatures import Signature
from forewarn.agent.forecast.watch import WatchState
from forewarn.core.runtime.errors import ForewarnError

FORMAT = 3
"""Goes up with any change to the experts or the features, since the arrays are laid out by them."""
OLDEST_FORMAT = 2

_PART_BYTES = 1 << 18
_PART_ENTRIES = 100

Item = TypeVar("Item")


class _Format(msgspec.Struct):
    format: int


class Head(_Format):
    traffic: SavedTraffic
    trust: Trust
    scoreboard: Scoreboard
    watch: WatchState


class SignaturesPart(msgspec.Struct, tag=True):
    signatures: list[Signature]


class HostsPart(msgspec.Struct, tag=True):
    hosts: list[tuple[Host, bytes]]
    """Each with its row of the watchlist."""


class LongHistoriesPart(msgspec.Struct, tag=True):
    hosts: list[str]


class PausesPart(msgspec.Struct, tag=True):
    hosts: list[tuple[str, bytes]]


class LaterPart(msgspec.Struct, tag=True):
    bursting: list[str]
    examples: list[tuple[int, bytes]]


class NoveltyPart(msgspec.Struct, tag=True):
    saved: bytes


class ArrayPart(msgspec.Struct, tag=True):
    """A stretch of an array, of which only the words that are not zero are written out."""

    array: int
    start: int
    words: int
    present: bytes
    values: bytes

    def fill(self, arrays: Sequence[NDArray[Any]]) -> None:
        present = np.unpackbits(np.frombuffer(self.present, np.uint8), count=self.words).view(bool)
        stretch = _words(arrays[self.array])[self.start : self.start + self.words]
        stretch[~present & (stretch != 0)] = 0
        stretch[present] = np.frombuffer(self.values, np.uint32)


Part = (
    SignaturesPart
    | HostsPart
    | LongHistoriesPart
    | PausesPart
    | LaterPart
    | NoveltyPart
    | ArrayPart
)


def array_parts(arrays: Sequence[NDArray[Any]]) -> Iterator[ArrayPart]:
    for number, words in enumerate(map(_words, arrays)):
        for start in range(0, len(words), _PART_BYTES // 4):
            stretch = words[start : start + _PART_BYTES // 4]
            present = stretch != 0
            packed = np.packbits(present).tobytes()
            yield ArrayPart(
                number, start, len(stretch), packed, stretch.compress(present).tobytes()
            )


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    rest = iter(items)
    while batch := list(islice(rest, _PART_ENTRIES)):
        yield batch


def read_head(part: bytes) -> Head:
    found = msgspec.msgpack.decode(part, type=_Format).format
    if not OLDEST_FORMAT <= found <= FORMAT:
        cure = "upgrade Forewarn" if found > FORMAT else "delete predictor.snapshot to learn afresh"
        raise ForewarnError(
            f"the saved predictor has format {found}, and this Forewarn reads {FORMAT}; {cure}"
        )
    return msgspec.msgpack.decode(part, type=Head)


def _words(array: NDArray[Any]) -> NDArray[np.uint32]:
    return array.reshape(-1).view(np.uint32)
