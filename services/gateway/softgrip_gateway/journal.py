"""What a gateway must not forget when it restarts."""

import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from softgrip.errors import InputError, SoftgripError
from softgrip.v1.command_pb2 import Command, Event, PickResult, Reply

FORMAT_VERSION = 1
_KEPT_PICKS = 5000  # far more than fit in the 60 s for which a command can be valid

_SCHEMA = f"""
BEGIN;
CREATE TABLE latch (epoch INTEGER NOT NULL, stopped INTEGER NOT NULL, stop_id INTEGER NOT NULL);
INSERT INTO latch VALUES (0, 0, 0);
CREATE TABLE picks (
    pick_id TEXT PRIMARY KEY,
    command BLOB NOT NULL,
    result BLOB NOT NULL,
    zero_n TEXT,
    active INTEGER NOT NULL,
    first_reply BLOB
);
CREATE TABLE spool (pick_id TEXT, kind INTEGER, event BLOB NOT NULL, UNIQUE (pick_id, kind));
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Entry(NamedTuple):
    command: Command
    result: PickResult
    zero_n: Any
    first_reply: Reply | None


class Journal:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=0)
        try:
            # The lock is held until closing, so a robot cannot have two gateways.
            self._db.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; BEGIN EXCLUSIVE; COMMIT;"
            )
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
        except sqlite3.DatabaseError as error:
            self._db.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise InputError(f"another gateway is using {path}") from error
            raise SoftgripError(f"{path} is damaged: {error}") from error
        if version == 0:
            self._db.executescript(_SCHEMA)
        elif version != FORMAT_VERSION:
            self._db.close()
            raise SoftgripError(f"{path} is from a newer softgrip (format {version})")

    def close(self) -> None:
        self._db.close()

    def latch(self) -> tuple[int, bool, int]:
        """The epoch, whether the robot is stopped, and the stop's number."""
        epoch, stopped, stop_id = self._db.execute("SELECT * FROM latch").fetchone()
        return epoch, bool(stopped), stop_id

    def save_latch(self, epoch: int, stopped: bool, stop_id: int) -> None:
        with self._db:
            self._db.execute(
                "UPDATE latch SET epoch = ?, stopped = ?, stop_id = ?", (epoch, stopped, stop_id)
            )

    def find(self, pick_id: str) -> Entry | None:
        return self._entry("pick_id = ?", pick_id)

    def active(self) -> Entry | None:
        return self._entry("active = ?", True)

    def save(self, command: Command, event: Event, zero_n: Any, *, active: bool) -> None:
        """Record a pick's state and queue the news of it, both or neither."""
        result = event.result.SerializeToString()
        with self._db:
            self._db.execute(
                "INSERT INTO picks VALUES (?, ?, ?, ?, ?, NULL) ON CONFLICT DO UPDATE "
                "SET result = excluded.result, zero_n = excluded.zero_n, active = excluded.active",
                (command.pick_id, command.SerializeToString(), result, json.dumps(zero_n), active),
            )
            self._db.execute(
                "INSERT OR IGNORE INTO spool VALUES (?, ?, ?)",
                (event.pick_id, event.kind, event.SerializeToString()),
            )
            self._db.execute(
                "DELETE FROM picks WHERE rowid <= (SELECT max(rowid) FROM picks) - ? AND NOT active",
                (_KEPT_PICKS,),
            )

    def save_first_reply(self, pick_id: str, reply: Reply) -> None:
        with self._db:
            self._db.execute(
                "UPDATE picks SET first_reply = ? WHERE pick_id = ? AND first_reply IS NULL",
                (reply.SerializeToString(), pick_id),
            )

    def spooled(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM spool").fetchone()[0])

    def oldest_events(self, count: int) -> list[Event]:
        rows = self._db.execute("SELECT event FROM spool ORDER BY rowid LIMIT ?", (count,))
        return [Event.FromString(event) for (event,) in rows]

    def forget_events(self, stored: Iterable[Event]) -> None:
        with self._db:
            keys = [(event.pick_id, event.kind) for event in stored]
            self._db.executemany("DELETE FROM spool WHERE pick_id = ? AND kind = ?", keys)

    def _entry(self, where: str, value: object) -> Entry | None:
        query = f"SELECT command, result, zero_n, first_reply FROM picks WHERE {where}"
        if (row := self._db.execute(query, (value,)).fetchone()) is None:
            return None
        first_reply = None if row[3] is None else Reply.FromString(row[3])
        return Entry(
            Command.FromString(row[0]), PickResult.FromString(row[1]), json.loads(row[2]), first_reply
        )
