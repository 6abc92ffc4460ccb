"""SQLite stores that carry a format version."""

import sqlite3
from pathlib import Path

from forewarn.core.errors import ForewarnError


def open_database(path: Path | None, schema: str, format_version: int) -> sqlite3.Connection:
    """Opens a store, creating it from `schema` if it is new. With no path it lives in memory."""
    if path is not None and not path.exists():
        path.touch(mode=0o600)
    connection = sqlite3.connect(path or ":memory:", timeout=30)
    try:
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if found == 0:
            connection.executescript(
                f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {format_version}; COMMIT"
            )
    except sqlite3.DatabaseError as error:
        connection.close()
        raise ForewarnError(f"cannot open {path}: {error}; restore it from a backup") from error
    if found > format_version:
        connection.close()
        raise ForewarnError(
            f"{path} has format {found}, and this Forewarn reads up to {format_version}; "
            "upgrade Forewarn"
        )
    return connection
