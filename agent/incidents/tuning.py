"""The [tuning] table: alerts that are muted, and severities that the site sets for itself."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from ipaddress import ip_network
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import asdict, replace

from forewarn.agent.alert import Alert
from forewarn.agent.readers.addresses import MAPPED_PREFIX, is_host_name, pack
from forewarn.agent.readers.maker import canonical_signature
from forewarn.agent.readers.memo import Memo

MAX_MUTES = 10_000

Values = str | int | Annotated[tuple[str | int, ...], Meta(min_length=1)] | None


class Mute(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Matches an alert that meets all the keys that are given."""

    signature: Values = None
    source: Values = None
    host: Values = None

    def __post_init__(self) -> None:
        if (self.signature, self.source, self.host) == (None, None, None):
            raise ValueError("a mute needs a signature, a source or a host")
        _Signatures([self.signature])
        _Addresses([self.source, self.host])

    def as_toml(self) -> str:
        given = ((key, value) for key, value in asdict(self).items() if value is not None)
        lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in given)
        return "[[tuning.mute]]\n" + "".join(lines)


class TuningSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    mute: Annotated[tuple[Mute, ...], Meta(max_length=MAX_MUTES)] = ()
    severity: dict[str, Annotated[int, Meta(ge=1, le=4)]] = {}

    def __post_init__(self) -> None:
        _Signatures(list(self.severity))


class Tuning:
    """Each mute is one bit, so an alert is held against all of them in three look-ups."""

    def __init__(self, settings: TuningSettings) -> None:
        mutes = settings.mute
        self.severities = {canonical_signature(key): n for key, n in settings.severity.items()}
        self.changes_alerts = bool(mutes or self.severities)
        self._signatures = _Signatures([mute.signature for mute in mutes])
        self._sources = Memo(_Addresses([mute.source for mute in mutes]).matching)
        self._hosts = Memo(_Addresses([mute.host for mute in mutes]).matching)

    def apply(self, alert: Alert) -> Alert:
        """Returns a copy if anything changes: the journal and the federation keep the original."""
        if alert.signature in self.severities:
            alert = replace(alert, severity=self.severities[alert.signature], rerated=True)
        if self.mutes(alert.signature, alert.src, alert.host):
            alert = replace(alert, muted=True)
        return alert

    def mutes(self, signature: str | None, source: str | None, host: str | None) -> bool:
        """None meets only a mute that does not ask for it."""
        found = self._signatures.matching(signature)
        return bool(found and found & self._sources[source] & self._hosts[host])


class _Signatures:
    def __init__(self, mutes: Sequence[Values]) -> None:
        self._always = _unrestricted(mutes)
        self._named: dict[str | None, int] = defaultdict(int)
        for bit, text in _entries(mutes):
            self._named[canonical_signature(text)] |= bit

    def matching(self, signature: str | None) -> int:
        return self._always | self._named.get(signature, 0)


class _Addresses:
    def __init__(self, mutes: Sequence[Values]) -> None:
        self._always = _unrestricted(mutes)
        self._named: dict[str | None, int] = defaultdict(int)
        # By the address's length and the bits that a network leaves free.
        self._networks: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        for bit, text in _entries(mutes):
            if is_host_name(text := text.strip().lower()):
                self._named[text] |= bit
                continue
            try:
                network = ip_network(text, strict=False)
            except ValueError:
                raise ValueError(
                    f"{text!r} is no address, network or host name; write it like 10.0.0.0/24"
                ) from None
            free = network.max_prefixlen - network.prefixlen
            prefixes = self._networks[network.max_prefixlen // 8, free]
            prefix = int(network.network_address) >> free
            prefixes[prefix] = prefixes.get(prefix, 0) | bit

    def matching(self, address: str | None) -> int:
        found = self._always | self._named.get(address, 0)
        if self._networks and address and not is_host_name(address):
            packed = pack(address).removeprefix(MAPPED_PREFIX)
            for (length, free), prefixes in self._networks.items():
                if length == len(packed):
                    found |= prefixes.get(int.from_bytes(packed) >> free, 0)
        return found


def _unrestricted(mutes: Sequence[Values]) -> int:
    return sum(1 << place for place, values in enumerate(mutes) if values is None)


def _entries(mutes: Sequence[Values]) -> Iterable[tuple[int, str]]:
    for place, values in enumerate(mutes):
        if values is not None:
            for value in values if isinstance(values, tuple) else (values,):
                yield 1 << place, str(value)
