"""One module for each format."""

from collections.abc import Callable
from typing import NamedTuple

from forewarn.agent.alert import Alert
from forewarn.agent.readers.maker import AlertMaker


class LineFormat(NamedTuple):
    name: str
    opening: str
    """A pattern, without groups, for the start of a message."""
    parse: Callable[[str, str | None, AlertMaker], Alert | None]
    """Takes the message and its syslog header's time. None for an event that is no alert."""
