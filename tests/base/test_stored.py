"""Models, crops and the database."""

import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from softgrip.crops import load_crop
from softgrip.db import open_database
from softgrip.db.schema import metadata
from softgrip.errors import InputError, SoftgripError
from softgrip.store import SHIPPED, LoadedModels, ModelStore
from tests.support import ROOT


def publish(store, content):
    return store.publish("hardness", "mine", {"w": content}, config={}, metrics={}, card="card")


def test_publishing_switches_the_version_and_keeps_the_old_one(home):
    store = ModelStore(home)
    loaded = LoadedModels(store, "hardness", lambda model: model.files["w"])
    first = publish(store, b"1")
    assert loaded.get("mine")[1] == b"1"
    assert publish(store, b"2").ref != first.ref
    assert loaded.get("mine")[1] == b"2"
    assert (first.folder / "w").read_bytes() == b"1"


def test_a_damaged_model_is_refused(home):
    (publish(ModelStore(home), b"1").folder / "w").write_bytes(b"2")
    with pytest.raises(SoftgripError, match="checksum"):
        ModelStore(home).load("hardness", "mine")


@pytest.mark.parametrize("name", ["../x", "/etc", "", "a/b", ".hidden", "a\n", "x" * 65])
def test_a_name_cannot_be_a_path(home, name):
    with pytest.raises(InputError, match="must be 1 to 64"):
        ModelStore(home).load("hardness", name)


def test_shipped_models_are_whole_small_and_have_cards(home):
    store = ModelStore(home)
    shipped = {kind: store.names(kind) for kind in ("vision", "hardness", "relaxation")}
    assert shipped == {
        "vision": ["blueberry", "tomato"],
        "hardness": ["blueberry"],
        "relaxation": ["general"],
    }
    for kind, names in shipped.items():
        for name in names:
            assert "## Data" in (store.load(kind, name).folder / "card.md").read_text()
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*")) < 25e6


def test_a_users_crop_must_say_where_each_figure_is_from(home):
    text = (ROOT / "src/softgrip/data/crops/blueberry.toml").read_text()
    (home / "crops").mkdir(parents=True)
    (home / "crops/haskap.toml").write_text(text)
    assert load_crop("Haskap", home).friction == load_crop("blueberry").friction
    (home / "crops/haskap.toml").write_text(text.replace('0.3, basis = "assumed"', "0.3"))
    with pytest.raises(InputError, match=r"friction.*basis"):
        load_crop("haskap", home)


def test_migrations_build_the_schema(home):
    engine = open_database(home / "records.sqlite")
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    engine.dispose()


def test_a_newer_database_is_left_alone(home):
    open_database(home / "records.sqlite").dispose()
    with closing(sqlite3.connect(home / "records.sqlite")) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SoftgripError, match="newer softgrip"):
        open_database(home / "records.sqlite")
