"""Prefect's SQLite database in its home folder, handled without importing Prefect.

Prefect makes a new database by running over a hundred migrations, which costs more than all the
rest of a small build. The SQL file beside this one holds their result, and is named after the last
of them. A newer Prefect runs only the migrations that follow, so renewing the file is optional:
take the output of `sqlite3 prefect.db .schema`, and name it after the row in `alembic_version`.
"""

import importlib.metadata
import os
import sqlite3
from contextlib import closing
from pathlib import Path

SCHEMA = Path(__file__).with_name("80b8c25269b8.sql")
_MIGRATIONS = "prefect/server/database/_migrations/versions/sqlite"


def create(home: Path) -> bool:
    """Creates the database if there is none, and says whether the new one needs no migration."""
    path = _path(home)
    if path is None or path.exists():
        return False
    folder = Path(str(importlib.metadata.distribution("prefect").locate_file(_MIGRATIONS)))
    migrations = sorted(file.name for file in folder.glob("2*.py"))  # names start with the date
    if not any(SCHEMA.stem in name for name in migrations):  # an older Prefect
        return False
    partial = path.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    with closing(sqlite3.connect(partial)) as connection, connection:
        connection.executescript(f"BEGIN; {SCHEMA.read_text()}")
        connection.execute("INSERT INTO alembic_version VALUES (?)", [SCHEMA.stem])
    partial.rename(path)
    return SCHEMA.stem in migrations[-1]


def state(home: Path) -> str:
    """Returns Prefect's version and the database's revision, or "" if it is not in use."""
    path = _path(home)
    if path is None or not path.exists():
        return ""
    try:
        with closing(sqlite3.connect(path)) as connection:
            revision = connection.execute("SELECT * FROM alembic_version").fetchall()
    except sqlite3.Error:
        return ""
    return f"{importlib.metadata.version('prefect')} {revision}"


def _path(home: Path) -> Path | None:
    """Returns None if the user has named another database."""
    elsewhere = any(name.endswith("_CONNECTION_URL") for name in os.environ)
    return None if elsewhere else home / "prefect.db"
