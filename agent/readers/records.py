"""One line or message at a time, each judged by itself, so that formats may be mixed."""

import json
import re

import msgspec

from forewarn.agent.alert import Alert
from forewarn.agent.readers.formats import (
    LineFormat,
    cef,
    eve,
    fast,
    firepower,
    fortigate,
    paloalto,
    snort3_json,
    snort_csv,
    syslog,
    wazuh,
    zeek,
)
from forewarn.agent.readers.formats.columns import (
    SIGNATURE_ROLES,
    TIME_ROLES,
    by_role,
    from_columns,
)
from forewarn.agent.readers.formats.json_values import Object, as_text
from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.skips import BadRecord, Skips
from forewarn.agent.readers.times import SNORT_TIME

NAMED_JSON = "JSON with named fields"
UNKNOWN = "unknown format"
MAX_TEXT_LINE = 1 << 17
"""For the formats other than JSON and CSV."""

_FORMATS: dict[str, LineFormat] = {
    module.__name__.rpartition(".")[2]: module.FORMAT
    for module in (fast, snort_csv, firepower, fortigate, paloalto, cef)
}
_OPENINGS = "|".join(f"(?P<{key}>{format.opening})" for key, format in _FORMATS.items())
# A relay adds a second header.
_START = re.compile(rf"{syslog.HEADER}{{0,2}}?(?:@cee: ?)?(?:(?P<json>\{{)|{_OPENINGS})", re.ASCII)
_SYSLOG = re.compile(syslog.MESSAGE, re.ASCII)
_GLUED_ON = re.compile(rf'\{{ ?"timestamp" ?:|{SNORT_TIME} +(?:\[\w+\] )?\[\*\*\]', re.ASCII)
_OBJECT = re.compile(r'\{\s*"')
_BETWEEN_OBJECTS = re.compile(r"[\s,]*+(?=\{|\]?$)")
_ENVELOPES = ("_source", "result", "hits", "results", "events", "alerts", "records", "data")
_RAW_LINES = ("_raw", "MESSAGE", "message", "log")
_MAX_ENVELOPES = 4
_MAX_HEADER = 4096
_MAX_REPAIRS = 16

_decode = msgspec.json.Decoder().decode
_decode_leniently = json.JSONDecoder(strict=False).raw_decode


def is_message(line: str) -> bool:
    return bool(_START.match(line, 0, _MAX_HEADER) or _SYSLOG.match(line))


class Records:
    def __init__(self, maker: AlertMaker, skips: Skips) -> None:
        self.maker, self.skips = maker, skips
        self.formats: set[str] = set()
        """Those in which a sound record was seen, alert or not."""
        self.other_messages = 0
        """Syslog messages of programs that are no IPS."""
        self._alerts: list[Alert] = []

    def take(self) -> list[Alert]:
        alerts, self._alerts = self._alerts, []
        return alerts

    def keep(self, format: str, alert: Alert | None) -> None:
        self.formats.add(format)
        if alert is not None:
            self._alerts.append(alert)

    def add_eve(self, block: bytes) -> bool:
        alerts = eve.read_eve(block, self.maker)
        if alerts is not None:
            self.formats.add(eve.NAME)
            self._alerts += alerts
        return alerts is not None

    def add_line(self, line: str, sent: str | None = None, depth: int = 0) -> None:
        """`sent` stands in for a syslog header's time where the line has none."""
        try:
            if line.startswith("{"):
                self.add_json(line, depth)
            elif start := _START.match(line, 0, _MAX_HEADER):
                self._add_message(line, start, sent, depth)
            elif (sent and depth) or _SYSLOG.match(line):
                self.other_messages += 1
            else:
                raise BadRecord(UNKNOWN)
        except BadRecord as error:
            self.skips.add(error, line)
            # A writer that died in mid-line leaves its next record glued on.
            if not (depth or sent or _SYSLOG.match(line)) and (whole := _GLUED_ON.search(line, 4)):
                self.add_line(line[whole.start() :], depth=1)

    def _add_message(self, line: str, start: re.Match[str], sent: str | None, depth: int) -> None:
        key = start.lastgroup or ""
        message = line[start.start(key) :]
        if key == "json":
            self.add_json(message, depth)
        elif len(message) > MAX_TEXT_LINE:
            raise BadRecord("too long", f"a text line may have {MAX_TEXT_LINE:,} characters")
        else:
            format = _FORMATS[key]
            self.keep(format.name, format.parse(message, start["sent"] or sent, self.maker))

    def add_json(self, text: str, depth: int = 0) -> None:
        if '"event_type"' in text[:256] and self.add_eve(text.encode(errors="replace")):
            return
        try:
            record = _decode(text)
        except (msgspec.DecodeError, RecursionError, ValueError):
            self._repair(text, depth)
        else:
            self._add_object(record, text, depth)

    def _repair(self, text: str, depth: int) -> None:
        """Finds the whole records in a line that holds several, or follows a broken one."""
        at, failures, lost = 0, 0, False
        while at < len(text) and failures < _MAX_REPAIRS:
            try:
                record, end = _decode_leniently(text, at)
            except (RecursionError, ValueError):
                record, end, failures = None, at + 1, failures + 1
            gap = _BETWEEN_OBJECTS.match(text, end)
            # An object that a comma follows, or that has no time, is a part of the broken record.
            if record is not None and (
                not lost or (gap and "," not in gap[0] and TIME_ROLES & by_role(record).keys())
            ):
                self._add_object(record, text[at:end], depth)
                if gap:
                    at, lost = gap.end() + text.startswith("]", gap.end()), False
                    continue
            if not lost:
                self.skips.add(BadRecord("broken JSON"), text[at : at + 1000])
            following = _OBJECT.search(text, end)
            at, lost = following.start() if following else len(text), True

    def _add_object(self, record: Object, text: str, depth: int) -> None:
        maker = self.maker
        try:
            if eve.is_eve_alert(record):
                self.keep(eve.NAME, eve.parse(record, maker))
            elif wazuh.is_wazuh(record):
                self.keep(wazuh.NAME, wazuh.parse(record, maker, self._unwrap))
            elif snort3_json.is_snort3(record):
                self.keep(snort3_json.NAME, snort3_json.parse(record, maker))
            elif zeek.is_notice(record):
                self.keep(zeek.NAME, zeek.parse(record, maker))
            elif isinstance(inner := record.get("_source", record.get("result")), dict):
                self._open_envelope([inner], text, depth)
            else:
                self._add_named(record, text, depth)
        except BadRecord as error:
            self.skips.add(error, text)

    def _add_named(self, record: Object, text: str, depth: int) -> None:
        fields = by_role(record)
        if SIGNATURE_ROLES.isdisjoint(fields) and "event_type" not in fields:
            for key in _ENVELOPES:
                if isinstance(inner := record.get(key), list | dict):
                    self._open_envelope(inner if isinstance(inner, list) else [inner], text, depth)
                    return
            for key in _RAW_LINES:
                if (line := as_text(record.get(key))) and depth < _MAX_ENVELOPES:
                    sent = as_text(record.get("__REALTIME_TIMESTAMP")) or fields.get("time")
                    self.add_line(line.strip(), sent, depth + 1)
                    return
        name = eve.NAME if "flow_id" in record else NAMED_JSON
        self.keep(name, from_columns(fields, self.maker))

    def _open_envelope(self, records: list[object], text: str, depth: int) -> None:
        if depth >= _MAX_ENVELOPES or not all(isinstance(record, dict) for record in records):
            raise BadRecord("no signature", "no field of it names one")
        for record in records:
            if isinstance(record, dict):
                self._add_object(record, text, depth + 1)

    def _unwrap(self, line: str, received: str | None) -> Alert | None:
        might_be = "->" in line or "[**]" in line or "SID: " in line
        start = _START.match(line, 0, _MAX_HEADER) if might_be else None
        key = start.lastgroup if start else None
        if start and key in ("fast", "firepower") and len(line) <= MAX_TEXT_LINE:
            return _FORMATS[key].parse(line[start.start(key) :].strip(), received, self.maker)
        return None
