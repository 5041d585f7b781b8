"""Turns on SQLite's write-ahead log, for the embedded store and the response cache."""

import sqlite3
import time


def switch_to_wal(connection: sqlite3.Connection, patience: float) -> None:
    """SQLite does not wait for the lock that this takes, and processes often start together."""
    deadline = time.monotonic() + patience
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
