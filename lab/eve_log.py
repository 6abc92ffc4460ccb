"""Writes alerts to a log that an agent follows."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from forewarn.agent.alert import Alert


def append_alerts(path: Path, alerts: Iterable[Alert]) -> None:
    """As Suricata's EVE where that can hold them all, else as JSON lines with named fields."""
    alerts = list(alerts)
    fits_eve = all(
        one.host == one.dst and all(part.isdecimal() for part in one.signature.partition(":")[::2])
        for one in alerts
    )
    with path.open("ab") as log:
        log.write(
            msgspec.json.Encoder().encode_lines(list(map(_eve if fits_eve else _named, alerts)))
        )


def _eve(alert: Alert) -> dict[str, object]:
    gid, _, sid = alert.signature.partition(":")
    return {
        "timestamp": f"{datetime.fromtimestamp(alert.time, UTC):%Y-%m-%dT%H:%M:%S.%f%z}",
        "event_type": "alert",
        "src_ip": alert.src,
        "src_port": alert.src_port,
        "dest_ip": alert.dst,
        "dest_port": alert.dst_port,
        "alert": {
            "gid": int(gid),
            "signature_id": int(sid),
            "signature": alert.name,
            "severity": alert.severity,
        },
    }


def _named(alert: Alert) -> dict[str, object]:
    return msgspec.structs.asdict(alert) | {"time": datetime.fromtimestamp(alert.time, UTC)}
