"""agent.db: how far each source was read, and the alerts that no snapshot covers yet."""

import asyncio
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from forewarn.agent.alert import Alert
from forewarn.core.database import open_database

FORMAT = 1
_SCHEMA = """
CREATE TABLE journal (last INTEGER PRIMARY KEY, learn_share REAL NOT NULL, alerts BLOB NOT NULL);
CREATE TABLE positions (source TEXT PRIMARY KEY, position BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE skipped (cause TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE announced (
    host TEXT, signature TEXT, at REAL NOT NULL, PRIMARY KEY (host, signature)
) WITHOUT ROWID;
CREATE INDEX announced_at ON announced (at)
"""
_WAL_BYTES = 16 << 20
_MAX_ANNOUNCED = 200_000
_ROWS_PER_DELETE = 200


class Entry(NamedTuple):
    """Alerts are numbered from 1 in the order in which this state directory took them in."""

    first: int
    learn_share: float
    alerts: Sequence[Alert]


class Store:
    def __init__(self, state: Path) -> None:
        self._path = state / "agent.db"
        self.connection = open_database(self._path, _SCHEMA, FORMAT)
        # A checkpoint waits for the disk, so `flush` makes them in a thread.
        self.connection.executescript(
            f"PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {_WAL_BYTES}"
        )

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Survives kill -9 at once, and a power cut after the next `flush`.

        The connection is left fully synchronous, as the privacy ledger shares it.
        """
        self.connection.execute("PRAGMA synchronous = NORMAL")
        try:
            with self.connection:
                yield
        finally:
            self.connection.execute("PRAGMA synchronous = FULL")

    async def flush(self) -> None:
        """Puts what was committed on the disk, so that the write-ahead log can start over."""
        await asyncio.to_thread(self._checkpoint)

    def _checkpoint(self) -> None:
        with closing(sqlite3.connect(self._path)) as connection:
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def append(self, entry: Entry) -> int:
        """Returns the bytes that the entry takes."""
        encoded = msgspec.msgpack.encode(list(map(msgspec.structs.astuple, entry.alerts)))
        last = entry.first + len(entry.alerts) - 1
        self.connection.execute(
            "INSERT INTO journal VALUES (?, ?, ?)", (last, entry.learn_share, encoded)
        )
        return len(encoded)

    def entries_after(self, number: int) -> Iterator[Entry]:
        query = "SELECT * FROM journal WHERE last > ? ORDER BY last LIMIT 1"
        while row := self.connection.execute(query, (number,)).fetchone():
            last, learn_share, encoded = row
            rows = msgspec.msgpack.decode(encoded)[number - last :]
            yield Entry(last - len(rows) + 1, learn_share, [Alert(*fields) for fields in rows])
            number = last

    def drop_some_before(self, number: int) -> bool:
        """Deletes a few old entries, and says whether there were any. The last one stays."""
        query = "DELETE FROM journal WHERE last < ? AND last < (SELECT min(last) FROM journal) + ?"
        with self.transaction():
            return self.connection.execute(query, (number, _ROWS_PER_DELETE)).rowcount > 0

    def positions(self) -> dict[str, bytes]:
        return dict(self.connection.execute("SELECT * FROM positions"))

    def move(self, source: str, position: bytes) -> None:
        self.connection.execute("REPLACE INTO positions VALUES (?, ?)", (source, position))

    def skipped(self) -> dict[str, int]:
        return dict(self.connection.execute("SELECT * FROM skipped"))

    def count_skipped(self, counts: Mapping[str, int]) -> None:
        self.connection.executemany(
            "INSERT INTO skipped VALUES (?, ?) "
            "ON CONFLICT (cause) DO UPDATE SET count = count + excluded.count",
            counts.items(),
        )

    def announced_since(self, host: str, signature: str, moment: float) -> bool:
        query = "SELECT 1 FROM announced WHERE host = ? AND signature = ? AND at > ?"
        return self.connection.execute(query, (host, signature, moment)).fetchone() is not None

    def mark_announced(self, host: str, signature: str, moment: float) -> None:
        self.connection.execute(
            "REPLACE INTO announced VALUES (?, ?, ?)", (host, signature, moment)
        )

    def expire_announced(self, moment: float) -> None:
        with self.transaction():
            self.connection.execute(
                "DELETE FROM announced WHERE at <= max(?, ifnull("
                "(SELECT at FROM announced ORDER BY at DESC LIMIT 1 OFFSET ?), 0))",
                (moment, _MAX_ANNOUNCED),
            )
