"""The alerts that wait to be trained on, kept so that one host's do not affect another's."""

import hashlib
import secrets
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from forewarn.agent.alert import Alert
from forewarn.core.clock import DAY
from forewarn.core.database import Facts, transaction
from forewarn.core.examples import MAX_ALERTS, MAX_HOSTS, HostDay

# A pool is what one day's slots train on: that day's host-days, and any history offered with them.
SCHEMA = """
CREATE TABLE IF NOT EXISTS pools (pool INTEGER PRIMARY KEY, hosts INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS host_days (
    pool INTEGER, rank INTEGER, host INTEGER NOT NULL, alerts INTEGER NOT NULL,
    PRIMARY KEY (pool, rank)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS host_day_alerts (
    pool INTEGER, rank INTEGER, place INTEGER, signature TEXT NOT NULL, time REAL NOT NULL,
    source INTEGER NOT NULL, PRIMARY KEY (pool, rank, place)
) WITHOUT ROWID"""
_HOSTS_PER_READ = 32
_HOSTS_PER_DELETE = 8


class HostDays:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        facts = Facts(db)
        if facts.get("host_key") is None:
            with transaction(db):
                facts.set("host_key", facts.get("host_key") or secrets.token_bytes(16))
        self._key: bytes = facts.get("host_key")

    def add(self, alerts: Iterable[Alert], pool: int | None = None) -> None:
        """By default each alert goes to its own day's pool. Call it inside a transaction."""
        grouped: dict[tuple[int, str], list[Alert]] = defaultdict(list)
        for alert in alerts:
            if alert.host is not None:
                grouped[int(alert.time // DAY), alert.host].append(alert)
        for (day, host), own in grouped.items():
            self._extend(day if pool is None else pool, self._hash(f"{day} {host}"), host, own)

    def read(self, pool: int) -> Iterator[HostDay]:
        """A few at a time, as one long read would keep the write-ahead log from starting over."""
        first = -(2**63)
        while first < 2**63 and (
            rows := self._db.execute(
                "SELECT rank, signature, time, source FROM host_day_alerts WHERE pool = ?1 AND "
                "rank IN (SELECT rank FROM host_days WHERE pool = ?1 AND rank >= ?2 "
                "ORDER BY rank LIMIT ?3) ORDER BY rank, time, place",
                (pool, first, _HOSTS_PER_READ),
            ).fetchall()
        ):
            for _, own in groupby(rows, itemgetter(0)):
                _, signatures, times, sources = zip(*own, strict=True)
                yield HostDay(signatures, times, sources)
            first = rows[-1][0] + 1

    def forget(self, host: str) -> None:
        """Call it inside a transaction."""
        query = "SELECT pool, rank FROM host_days WHERE host = ?"
        self._delete(self._db.execute(query, (self._hash(host),)).fetchall())

    def retire_some(self, before: float) -> bool:
        """Deletes a few host-days of older pools, and says whether there were any."""
        query = "SELECT pool, rank FROM host_days WHERE pool < ? LIMIT ?"
        if old := self._db.execute(query, (before, _HOSTS_PER_DELETE)).fetchall():
            with transaction(self._db):
                self._delete(old)
        return bool(old)

    def _extend(self, pool: int, rank: int, host: str, alerts: list[Alert]) -> None:
        db = self._db
        query = "SELECT alerts FROM host_days WHERE pool = ? AND rank = ?"
        (held,) = db.execute(query, (pool, rank)).fetchone() or (0,)
        if held >= MAX_ALERTS or not (held or self._make_room(pool, rank)):
            return
        alerts = alerts[: MAX_ALERTS - held]
        db.execute(
            "REPLACE INTO host_days VALUES (?, ?, ?, ?)",
            (pool, rank, self._hash(host), held + len(alerts)),
        )
        db.executemany(
            "INSERT INTO host_day_alerts VALUES (?, ?, ?, ?, ?, ?)",
            (
                (pool, rank, place, one.signature, one.time, zlib.crc32((one.src or "").encode()))
                for place, one in enumerate(alerts, held)
            ),
        )

    def _make_room(self, pool: int, rank: int) -> bool:
        hosts, highest = self._db.execute(
            "SELECT (SELECT hosts FROM pools WHERE pool = ?1), "
            "(SELECT max(rank) FROM host_days WHERE pool = ?1)",
            (pool,),
        ).fetchone()
        if (hosts or 0) >= MAX_HOSTS:
            if rank > highest:
                return False
            self._delete([(pool, highest)])
        self._db.execute(
            "INSERT INTO pools VALUES (?, 1) ON CONFLICT DO UPDATE SET hosts = hosts + 1", (pool,)
        )
        return True

    def _delete(self, host_days: list[tuple[int, int]]) -> None:
        for table in ("host_days", "host_day_alerts"):
            self._db.executemany(f"DELETE FROM {table} WHERE pool = ? AND rank = ?", host_days)
        pools = [(pool,) for pool, _ in host_days]
        self._db.executemany("UPDATE pools SET hosts = hosts - 1 WHERE pool = ?", pools)

    def _hash(self, text: str) -> int:
        digest = hashlib.blake2b(text.encode(), key=self._key, digest_size=8).digest()
        return int.from_bytes(digest, signed=True)
