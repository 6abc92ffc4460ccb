"""CSV and its kin, under a header that names the columns."""

import csv
from collections.abc import Iterator

from forewarn.agent.alert import Alert
from forewarn.agent.readers.columns import ROLES, SIGNATURE_ROLES, TIME_ROLES, from_columns
from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.skips import BadRecord
from forewarn.core.errors import ForewarnError

SEPARATORS = ",;\t|"
MAX_HEADER = 65_536
MAX_ROW_LINES = 200


def split_row(row: str, separator: str) -> list[str]:
    if '"' not in row:
        return row.split(separator)
    try:
        return next(csv.reader((row,), delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise BadRecord("broken CSV", str(error)) from None


class Table:
    def __init__(self, header: str, separator: str, names: list[str]) -> None:
        self.header = header
        self._separator = separator
        self._width = len(names)
        ranked = [(role, index) for index, name in enumerate(names) if (role := ROLES[name])]
        # The best column comes last, and so overwrites the others of its role.
        self._columns = [(role, index) for (role, _), index in sorted(ranked, reverse=True)]
        self._needed = 1 + max((index for _, index in self._columns), default=0)
        self.roles = {role for role, _ in self._columns}
        self._repeated = next(
            (names[index] for _, index in ranked if names.index(names[index]) != index), None
        )
        self.open_row: list[str] = []
        """The lines so far of a row with a line break inside quotes."""

    @classmethod
    def under(cls, line: str) -> "Table | None":
        """The table that `line` heads, if it names a time and a signature."""
        for separator in SEPARATORS if len(line) <= MAX_HEADER else "":
            try:
                table = cls(line, separator, split_row(line, separator))
            except BadRecord:
                continue
            if table.roles & TIME_ROLES and table.roles & SIGNATURE_ROLES:
                if table._repeated:
                    raise ForewarnError(
                        f"two columns are named {table._repeated!r}; rename or remove one"
                    )
                return table
        return None

    def rows(self, lines: list[str], last: bool) -> Iterator[str]:
        """Joins the lines of each row. A quote that never closes costs its own line alone."""
        lines, self.open_row = self.open_row + lines, []
        start = 0
        while start < len(lines):
            end = start + 1
            if self._is_open(lines[start]):
                ahead = range(end, min(len(lines), start + MAX_ROW_LINES))
                closing = next((index for index in ahead if lines[index].count('"') % 2), None)
                if closing is None and not last and len(lines) - start < MAX_ROW_LINES:
                    self.open_row = lines[start:]
                    return
                if closing and self._is_whole("\n".join(lines[start : closing + 1])):
                    end = closing + 1
            yield "\n".join(lines[start:end])
            start = end

    def parse(self, row: str, maker: AlertMaker) -> Alert | None:
        cells = split_row(row, self._separator)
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
            return split_row(line + "\n", self._separator)[-1].endswith("\n")
        except BadRecord:
            return False

    def _is_whole(self, row: str) -> bool:
        try:
            cells = next(csv.reader((row,), delimiter=self._separator, strict=True))
        except csv.Error:
            return False
        return len(cells) == self._width
