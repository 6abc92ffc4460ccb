"""`forewarn read`."""

import sys
from typing import Annotated

import typer

from forewarn.cli.reading import DateOrder, HomeNets, Timezone, read_settings


def read(
    files: Annotated[list[str], typer.Argument(metavar="FILE...")],
    home_nets: HomeNets = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
) -> None:
    """Print each alert as a JSON line."""
    from collections import Counter

    from forewarn.agent.readers.export import json_lines
    from forewarn.agent.readers.files import read_alerts

    skipped: Counter[str] = Counter()
    for alert in read_alerts(files, read_settings(home_nets, timezone, date_order), skipped):
        sys.stdout.buffer.write(json_lines([alert]))
    for cause, count in skipped.items():
        print(f"skipped {count}: {cause}", file=sys.stderr)
