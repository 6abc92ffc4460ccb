"""PAN-OS logs in their default CSV layout. Alerts are the THREAT lines that name a threat."""

import re

from forewarn.agent.alert import Alert
from forewarn.agent.readers.formats import LineFormat
from forewarn.agent.readers.formats.table import split_row
from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.skips import BadRecord, quoted

_GENERATED, _SRC, _DST, _SRC_PORT, _DST_PORT = 6, 7, 8, 24, 25
_THREAT, _SEVERITY, _HIGH_RESOLUTION_TIME = 32, 34, 109
_URL_FILTERING = "9999"
_PRECISE_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-]\d\d:\d\d)")


def parse(message: str, sent: str | None, maker: AlertMaker) -> Alert | None:
    if ",THREAT," not in message[:100]:
        return None
    cells = split_row(message, ",")
    if len(cells) <= _SEVERITY:
        raise BadRecord("cut short", f"it has {len(cells)} columns")
    name, _, number = cells[_THREAT].removesuffix(")").rpartition("(")
    if not number.isdecimal():
        raise BadRecord("bad signature", f"{quoted(cells[_THREAT])} has no threat id")
    if number == _URL_FILTERING:
        return None
    # The column has moved between releases. Earlier ones hold URLs and headers from the wire.
    nearby = cells[_HIGH_RESOLUTION_TIME - 3 : _HIGH_RESOLUTION_TIME + 4]
    time = next(filter(_PRECISE_TIME.fullmatch, nearby), None)
    return maker.make(
        maker.times.parse(time or cells[_GENERATED].replace("/", "-")),
        f"paloalto:{number}",
        name,
        cells[_SEVERITY],
        cells[_SRC],
        cells[_SRC_PORT],
        cells[_DST],
        cells[_DST_PORT],
    )


FORMAT = LineFormat(
    "Palo Alto", r"\w{0,20},\d{4}[/-]\d\d[/-]\d\d[ T][^,]{8,30},[^,]{0,40},[A-Z-]{3,20},", parse
)
