"""Records with named columns, as SIEMs export them in CSV or JSON."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta

from forewarn.agent.alert import Alert
from forewarn.agent.readers.addresses import ABSENT, split_port
from forewarn.agent.readers.formats.json_values import Object, as_text
from forewarn.agent.readers.maker import AlertMaker, rule_id
from forewarn.agent.readers.memo import Memo
from forewarn.agent.readers.skips import BadRecord, quoted

# Each role's names, best first, without case, spaces or punctuation.
_NAMES = {
    "time": "eventtime timestamp time ts datetime alerttime "
    "timegenerated generatetime generatedtime starttime eventcreated createdat logtime "
    "receivetime seconds epoch",
    "date": "date eventdate day",
    "src": "src srcip sourceip srcaddr srcaddress sourceaddress sourceaddr srcipaddr "
    "sourceipaddress ipsrc idorigh srcap attacker attackerip",
    "source": "source",
    "dst": "dst dest dstip destip destinationip dstaddr destaddr dstaddress destaddress "
    "destinationaddress dstipaddr destinationipaddress ipdst idresph dstap destination",
    "src_port": "srcport sourceport sport spt idorigp",
    "dst_port": "dstport destport destinationport dport dpt idrespp",
    "target": "alerttargetip targetip target victim victimip",
    "host": "host hostip ip",
    "id": "alertsignatureid signatureid sid sigid alertsid ruleid",
    "gid": "alertgid gid siggenerator generatorid",
    "threat_id": "threatid threatidname threatcontentname",
    "attack_id": "attackid",
    "signature": "signature alertsignature sig rule alert",
    "note": "note",
    "name": "name signaturename signame rulename ruledescription alertname threatname attack "
    "msg message description eventname",
    "severity": "alertseverity severity priority eventseverity",
    "level": "rulelevel",
    "event_type": "eventtype",
}
_ROLES = {
    name: (role, rank) for role, names in _NAMES.items() for rank, name in enumerate(names.split())
}
_WRAPPERS = re.compile(r"^(?:_source\.|result\.|fields\.|suricata\.eve\.|data\.)+|\.keyword$")
_PRODUCTS = {"threat_id": "paloalto", "attack_id": "fortigate", "note": "zeek"}
_RULE_ID = re.compile(r"\d+:\d+(?::\d+)?")
_SPREADSHEET_DAYS = re.compile(r"[3-6]\d{4}(?:[.,]\d+)?", re.ASCII)
_WITHOUT_ZONE = re.compile(r"[ T]\d\d?:[\d:.,]{2,20}(?:\s?[AP]M)?$", re.IGNORECASE)
_CLOCK_ONLY = re.compile(r"\d\d?:\d\d")

MAX_DEPTH = 4
SIGNATURE_ROLES = frozenset({"id", "signature", *_PRODUCTS})
TIME_ROLES = frozenset({"time", "utc_time", "date"})


def _role(column: str) -> tuple[str, int] | None:
    column = column.strip().lower()
    bare = _WRAPPERS.sub("", column)
    name = re.sub(r"\([^()]*\)$|utc|[\W_]", "", bare)
    if name not in _ROLES:
        return None
    role, rank = _ROLES[name]
    if role == "time" and "utc" in bare:
        role = "utc_time"
    # Wazuh nests the event's own fields under `data`, and they win over Wazuh's.
    return role, rank - 100 * ("data." in column)


ROLES = Memo(_role)
"""A column's role and rank; among columns of one role the lowest rank wins."""


def by_role(record: Object) -> dict[str, str]:
    """A JSON object's values by role. Nested keys count as dotted column names."""
    found: list[tuple[int, str, str]] = []
    objects = [("", record)]
    for prefix, members in objects:
        for key, value in members.items():
            if type(value) is dict:
                if prefix.count(".") < MAX_DEPTH and len(key) < 50:
                    objects.append((f"{prefix}{key}.", value))
            elif (role := ROLES[prefix + key]) and (text := (as_text(value) or "").strip()):
                found.append((role[1], role[0], text))
    return {role: text for _, role, text in sorted(found, reverse=True)}


def from_columns(fields: Mapping[str, str], maker: AlertMaker) -> Alert | None:
    """`fields` holds text by role, and no empty values."""
    get = fields.get
    kind = get("event_type", "alert").lower()
    # Suricata repeats a blocked packet's alert inside a `drop` event.
    if kind == "drop" or (kind != "alert" and SIGNATURE_ROLES.isdisjoint(fields)):
        return None
    signature, name = _signature_and_name(fields)
    # Splunk's `source` is the log's file name.
    src, src_port = split_port(get("src") or maker.address_or_none(get("source")) or "")
    dst, dst_port = split_port(get("dst", ""))
    alert = maker.make(
        _time(fields, maker),
        signature,
        name,
        get("severity") or wazuh_severity(get("level")),
        src,
        get("src_port", src_port),
        dst,
        get("dst_port", dst_port),
        target=get("target"),
        host_names=True,
    )
    # Splunk and Elastic call the sensor `host`, so it must be one of the alert's own addresses.
    if (host := get("host")) and host != alert.host:
        if alert.host is None:
            alert.host = maker.hosts[host][0]
        elif host.lower() in (alert.src, alert.dst):
            alert.host = host.lower()
    return alert


def wazuh_severity(level: str | None) -> int | None:
    if level is None or not level.isdecimal() or len(level) > 2:
        return None
    return 4 - sum(int(level) >= step for step in (4, 7, 12))


def _signature_and_name(fields: Mapping[str, str]) -> tuple[str, str | None]:
    signature, name = fields.get("signature", ""), fields.get("name")
    if _RULE_ID.fullmatch(signature):
        return signature, name
    if (number := fields.get("id", "").removesuffix(".0")).lower() not in ABSENT:
        if "level" in fields and "gid" not in fields:
            number = f"wazuh:{number}"
        elif ":" not in number and fields.get("gid", "").lower() not in ABSENT:
            number = rule_id(fields["gid"], number)
        return number, signature or name
    for role, product in _PRODUCTS.items():
        # A firewall's `rule` column names a policy, and a `note` may be anyone's remark.
        if role in fields and (role != "note" or ("::" in fields[role] and not signature)):
            threat, _, number = fields[role].removesuffix(")").rpartition("(")
            return f"{product}:{number}", threat or name
    return signature, name


def _from_spreadsheet(days: str) -> datetime:
    seconds = round(float(days.replace(",", ".")) * 86400, 3)
    return datetime(1899, 12, 30) + timedelta(seconds=seconds)


def _time(fields: Mapping[str, str], maker: AlertMaker) -> float:
    text, day = fields.get("utc_time") or fields.get("time"), fields.get("date")
    if text is None:
        text = day
    elif day and _CLOCK_ONLY.match(text):
        if _SPREADSHEET_DAYS.fullmatch(day):
            day = str(_from_spreadsheet(day).date())
        text = f"{day} {text}"
    if "utc_time" in fields and text and _WITHOUT_ZONE.search(text):
        text += " UTC"
    if text and text[:1].isdecimal() and text[4:5] != "-":
        if _SPREADSHEET_DAYS.fullmatch(text):
            return maker.times.parse(str(_from_spreadsheet(text)))
        if re.fullmatch(r"\d{1,7}(?:[.,]\d+)?", text):
            raise BadRecord("bad time", f"{quoted(text)} is too small for seconds since 1970")
    return maker.times.parse(text)
