"""Whole numbers as a spreadsheet may have saved them."""

import re

_WHOLE = re.compile(r"\+?(\d{1,3}(?:([,.'\s])\d{3})(?:\2\d{3}){0,2}|\d{1,10})(?:[.,]0{1,2})?")
_SCIENTIFIC = re.compile(r"(\d)(?:[.,](\d{1,20}))?[eE]\+?0?(\d)")


def whole_number(text: str) -> int | None:
    """None also for 2.01094E+06, which has lost its last digit."""
    text = text.strip()
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1].replace(whole[2] or " ", ""))
    if scientific := _SCIENTIFIC.fullmatch(text):
        first, rest, power = scientific[1], scientific[2] or "", int(scientific[3])
        if len(rest) >= power and not rest[power:].strip("0"):
            return int(first + rest[:power])
    return None


def is_scientific(text: str) -> bool:
    return bool(_SCIENTIFIC.fullmatch(text))
