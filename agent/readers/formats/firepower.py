"""Cisco Firepower's intrusion events (430001) in syslog."""

from forewarn.agent.alert import Alert
from forewarn.agent.readers.formats import LineFormat
from forewarn.agent.readers.maker import AlertMaker, rule_id

_INTRUSION = "-430001"


def parse(message: str, sent: str | None, maker: AlertMaker) -> Alert | None:
    if message.startswith("%"):
        tag, found, message = message.partition(_INTRUSION)
        if not found or len(tag) > 20:
            return None
    elif ", SID: " not in message:
        # Before release 6.3 no event had a number.
        return None
    text = f", {message.lstrip(': ')}"

    def get(key: str) -> str | None:
        _, found, rest = text.partition(key)
        return rest.partition(", ")[0] if found else None

    # A rule's message may hold commas.
    name = text.partition(", Message: ")[2]
    name = name.partition(", Classification: " if ", Classification: " in name else ", ")[0]
    return maker.make(
        maker.times.parse(get(", FirstPacketSecond: ") or sent),
        rule_id(get(", GID: "), get(", SID: ")),
        name.strip('"'),
        get(", Priority: "),
        get(", SrcIP: "),
        get(", SrcPort: "),
        get(", DstIP: "),
        get(", DstPort: "),
    )


FORMAT = LineFormat(
    "Firepower", r"%(?:FTD|NGIPS|ASA)-(?:\w{1,12}-)?\d-\d{6}|(?:Protocol: \w+, )?SrcIP: ", parse
)
