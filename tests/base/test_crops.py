from pathlib import Path

import pytest

from softgrip.errors import InputError
from softgrip.models.crops import CropStore
from softgrip.models.store import ModelStore


def friction(home, name, files=True):
    return CropStore(ModelStore(home / "models"), home if files else None).get(name).friction


def blueberry_with(cli, value):
    return cli.text("crops", "show", "blueberry").replace(
        "friction = { value = 0.3", f"friction = {{ value = {value}"
    )


def test_a_users_crop_must_say_where_each_figure_is_from(home, cli):
    text = blueberry_with(cli, 0.4)
    (home / "crops").mkdir(parents=True)
    (home / "crops/haskap.toml").write_text(text)
    assert friction(home, "Haskap") == 0.4
    (home / "crops/haskap.toml").write_text(text.replace('0.4, basis = "assumed"', "0.4"))
    with pytest.raises(InputError, match=r"friction.*basis"):
        friction(home, "haskap")


def test_a_published_crop_reaches_a_machine_without_the_file_and_rolls_back(home, cli):
    Path("Blueberry.toml").write_text(blueberry_with(cli, 0.5))
    assert "is in use" in cli.text("crops", "publish", "Blueberry.toml")
    assert friction(home, "blueberry", files=False) == 0.5
    cli.text("crops", "rollback", "blueberry")
    assert friction(home, "blueberry", files=False) == 0.3


def test_a_file_overrides_the_store_and_publishing_says_so(home, cli):
    Path("new.toml").write_text(blueberry_with(cli, 0.5))
    (home / "crops").mkdir()
    (home / "crops/blueberry.toml").write_text(blueberry_with(cli, 0.4))
    assert "overrides it" in cli.text("crops", "publish", "new.toml", "--name", "blueberry")
    assert (friction(home, "blueberry"), friction(home, "blueberry", files=False)) == (0.4, 0.5)


def test_a_bad_crop_is_never_stored(cli):
    Path("haskap.toml").write_text(blueberry_with(cli, -1))
    assert "friction" in cli.error("crops", "publish", "haskap.toml")
    assert "haskap" not in [crop["name"] for crop in cli.json("crops", "list")["crops"]]
