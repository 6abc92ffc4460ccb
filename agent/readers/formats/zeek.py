"""Zeek's notice.log, as TSV or JSON."""

from forewarn.agent.alert import Alert
from forewarn.agent.readers.formats.json_values import Object, as_object, as_text
from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.skips import BadRecord

NAME = "Zeek notices"

_UNSET = ("-", "(empty)", "")


def is_notice(record: Object) -> bool:
    return "note" in record and "ts" in record and "signature" not in record


def parse(record: Object, maker: AlertMaker) -> Alert:
    """The name is the notice's type: `msg` tells of one event, and names other hosts."""
    note = as_text(record.get("note")) or ""
    return maker.make(
        maker.times.parse(as_text(record.get("ts"))),
        f"zeek:{note}",
        note,
        None,
        as_text(record.get("src")) or _connection(record, "orig_h"),
        _connection(record, "orig_p"),
        as_text(record.get("dst")) or _connection(record, "resp_h"),
        _connection(record, "resp_p") or as_text(record.get("p")),
    )


def _connection(record: Object, key: str) -> str | None:
    return as_text(
        record.get(f"id.{key}") or record.get(f"id_{key}") or as_object(record.get("id")).get(key)
    )


class ZeekTable:
    """The rows under a `#fields` line."""

    def __init__(self, header: str) -> None:
        self.separator = header[len("#fields") :][:1] or "\t"
        self._names = header.split(self.separator)[1:]

    def parse(self, row: str, maker: AlertMaker) -> Alert:
        if "note" not in self._names:
            raise BadRecord("not a notice", "of Zeek's logs only notice.log holds alerts")
        cells = row.split(self.separator)
        if len(cells) != len(self._names):
            raise BadRecord("wrong number of columns", f"{len(cells)}, not {len(self._names)}")
        pairs = zip(self._names, cells, strict=True)
        return parse({name: cell for name, cell in pairs if cell not in _UNSET}, maker)
