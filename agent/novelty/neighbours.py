"""Rules written together get consecutive ids, and tend to fire together."""

import re

REACH = 4
_NUMBERED = re.compile(r"(.{1,32}:)([0-9]{1,10})")
_OFFSETS = [offset for distance in range(1, REACH + 1) for offset in (distance, -distance)]
_TOTAL = sum(1 / abs(offset) for offset in _OFFSETS)


def split_id(signature: str) -> tuple[str, int] | None:
    """`1:2010937` gives ("1:", 2010937); an id that ends in no number gives None."""
    match = _NUMBERED.fullmatch(signature)
    return (match[1], int(match[2])) if match else None


def neighbours(signature: str) -> dict[str, float]:
    """The ids around a signature, weighted by nearness. The weights sum to 1."""
    if (parts := split_id(signature)) is None:
        return {}
    prefix, number = parts
    return {f"{prefix}{number + offset}": 1 / (abs(offset) * _TOTAL) for offset in _OFFSETS}
