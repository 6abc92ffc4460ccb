import msgspec


class Row(msgspec.Struct):
    """One measurement, beside its peer's where there is one. A ratio over 1 means we are ahead."""

    name: str
    ours: float
    unit: str
    peer: float | None = None
    peer_name: str | None = None
    ratio: float | None = None


def timed(name: str, ours: float, unit: str, peer: float | None, peer_name: str) -> Row:
    """For a cost, of which less is better. A peer that is not installed is reported as missing."""
    if peer is None:
        return Row(name, ours, unit, peer_name=f"{peer_name}: missing")
    return Row(name, ours, unit, peer, peer_name, peer / ours)
