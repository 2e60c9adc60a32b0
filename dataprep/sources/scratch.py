"""A temporary database, for regrouping more rows than memory holds."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from dataprep.errors import ResumableError


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    # With no name, SQLite spills to a file of its own and deletes it, even after a kill.
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        database.execute("PRAGMA journal_mode = OFF")
        try:
            yield database
        except sqlite3.OperationalError as error:
            variable = "TMP" if os.name == "nt" else "TMPDIR"
            raise ResumableError(
                f"The temporary folder can't be written ({error}). Free space, or set {variable}."
            ) from None
