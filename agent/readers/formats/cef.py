"""ArcSight's Common Event Format."""

import re

from forewarn.agent.alert import Alert
from forewarn.agent.readers.formats import LineFormat
from forewarn.agent.readers.maker import AlertMaker, rule_id
from forewarn.agent.readers.skips import BadRecord

_CELL = r"((?>(?:[^|\\]++|\\.)*))\|"
_HEADER = re.compile(r"CEF: ?\d+\|" + _CELL * 6 + "?")
_KEY = re.compile(r" ([\w.\[\]-]{1,64}+)=")
_ESCAPE = re.compile(r"\\([\\|=])")
_TIMES = ("UNIFIutcTime", "FTNTFGTeventtime", "rt", "start", "end")
_GID_AND_SID = re.compile(r"\[?\d+:\d+(?::\d+)?\]?")
_SNORT_FAMILY = re.compile(r"snort|suricata|firepower|sourcefire", re.IGNORECASE)


def parse(message: str, sent: str | None, maker: AlertMaker) -> Alert | None:
    header = _HEADER.match(message)
    if header is None:
        raise BadRecord("cut short", "its CEF header has fewer than seven fields")
    cells = header.groups()
    if "\\" in header[0]:
        cells = tuple(_ESCAPE.sub(r"\1", cell) for cell in cells)
    vendor, product, _, event, name, severity = cells
    parts = _KEY.split(" " + message[header.end() :])
    # The first of a repeated key wins: a later one may be unescaped text from the wire.
    get = dict(zip(parts[-2:0:-2], parts[:1:-2], strict=True)).get
    if sid := get("UNIFIipsSignatureId"):
        signature, name = rule_id(None, sid), get("UNIFIipsSignature", name)
    elif attack := get("FTNTFGTattackid"):
        # FortiGate's own CEF id is the same for every IPS signature.
        signature, name = f"fortigate:{attack}", get("FTNTFGTattack", name)
    elif _GID_AND_SID.fullmatch(event) and _SNORT_FAMILY.search(vendor + product):
        signature = event
    else:
        signature = f"cef:{vendor}:{event}"
    return maker.make(
        _time(next(filter(None, map(get, _TIMES)), None), sent, maker),
        signature,
        name,
        _severity(severity),
        maker.address_or_none(_first_word(get("src") or get("c6a2"))),
        get("spt"),
        maker.address_or_none(_first_word(get("dst") or get("c6a3"))),
        get("dpt"),
    )


def _first_word(value: str | None) -> str | None:
    return value and value.strip().partition(" ")[0]


def _time(own: str | None, sent: str | None, maker: AlertMaker) -> float:
    try:
        return maker.times.parse(own or sent)
    except BadRecord:
        if sent is None:
            raise
        return maker.times.parse(sent)


def _severity(text: str) -> str | int:
    """CEF counts up from 0 to 10, or uses words."""
    if text.isdecimal() and len(text) <= 2:
        return 4 - (int(text) >= 1) - (int(text) >= 4) - (int(text) >= 7)
    return text


FORMAT = LineFormat("CEF", r"CEF: ?\d+\|", parse)
