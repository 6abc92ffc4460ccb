"""Options and wording that the services' commands share."""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from forewarn.core.errors import ForewarnError

SYSTEM_STATES = Path("/var/lib")

State = Annotated[Path | None, typer.Option("--state", metavar="DIR", help="The state directory.")]
MetricsPort = Annotated[
    int | None,
    typer.Option(min=1, max=65_535, metavar="PORT", help="Serve Prometheus metrics on loopback."),
]
Token = Annotated[
    str, typer.Argument(help="From the coordinator's operator; - reads it from standard input.")
]
Yes = Annotated[bool, typer.Option("--yes", help="Go ahead without asking.")]


def state_of(service: str, given: Path | None) -> Path:
    """The system's for root and for the service's own account, else this user's."""
    system = SYSTEM_STATES / f"forewarn-{service}"
    if given or os.geteuid() == 0 or os.access(system, os.W_OK):
        return given or system
    own = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", system.name)
    if system.exists() and not own.exists():
        raise ForewarnError(f"{system} is not this user's; use sudo, or give another --state")
    return own


def token_text(argument: str) -> str:
    if argument != "-":
        return argument
    return sys.stdin.buffer.read(65_536).decode("utf-8-sig", errors="replace")


def confirm(what_happens: str, yes: bool) -> None:
    print(what_happens, file=sys.stderr)
    if not yes and not sys.stdin.isatty():
        raise ForewarnError("nothing was done, as there is no terminal to ask on; give --yes")
    if not yes:
        typer.confirm("Go ahead?", abort=True, err=True)


def when(moment: float | None) -> str:
    if moment is None:
        return "never"
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def by_cause(counts: dict[str, int]) -> str:
    return ", ".join(f"{cause}: {count:,}" for cause, count in counts.items()) or "none"
