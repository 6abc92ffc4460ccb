"""The stored form of a source's position."""

from typing import TypeVar

import msgspec

from forewarn.core.errors import ForewarnError

FORMAT = 1
Position = TypeVar("Position")


def encode_position(position: object) -> bytes:
    return bytes([FORMAT]) + msgspec.msgpack.encode(position)


def decode_position(stored: bytes, kind: type[Position]) -> Position:
    try:
        if stored[0] == FORMAT:
            return msgspec.msgpack.decode(stored[1:], type=kind)
    except msgspec.DecodeError:
        pass
    raise ForewarnError(
        "a stored read position is damaged or from a newer Forewarn; "
        "upgrade Forewarn, or give another --state"
    )
