"""agent.db: how far each source was read, and the alerts that no snapshot covers yet."""

import asyncio
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from forewarn.agent.alert import Alert
from forewarn.agent.storage import outbox
from forewarn.agent.storage.restores import mark_restored, record_restore
from forewarn.agent.storage.snapshot import SNAPSHOT_NAME
from forewarn.core.runtime.database import FACTS_TABLE, Facts, open_database, transaction
from forewarn.core.runtime.errors import ForewarnError
from forewarn.core.transport.enrolment import load_enrolment

DATABASE_NAME = "agent.db"
FORMAT = 2
"""Format 1 differs in its pools, which `agent.federation.tables` migrates."""
CURE = "restore the state directory from a backup, or run `forewarn recover agent`"
_SCHEMA = """
CREATE TABLE journal (last INTEGER PRIMARY KEY, learn_share REAL NOT NULL, alerts BLOB NOT NULL);
CREATE TABLE positions (source TEXT PRIMARY KEY, position BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE skipped (cause TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE forgetting (id INTEGER PRIMARY KEY, host TEXT, alerts INTEGER, done INTEGER)
"""
_WAL_BYTES = 16 << 20
# A member's batch changes a page for each of its hosts, and they should all fit.
_CACHE_KIB = 8 << 10
_ALERTS_PER_DELETE = 200
_NONE = msgspec.msgpack.encode([])


class Entry(NamedTuple):
    """Alerts are numbered from 1 in the order in which this state directory took them in."""

    first: int
    alerts: Sequence[Alert]


class StaleDatabase(ForewarnError):
    pass


def _had_database(state: Path) -> bool:
    enrolment = load_enrolment(state)
    joined_with_one = enrolment and (enrolment.has_database or (state / DATABASE_NAME).exists())
    return bool(joined_with_one) or (state / SNAPSHOT_NAME).exists()


class Store:
    def __init__(self, state: Path, anew: bool = False) -> None:
        self._path = state / DATABASE_NAME
        cure = CURE if not anew and _had_database(state) else None
        if not (cure or self._path.exists()) and (found := load_enrolment(state)) and found.role:
            mark_restored(state)
        self.connection = open_database(self._path, _SCHEMA, FORMAT, cure)
        self.connection.executescript(
            f"PRAGMA secure_delete = ON; PRAGMA journal_size_limit = {_WAL_BYTES}; "
            f"PRAGMA cache_size = -{_CACHE_KIB}; {outbox.SCHEMA}"
        )
        self.connection.execute(FACTS_TABLE)
        record_restore(state, self.connection)
        self.facts = Facts(self.connection)
        self.outbox = outbox.Outbox(self.connection)

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Survives kill -9 at once, and a power cut after the next `flush`.

        The connection is left fully synchronous, as the privacy ledger shares it.
        """
        self.connection.execute("PRAGMA synchronous = NORMAL")
        try:
            with transaction(self.connection):
                yield
        finally:
            self.connection.execute("PRAGMA synchronous = FULL")

    async def flush(self) -> None:
        """Copies what was committed into the database, in a thread as that waits for the disk."""
        await asyncio.to_thread(self.checkpoint)

    async def restart_log(self) -> None:
        """The first write after a complete flush waits for the disk, so make it in a thread too.

        That write also syncs whatever a reader kept the flush from copying.
        """
        await self.flush()
        await asyncio.to_thread(self._aside, f"PRAGMA user_version = {FORMAT}")

    async def wipe_deleted(self) -> None:
        """Leaves no trace of deleted rows, in free space or in the write-ahead log."""
        await asyncio.to_thread(self._aside, "VACUUM")
        busy, _, _ = await asyncio.to_thread(self._aside, "PRAGMA wal_checkpoint(TRUNCATE)")
        if busy:
            raise sqlite3.OperationalError(f"another process is reading {self._path}")

    def checkpoint(self) -> None:
        """Up to SQLite 3.51.2, a commit that resets the log just as a checkpoint starts can be lost
        (https://sqlite.org/wal.html#walresetbug). An open reader rules that out: either it uses the
        log, which then cannot be reset, or it uses the database alone, and nothing is copied."""
        with closing(sqlite3.connect(self._path)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM sqlite_master").fetchone()
            self._aside("PRAGMA wal_checkpoint(PASSIVE)")

    def _aside(self, statement: str) -> Any:
        with closing(sqlite3.connect(self._path)) as connection:
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 0")
            return connection.execute(statement).fetchone()

    def check_covers(self, alerts: int) -> None:
        """Read positions from before the snapshot would count the alerts between them twice."""
        (last,) = self.connection.execute("SELECT ifnull(max(last), 0) FROM journal").fetchone()
        if last < alerts:
            raise StaleDatabase(f"{self._path} is older than {SNAPSHOT_NAME}; {CURE}")

    def append(self, entry: Entry) -> int:
        """Returns the bytes that the entry takes."""
        encoded = msgspec.msgpack.encode(list(map(msgspec.structs.astuple, entry.alerts)))
        last = entry.first + len(entry.alerts) - 1
        # Every alert is learned from. The column stays, as that spares a migration.
        self.connection.execute("INSERT INTO journal VALUES (?, 1, ?)", (last, encoded))
        return len(encoded)

    def entries_after(self, number: int) -> Iterator[Entry]:
        query = "SELECT last, alerts FROM journal WHERE last > ? ORDER BY last LIMIT 1"
        while row := self.connection.execute(query, (number,)).fetchone():
            last, encoded = row
            rows = msgspec.msgpack.decode(encoded)[number - last :]
            yield Entry(last - len(rows) + 1, [Alert(*fields) for fields in rows])
            number = last

    def drop_some_before(self, number: int) -> bool:
        """Deletes a few old entries, and says whether there were any.

        The entry that ends at `number` stays, emptied, so that the count of alerts does.
        """
        query = "DELETE FROM journal WHERE last < ? AND last < (SELECT min(last) FROM journal) + ?"
        with self.transaction():
            self.connection.execute("UPDATE journal SET alerts = ? WHERE last = ?", (_NONE, number))
            return self.connection.execute(query, (number, _ALERTS_PER_DELETE)).rowcount > 0

    def positions(self) -> dict[str, bytes]:
        return dict(self.connection.execute("SELECT * FROM positions"))

    def move(self, source: str, position: bytes) -> None:
        self.connection.execute("REPLACE INTO positions VALUES (?, ?)", (source, position))

    def replace_positions(self, positions: Mapping[str, bytes]) -> None:
        self.connection.execute("DELETE FROM positions")
        self.connection.executemany("INSERT INTO positions VALUES (?, ?)", positions.items())

    def skipped(self) -> dict[str, int]:
        return dict(self.connection.execute("SELECT * FROM skipped"))

    def count_skipped(self, counts: Mapping[str, int]) -> None:
        self.connection.executemany(
            "INSERT INTO skipped VALUES (?, ?) "
            "ON CONFLICT (cause) DO UPDATE SET count = count + excluded.count",
            counts.items(),
        )

    def ask_to_forget(self, host: str) -> int:
        with transaction(self.connection):
            query = "INSERT INTO forgetting (host) VALUES (?)"
            return self.connection.execute(query, (host,)).lastrowid or 0

    def next_to_forget(self) -> tuple[int, str | None] | None:
        """The host is None where only the wiping is left to do."""
        query = "SELECT id, host FROM forgetting WHERE done IS NULL"
        return next(iter(self.connection.execute(query).fetchall()), None)

    def forget(self, request: int, alerts: int) -> None:
        query = "UPDATE forgetting SET host = NULL, alerts = ? WHERE id = ?"
        self.connection.execute(query, (alerts, request))

    def mark_forgotten(self, request: int) -> None:
        with transaction(self.connection):
            self.connection.execute("UPDATE forgetting SET done = 1 WHERE id = ?", (request,))

    def alerts_forgotten(self, request: int) -> int | None:
        """None until the request is done."""
        query = "SELECT alerts FROM forgetting WHERE id = ? AND done"
        return next((alerts for (alerts,) in self.connection.execute(query, (request,))), None)
