"""The database."""

import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from softgrip.db import open_database
from softgrip.db.schema import metadata
from softgrip.errors import SoftgripError


def test_migrations_build_the_schema(engine):
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_newer_database_is_left_alone(home):
    open_database(home / "records.sqlite").dispose()
    with closing(sqlite3.connect(home / "records.sqlite")) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SoftgripError, match="newer softgrip"):
        open_database(home / "records.sqlite")
