import msgspec


class Row(msgspec.Struct):
    """One measurement, beside its peer's where there is one. A ratio over 1 means we are ahead."""

    name: str
    ours: float
    unit: str
    peer: float | None = None
    peer_name: str | None = None
    ratio: float | None = None
