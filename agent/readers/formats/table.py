"""CSV and its kin, under a header that names the columns."""

import csv
from itertools import zip_longest

from forewarn.agent.alert import Alert
from forewarn.agent.readers.formats.columns import ROLES, SIGNATURE_ROLES, TIME_ROLES, from_columns
from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.skips import BadRecord
from forewarn.core.errors import ForewarnError

SEPARATORS = ",;\t|"
MAX_HEADER = 65_536
MAX_ROW_LINES = 200
MAX_CELL = csv.field_size_limit()


def split_row(row: str, separator: str) -> list[str]:
    if '"' not in row:
        return row.split(separator)
    try:
        return next(csv.reader((row,), delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise BadRecord("broken CSV", str(error)) from None


class Table:
    def __init__(self, separator: str, names: list[str]) -> None:
        self.separator = separator
        self._width = len(names)
        ranked = [(role, index) for index, name in enumerate(names) if (role := ROLES[name])]
        # The best column comes last, and so overwrites the others of its role.
        self._columns = [(role, index) for (role, _), index in sorted(ranked, reverse=True)]
        self._needed = 1 + max((index for _, index in self._columns), default=0)
        self.roles = {role for role, _ in self._columns}
        self._repeated = next(
            (names[index] for _, index in ranked if names.index(names[index]) != index), None
        )

    @classmethod
    def under(cls, line: str, separators: str) -> "Table | None":
        """The table that `line` heads, if it names a time and a signature."""
        for separator in separators if len(line) <= MAX_HEADER else "":
            try:
                table = cls(separator, split_row(line, separator))
            except BadRecord:
                continue
            if table.roles & TIME_ROLES and table.roles & SIGNATURE_ROLES:
                if table._repeated:
                    raise ForewarnError(
                        f"two columns are named {table._repeated!r}; rename or remove one"
                    )
                return table
        return None

    def rows(self, lines: list[str], last: bool) -> tuple[list[str], list[str]]:
        """Whole rows, and the lines so far of one with a line break inside quotes.

        A quote that never closes costs its own line alone.
        """
        odd = [index for index, line in enumerate(lines) if line.count('"') % 2]
        rows: list[str] = []
        done = 0
        for start, closing in zip_longest(odd, odd[1:]):
            if start < done or not self._is_open(lines[start]):
                continue
            span = lines[start : min(closing or len(lines), start + MAX_ROW_LINES) + 1]
            if len(span) > MAX_ROW_LINES or sum(map(len, span)) > MAX_CELL:
                continue
            if closing is None and not last:
                return rows + lines[done:start], span
            if closing and self._is_whole(row := "\n".join(span)):
                rows += [*lines[done:start], row]
                done = closing + 1
        return rows + lines[done:], []

    def parse(self, row: str, maker: AlertMaker) -> Alert | None:
        cells = split_row(row, self.separator)
        if len(cells) != self._width:
            if not any(map(str.strip, cells)):
                return None
            if len(cells) < self._needed or any(map(str.strip, cells[self._width :])):
                raise BadRecord("wrong number of columns", f"{len(cells)}, not {self._width}")
        if '"' in row and self._is_open(row):
            raise BadRecord("broken CSV", "a quote is not closed")
        fields = {role: cell for role, index in self._columns if (cell := cells[index].strip())}
        return from_columns(fields, maker) if fields else None

    def _is_open(self, line: str) -> bool:
        if not line.count('"') % 2:
            return False
        # A quote in the middle of a cell is plain text.
        try:
            return split_row(line + "\n", self.separator)[-1].endswith("\n")
        except BadRecord:
            return False

    def _is_whole(self, row: str) -> bool:
        try:
            cells = next(csv.reader((row,), delimiter=self.separator, strict=True))
        except csv.Error:
            return False
        return len(cells) == self._width
