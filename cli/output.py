"""How commands print."""

import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec
import typer

from forewarn.core.text import printable

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def print_json(document: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cells stay text: neither terminal escapes nor rich's markup take effect."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=SIMPLE_HEAD, show_header=any(columns))
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    print(printable(title))
    Console(width=None if sys.stdout.isatty() else 160).print(table)
