"""The ledger of attempts: which tests were made on which rows, as hashes in an SQLite file."""

import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path

_TABLE = """CREATE TABLE IF NOT EXISTS attempts
    (identity, test, delta, UNIQUE (identity, test), UNIQUE (test, identity))"""
# Identities that one test had together are of the same rows.
_ON_SAME_ROWS = """WITH RECURSIVE same(identity) AS (VALUES (?) UNION SELECT other.identity
    FROM same JOIN attempts USING (identity) JOIN attempts AS other USING (test))
    SELECT test, delta FROM attempts WHERE identity IN same ORDER BY rowid"""


def enter(path: Path, identities: list[str], test: str, delta: float) -> tuple[int, list[float]]:
    """Record a test once. Give its number, and the deltas of all the tests on its rows."""
    test, *keys = (sha256(text.encode()).hexdigest() for text in (test, *identities))
    path.parent.mkdir(parents=True, exist_ok=True)
    # One transaction, which waits for any other: no run is lost, and no two get one number.
    with closing(sqlite3.connect(path, timeout=30, isolation_level="IMMEDIATE")) as ledger, ledger:
        ledger.execute(_TABLE)
        entries = [(key, test, delta) for key in keys]
        ledger.executemany("INSERT OR IGNORE INTO attempts VALUES (?, ?, ?)", entries)
        deltas = dict(ledger.execute(_ON_SAME_ROWS, keys[:1]))
    return list(deltas).index(test) + 1, list(deltas.values())
