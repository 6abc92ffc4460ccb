"""FortiGate's key=value logs. IPS and anomaly events are those with an `attackid`."""

from forewarn.agent.alert import Alert
from forewarn.agent.readers.formats import LineFormat
from forewarn.agent.readers.maker import AlertMaker
from forewarn.agent.readers.skips import BadRecord


def parse(message: str, sent: str | None, maker: AlertMaker) -> Alert | None:
    if "attack" not in message:
        return None
    if "\\" in message:
        message = message.replace("\\\\", "\0").replace('\\"', "'").replace("\0", "\\")
    # Keys are looked for outside quotes only, so that a URL cannot pose as a field.
    pieces = message.split('"')
    outside = " " + '"'.join(pieces[::2]).replace(",", " ")

    def get(key: str) -> str | None:
        before, found, rest = outside.partition(key)
        if rest.startswith('"'):
            return pieces[2 * before.count('"') + 1]
        return rest.partition(" ")[0] if found else None

    number, name = get(" attackid="), get(" attack=")
    if number is None:
        if name is None:
            return None
        raise BadRecord("no signature", "it has an attack, but no attackid")
    time = get(" eventtime=")
    if not time and (day := get(" date=")):
        time = f"{day} {get(' time=')}{get(' tz=') or ''}"
    return maker.make(
        maker.times.parse(time or sent),
        f"fortigate:{number}",
        name,
        get(" severity="),
        get(" srcip="),
        get(" srcport="),
        get(" dstip="),
        get(" dstport="),
    )


FORMAT = LineFormat(
    "FortiGate",
    r'date="?\d{4}-\d\d-\d\d"?[ ,]+time=|(?:logver|eventtime|devname|devid|logid|itime|timestamp)=',
    parse,
)
