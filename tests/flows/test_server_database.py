"""The database that a build makes without Prefect's migrations."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from clipkiln.flows.server import database


def contents(home):
    with closing(sqlite3.connect(home / "prefect.db")) as connection:
        # Alembic writes a table's constraints in any order.
        return sorted(
            line.strip(" \t,")
            for statement in connection.iterdump()
            for line in statement.split("\n")
        )


def test_an_existing_database_is_left_alone(tmp_path):
    database.create(tmp_path)
    assert database.SCHEMA.stem in database.state(tmp_path)
    with closing(sqlite3.connect(tmp_path / "prefect.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'other'")
    assert not database.create(tmp_path)
    assert "other" in database.state(tmp_path)


def test_prefect_makes_a_database_that_is_elsewhere_or_older(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PREFECT_API_DATABASE_CONNECTION_URL", f"sqlite:///{tmp_path}/other.db")
        assert not database.create(tmp_path)
    monkeypatch.setattr(database, "SCHEMA", database.SCHEMA.with_stem("unknown"))
    assert not database.create(tmp_path)
    assert not (tmp_path / "prefect.db").exists()


@pytest.mark.slow
def test_it_equals_the_result_of_prefects_migrations(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    ours.mkdir()
    database.create(ours)
    upgrade = [sys.executable, "-m", "prefect", "server", "database", "upgrade", "--yes"]
    env = os.environ | {"PREFECT_HOME": str(theirs)}
    subprocess.run([*upgrade, "--revision", database.SCHEMA.stem], env=env, check=True)
    assert contents(ours) == contents(theirs)
