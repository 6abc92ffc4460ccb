"""What a log does not say about itself."""

import ipaddress
from typing import Literal
from zoneinfo import ZoneInfo

import msgspec

DateOrder = Literal["dmy", "mdy", "ymd"]

PRIVATE_RANGES = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")


def check_networks(nets: tuple[str, ...], what: str) -> None:
    for net in nets:
        try:
            ipaddress.ip_network(net, strict=False)
        except ValueError:
            raise ValueError(
                f"{what} {net!r} is no address range; write it like 10.0.0.0/8"
            ) from None


class ReadSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    home_nets: tuple[str, ...] = PRIVATE_RANGES
    timezone: str | None = None
    """For times that state no zone. None is the machine's."""
    date_order: DateOrder | None = None
    """For dates such as 01/02/2025. None lets the log settle it."""

    def __post_init__(self) -> None:
        check_networks(self.home_nets, "home network")
        try:
            self.zone()
        except (LookupError, OSError, ValueError):
            raise ValueError(
                f"unknown time zone {self.timezone!r}; give a name like UTC or Europe/Berlin"
            ) from None

    def zone(self) -> ZoneInfo | None:
        return None if self.timezone is None else ZoneInfo(self.timezone)
