"""Values out of decoded JSON, where anything may be missing or of another type."""

from typing import Any

Object = dict[str, Any]


def as_text(value: object) -> str | None:
    if isinstance(value, str):
        return value
    if type(value) in (int, float):
        return str(value)
    # Splunk and Elastic wrap single values in lists.
    if isinstance(value, list) and value and not isinstance(value[0], list):
        return as_text(value[0])
    return None


def as_object(value: object) -> Object:
    return value if isinstance(value, dict) else {}
