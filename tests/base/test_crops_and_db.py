"""Crops and the database."""

import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from softgrip.crops import load_crop
from softgrip.db import open_database
from softgrip.db.schema import metadata
from softgrip.errors import InputError, SoftgripError
from tests.support import ROOT


def test_a_users_crop_must_say_where_each_figure_is_from(home):
    text = (ROOT / "src/softgrip/data/crops/blueberry.toml").read_text()
    (home / "crops").mkdir(parents=True)
    (home / "crops/haskap.toml").write_text(text)
    assert load_crop("Haskap", home).friction == load_crop("blueberry").friction
    (home / "crops/haskap.toml").write_text(text.replace('0.3, basis = "assumed"', "0.3"))
    with pytest.raises(InputError, match=r"friction.*basis"):
        load_crop("haskap", home)


def test_migrations_build_the_schema(engine):
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_newer_database_is_left_alone(home):
    open_database(home / "records.sqlite").dispose()
    with closing(sqlite3.connect(home / "records.sqlite")) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SoftgripError, match="newer softgrip"):
        open_database(home / "records.sqlite")
