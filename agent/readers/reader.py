"""Lines of EVE, or of a table with named columns."""

from forewarn.agent.alert import Alert
from forewarn.agent.readers.eve import read_eve
from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.skips import BadRecord, Skips
from forewarn.agent.readers.table import Table


class Reader:
    def __init__(self, maker: AlertMaker, skips: Skips) -> None:
        self._maker, self._skips = maker, skips
        self._table: Table | None = None

    def parse(self, lines: list[bytes]) -> list[Alert]:
        alerts = []
        for line in lines:
            text = line.decode(errors="replace").strip()
            try:
                if (found := read_eve(line, self._maker)) is not None:
                    alerts += found
                elif self._table is None:
                    self._table = Table.under(text)
                    if self._table is None:
                        raise BadRecord("unknown format")
                elif alert := self._table.parse(text, self._maker):
                    alerts.append(alert)
            except BadRecord as error:
                self._skips.add(error, text)
        return alerts
