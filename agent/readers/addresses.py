"""Addresses in one spelling, and which of them are at home."""

import re
from collections.abc import Iterable
from ipaddress import IPv6Address, ip_network
from socket import AF_INET, AF_INET6, inet_pton

from forewarn.agent.readers.skips import BadRecord, quoted

ABSENT = frozenset({"", "-", "?", "n/a", "na", "null", "(null)", "none", "nan", "unknown"})

_HOST_NAME = re.compile(r"(?=[\d._-]*[a-z])[a-z0-9_][a-z0-9._-]{0,252}", re.ASCII)
_WITH_PORT = re.compile(r"\[([^\]]+)\](?::(\d{1,5}))?|([^:]*):(\d{1,5})")
MAPPED_PREFIX = bytes(10) + b"\xff\xff"


def canonical_host(text: str) -> str:
    """An IP address as `ipaddress` writes it, or a host name in lower case."""
    text = text.strip().lower()
    return text if is_host_name(text) else spell(pack(text), text)


def is_host_name(text: str) -> bool:
    return bool(_HOST_NAME.fullmatch(text))


def pack(text: str) -> bytes:
    try:
        if ":" in text:
            return inet_pton(AF_INET6, text.partition("%")[0])
        return inet_pton(AF_INET, text)
    except (OSError, ValueError):
        raise BadRecord("bad address", f"{quoted(text)} is no IP address") from None


def spell(packed: bytes, text: str) -> str:
    # inet_pton accepts IPv4 in its canonical spelling only.
    return text if len(packed) == 4 else str(IPv6Address(packed))


def split_port(text: str) -> tuple[str, str | None]:
    """Splits `10.0.0.5:80` and `[::1]:80`. Bare IPv6 is taken whole."""
    if ":" in text and (match := _WITH_PORT.fullmatch(text)):
        return match[1] or match[3], match[2] or match[4]
    return text, None


class Networks:
    def __init__(self, nets: Iterable[str]) -> None:
        self._prefixes: dict[int, dict[int, set[int]]] = {4: {}, 16: {}}
        for net in (ip_network(net, strict=False) for net in nets):
            shift = net.max_prefixlen - net.prefixlen
            by_shift = self._prefixes[net.max_prefixlen // 8]
            by_shift.setdefault(shift, set()).add(int(net.network_address) >> shift)

    def holds(self, packed: bytes) -> bool:
        packed = packed.removeprefix(MAPPED_PREFIX)
        number = int.from_bytes(packed)
        for shift, prefixes in self._prefixes[len(packed)].items():
            if number >> shift in prefixes:
                return True
        return False
