"""The calendar days that a written date can mean."""

import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from forewarn.agent.readers.settings import DateOrder

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_PARTS = re.compile(r"(\d+)(?:st|nd|rd|th)?|([^\W\d]+)")


class Yearless(NamedTuple):
    month: int
    day: int

    def in_year(self, year: int) -> date | None:
        return _date(year, self.month, self.day)

    def latest_by(self, limit: date) -> date:
        years = range(limit.year, limit.year - 9, -1)
        return next(day for year in years if (day := self.in_year(year)) and day <= limit)

    def nearest_to(self, other: date) -> date:
        reach = 4 if self == (2, 29) else 1
        days = map(self.in_year, range(other.year - reach, other.year + reach + 1))
        return min((day for day in days if day), key=lambda day: abs(day - other), default=other)


@lru_cache(maxsize=1024)
def read_date(text: str) -> date | Yearless | dict[DateOrder, date] | None:
    """A dictionary holds the valid readings of a date whose order is open, such as 01/02/25."""
    numbers, words = [], []
    for number, word in _PARTS.findall(_WEEKDAY.sub("", text.lower())):
        if number:
            numbers.append(number)
        elif word not in ("at", "of"):
            words.append(word)
    if words:
        return _with_month_name(words, numbers)
    if len(numbers) == 1 and len(numbers[0]) == 8:
        numbers = [numbers[0][:4], numbers[0][4:6], numbers[0][6:]]
    if len(numbers) != 3:
        return None
    first, second, third = numbers
    if len(first) == 4:
        return _date(int(first), int(second), int(third))
    readings: dict[DateOrder, date | None] = {
        "dmy": _date(_year(third), int(second), int(first)),
        "mdy": _date(_year(third), int(first), int(second)),
        "ymd": _date(_year(first), int(second), int(third)),
    }
    return {order: day for order, day in readings.items() if day}


def yearless(month: int, day: int) -> Yearless | None:
    return Yearless(month, day) if _date(2000, month, day) else None


def _with_month_name(words: list[str], numbers: list[str]) -> date | Yearless | None:
    months = [number for number, name in enumerate(_MONTHS, 1) if name.startswith(words[0])]
    if len(words) != 1 or len(words[0]) < 3 or not months:
        return None
    if len(numbers) == 1:
        return yearless(months[0], int(numbers[0]))
    if len(numbers) != 2:
        return None
    day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
    return _date(_year(year), months[0], int(day))


def _year(text: str) -> int:
    year = int(text)
    return year if len(text) != 2 else year + (1900 if year >= 70 else 2000)


def _date(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day) if 1900 <= year < 2300 else None
    except (OverflowError, ValueError):
        return None
