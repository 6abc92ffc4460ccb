"""Where the agent keeps its files unless told otherwise, and how a client finds its socket."""

import os
from pathlib import Path
from typing import NamedTuple

SOCKET_NAME = "agent.sock"


class Places(NamedTuple):
    config: Path
    state: Path
    socket: Path


SYSTEM = Places(
    Path("/etc/forewarn/agent.toml"), Path("/var/lib/forewarn"), Path("/run/forewarn", SOCKET_NAME)
)


def default_places() -> Places:
    """The system's for root and for the service's own account, else this user's."""
    if os.geteuid() == 0 or os.access(SYSTEM.state, os.W_OK):
        return SYSTEM
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "forewarn")
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "forewarn")
    return Places(config / "agent.toml", state, state / SOCKET_NAME)


def find_socket(state: Path | None = None) -> Path:
    """A running agent links its socket into its state directory, wherever the socket lies."""
    if state is not None:
        return state / SOCKET_NAME
    places = default_places()
    candidates = (places.state / SOCKET_NAME, places.socket, SYSTEM.socket)
    # Path.exists raises where a directory may not be entered.
    return next(filter(os.path.exists, candidates), places.socket)
