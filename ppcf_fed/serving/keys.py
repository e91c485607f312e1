"""API keys, and what each has asked for, in one SQLite file. It holds no patient's values and no key."""

import hashlib
import math
import secrets
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ppcf_fed.errors import InputError
from ppcf_fed.serving.consultations import Consultations, Turn

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"ppcf")
COLUMNS = ("name", "rate", "budget", "spent", "revoked")

_TABLE = """CREATE TABLE keys (
    name TEXT PRIMARY KEY, digest BLOB UNIQUE NOT NULL, rate INTEGER NOT NULL, budget INTEGER NOT NULL,
    spent INTEGER NOT NULL DEFAULT 0, revoked INTEGER NOT NULL DEFAULT 0,
    recent REAL NOT NULL DEFAULT 0, seen REAL NOT NULL DEFAULT 0)"""


class DeniedError(Exception):
    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status, self.headers = status, headers


class Keys:
    """`rate` is patients a minute, and `budget` is patients for the life of the key."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        if not create and not path.is_file():
            raise InputError(f"{path}: no such file of keys. Make one with `ppcf keys add`.")
        self._path, self._lock = path, threading.Lock()
        self._consultations = defaultdict[str, Consultations](Consultations)
        try:
            if create:
                path.touch(0o600)
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            with self._transaction():
                if create and not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    self._db.execute(_TABLE)
                    self._db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                    self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            found = self._db.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
        except (sqlite3.Error, OSError) as error:
            raise InputError(
                f"{path}: not a usable file of keys ({error}). Make one with `ppcf keys add`."
            ) from None
        if found != (APPLICATION_ID, FORMAT_VERSION):
            raise InputError(
                f"{path}: not a file of keys in format {FORMAT_VERSION}. Name another, or upgrade."
            )
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")

    def add(self, name: str, rate: int, budget: int) -> str:
        key = f"ppcf_{secrets.token_urlsafe(32)}"
        if not name.isprintable() or not 1 <= len(name) <= 200:
            raise InputError("name: give 1 to 200 printable characters.")
        try:
            with self._transaction():
                row = name, _digest(key), rate, budget
                self._db.execute("INSERT INTO keys (name, digest, rate, budget) VALUES (?, ?, ?, ?)", row)
        except sqlite3.IntegrityError:
            raise InputError(
                f"{self._path}: there is a key named {name!r} already. Choose another name."
            ) from None
        return key

    def revoke(self, name: str) -> None:
        with self._transaction():
            if not self._db.execute("UPDATE keys SET revoked = 1 WHERE name = ?", [name]).rowcount:
                raise InputError(f"{self._path}: there is no key named {name!r}. See `ppcf keys list`.")

    def listed(self) -> list[tuple[str, int, int, int, int]]:
        with self._lock:
            return self._db.execute(f"SELECT {', '.join(COLUMNS)} FROM keys ORDER BY name").fetchall()

    def identify(self, key: str | None) -> str:
        with self._lock:
            found = self._db.execute(
                "SELECT name FROM keys WHERE digest = ? AND NOT revoked", [_digest(key or "")]
            )
            if row := found.fetchone():
                return row[0]
        reason = "This provider needs a valid API key. Send it as `Authorization: Bearer KEY`."
        raise DeniedError(401, reason, {"WWW-Authenticate": "Bearer"})

    def charge(self, name: str, patients: int, turn: Turn | None = None) -> None:
        """Book these patients before they are answered, or refuse and book nothing.

        A follow-up in a consultation counts against the rate only.
        """
        with self._transaction():
            query = "SELECT rate, budget, spent, recent, seen FROM keys WHERE name = ?"
            rate, budget, spent, recent, seen = self._db.execute(query, [name]).fetchone()
            cost = 0 if turn and self._consultations[name].covers(turn) else patients
            if spent + cost > budget:
                raise DeniedError(
                    403,
                    f"This key's lifetime budget has {budget - spent:,} of {budget:,} patients left. "
                    "Ask the provider's operator for a new key.",
                )
            if patients > rate:
                raise DeniedError(
                    413, f"This key's rate is {rate:,} patients a minute. Send a smaller batch."
                )
            now = time.time()
            # A bucket that leaks at the rate.
            recent = max(0, recent - max(0, now - seen) * rate / 60) + patients
            if recent > rate:
                wait = math.ceil((recent - rate) * 60 / rate)
                reason = f"This key's rate is {rate:,} patients a minute. Try again in {wait} s."
                raise DeniedError(429, reason, {"Retry-After": str(wait)})
            update = "UPDATE keys SET spent = spent + ?, recent = ?, seen = ? WHERE name = ?"
            self._db.execute(update, [cost, recent, now, name])
            if turn:
                self._consultations[name].note(turn)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock, self._db:
            self._db.execute("BEGIN IMMEDIATE")  # another process may serve with the same keys
            yield


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
