"""Wazuh's and OSSEC's alerts.json. A Snort, Suricata or Firepower alert inside keeps its own id."""

import re
from collections.abc import Callable
from contextlib import suppress

from forewarn.agent.alert import Alert
from forewarn.agent.readers.addresses import split_port
from forewarn.agent.readers.formats import eve, snort3_json
from forewarn.agent.readers.formats.columns import wazuh_severity
from forewarn.agent.readers.formats.json_values import Object, as_object, as_text
from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.skips import BadRecord

NAME = "Wazuh"

_RULE = re.compile(r"\d+:\d+:\d+")


def is_wazuh(record: Object) -> bool:
    rule = record.get("rule")
    return (isinstance(rule, dict) and "level" in rule) or (
        "manager" in record and "decoder" in record
    )


def parse(
    record: Object, maker: AlertMaker, unwrap: Callable[[str, str | None], Alert | None]
) -> Alert | None:
    """`unwrap` reads a line of an IPS that uses gid:sid, given the time when Wazuh got it."""
    rule, data = as_object(record.get("rule")), as_object(record.get("data")) or record
    received = as_text(
        record.get("TimeStamp") or record.get("timestamp") or record.get("@timestamp")
    )
    with suppress(BadRecord):
        if eve.is_eve_alert(data):
            return eve.parse(data, maker)
        if snort3_json.is_snort3(data):
            return snort3_json.parse(data, maker)
        if alert := unwrap(as_text(record.get("full_log")) or "", received):
            return alert
    if not rule:
        return None
    get = data.get
    signature = as_text(get("id")) or ""
    if not _RULE.fullmatch(signature):
        signature = f"wazuh:{as_text(rule.get('id') or rule.get('sidid')) or ''}"
    windows = as_object(as_object(get("win")).get("eventdata")).get
    src = as_text(get("srcip") or get("src_ip") or windows("ipAddress") or windows("sourceIp"))
    dst = as_text(get("dstip") or get("dest_ip") or windows("destinationIp"))
    return maker.make(
        maker.times.parse(received),
        signature,
        as_text(rule.get("description") or rule.get("comment")),
        wazuh_severity(as_text(rule.get("level"))),
        maker.address_or_none(src),
        as_text(get("srcport") or get("src_port")) or split_port(src or "")[1],
        maker.address_or_none(dst),
        as_text(get("dstport") or get("dest_port")) or split_port(dst or "")[1],
    )
