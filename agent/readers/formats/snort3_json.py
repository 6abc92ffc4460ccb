"""Snort 3's `alert_json`, with whichever fields the user chose."""

import re

from forewarn.agent.alert import Alert
from forewarn.agent.readers.formats.json_values import Object, as_text
from forewarn.agent.readers.maker import AlertMaker, rule_id
from forewarn.agent.readers.times import SNORT_TIME

NAME = "Snort 3 JSON"

_TIME = re.compile(SNORT_TIME, re.ASCII)
_OWN_KEYS = frozenset({"src_ap", "dst_ap", "pkt_num", "pkt_gen", "seconds"})


def is_snort3(record: Object) -> bool:
    if not (isinstance(record.get("rule"), str) or "sid" in record):
        return False
    return not _OWN_KEYS.isdisjoint(record) or (
        "src_addr" in record and bool(_TIME.fullmatch(as_text(record.get("timestamp")) or ""))
    )


def parse(record: Object, maker: AlertMaker) -> Alert:
    get = record.get
    stamp, seconds = as_text(get("timestamp")) or "", as_text(get("seconds"))
    is_snorts = _TIME.fullmatch(stamp)
    if seconds:
        fraction = stamp.partition(".")[2] if is_snorts and seconds.isdecimal() else ""
        time = maker.times.parse(f"{seconds}.{fraction}" if fraction else seconds)
    else:
        time = maker.times.snort(stamp, "ymd") if is_snorts else maker.times.parse(stamp)
    src, _, src_port = (as_text(get("src_ap")) or "").rpartition(":")
    dst, _, dst_port = (as_text(get("dst_ap")) or "").rpartition(":")
    return maker.make(
        time,
        as_text(get("rule")) or rule_id(as_text(get("gid")), as_text(get("sid"))),
        as_text(get("msg")),
        as_text(get("priority")),
        src or as_text(get("src_addr")),
        src_port or as_text(get("src_port")),
        dst or as_text(get("dst_addr")),
        dst_port or as_text(get("dst_port")),
        target=as_text(get("target")),
    )
