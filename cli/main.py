"""The `forewarn` command."""

import sys

import typer

from forewarn.cli import agent, ask, read
from forewarn.core.errors import ForewarnError
from forewarn.core.text import printable

app = typer.Typer(
    help="Predicts each host's next IPS alert, and learns with others without sharing logs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (read.read, ask.predict, ask.watchlist):
    app.command()(command)
app.add_typer(agent.app, name="agent")


def main() -> None:
    try:
        app()
    except (ForewarnError, OSError) as error:
        sys.exit(f"forewarn: {printable(str(error))}")
