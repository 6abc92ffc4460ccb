"""`forewarn doctor`."""

from typing import Annotated

import typer

from forewarn.cli.ask import ConfigFile, StateDir
from forewarn.cli.output import AsJson, print_json
from forewarn.cli.reading import DateOrder, HomeNets, Timezone, read_settings
from forewarn.core.text import printable

Logs = Annotated[
    list[str] | None, typer.Option("--follow", metavar="PATH", help="A log to check; repeatable.")
]


def doctor(
    config: ConfigFile = None,
    state: StateDir = None,
    follow: Logs = None,
    home_nets: HomeNets = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    as_json: AsJson = False,
) -> None:
    """Find IPS logs, and say what the agent would read and what is wrong."""
    from msgspec.structs import replace

    from forewarn.agent.config import resolve_config
    from forewarn.agent.doctor import examine

    resolved = resolve_config(config, state, None, follow or ())
    reading = read_settings(home_nets, timezone, date_order, resolved.read)
    findings = list(examine(replace(resolved, read=reading)))
    healthy = all(finding.level != "problem" for finding in findings)
    if as_json:
        print_json({"ok": healthy, "findings": findings})
    else:
        for finding in findings:
            print(printable(f"{finding.level:8} {finding.subject}: {finding.detail}"))
            if finding.cure:
                print(printable(f"{'':8} cure: {finding.cure}"))
    raise typer.Exit(0 if healthy else 1)
