"""FortiGate's key=value logs. IPS and anomaly events are those with an `attackid`."""

import re

from forewarn.agent.alert import Alert
from forewarn.agent.readers.formats import LineFormat
from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.skips import BadRecord

_KEYS = "date|time|eventtime|tz|srcip|dstip|srcport|dstport|attackid|attack|severity|type"
_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
# Other pairs are passed over whole, so that a URL in quotes cannot pose as a field.
_WANTED_PAIR = re.compile(
    rf'(?:(?!(?:{_KEYS})=)(?:[^\s,"]++|{_QUOTED})*+[\s,]++)*+'
    rf'(?:({_KEYS})=({_QUOTED}|[^\s,"]*+)|(?s:.*))'
)


def parse(message: str, sent: str | None, maker: AlertMaker) -> Alert | None:
    if "attackid=" not in message:
        return None
    fields = {key: value.strip('"') for key, value in reversed(_WANTED_PAIR.findall(message))}
    get = fields.get
    if "attackid" not in fields:
        if "attack" in fields:
            raise BadRecord("no signature", "it has an attack, but no attackid")
        return None
    written = f"{get('date')} {get('time')}{get('tz', '')}" if "date" in fields else sent
    return maker.make(
        maker.times.parse(get("eventtime") or written),
        f"fortigate:{fields['attackid']}",
        get("attack"),
        get("severity"),
        get("srcip"),
        get("srcport"),
        get("dstip"),
        get("dstport"),
    )


FORMAT = LineFormat(
    "FortiGate",
    r'"?(?:date="?\d{4}-\d\d-\d\d"?[ ,]+time=|(?:logver|eventtime|devname|devid|logid|itime)=)',
    parse,
)
