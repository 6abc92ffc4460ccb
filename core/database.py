"""SQLite stores that carry a format version."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from forewarn.core.errors import ForewarnError
from forewarn.core.files import check_format, create_private

STORAGE_ERRORS = (sqlite3.OperationalError, OSError)
FACTS_TABLE = "CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value BLOB NOT NULL)"


def open_database(path: Path | None, schema: str, format_version: int) -> sqlite3.Connection:
    """Opens a store, creating it from `schema` if it is new. With no path it lives in memory."""
    if path is not None:
        create_private(path)
        if not os.access(path, os.R_OK | os.W_OK):
            raise ForewarnError(f"this user may not use {path}; run the command with sudo")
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
        intact = isinstance(error, sqlite3.OperationalError)
        cure = "check its owner and the free disk space" if intact else "restore it from a backup"
        raise ForewarnError(f"cannot open {path}: {error}; {cure}") from error
    if found > format_version:
        connection.close()
    check_format(path, found, format_version)
    return connection


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Takes the write lock first, as a command may write while the daemon runs."""
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


class Facts:
    """Single values, in a store that has FACTS_TABLE. Set them inside a transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def get(self, name: str, default: Any = None) -> Any:
        row = self._connection.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return default if row is None else msgspec.msgpack.decode(row[0])

    def set(self, name: str, value: object) -> None:
        self._connection.execute(
            "REPLACE INTO facts VALUES (?, ?)", (name, msgspec.msgpack.encode(value))
        )
