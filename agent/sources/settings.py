"""The [sources] table."""

import msgspec


class SourceSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    follow: tuple[str, ...] = ()
    """Log files, or patterns with * for them."""
