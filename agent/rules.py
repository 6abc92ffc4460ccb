"""Names and severities from the site's rule files."""

import msgspec


class Rule(msgspec.Struct, gc=False):
    name: str
    severity: int | None = None
    classtype: str | None = None
