"""One contract for the model store, in a folder and on S3."""

import zipfile
from pathlib import Path

import boto3
import numpy as np
import pytest
from moto.server import ThreadedMotoServer

from softgrip.errors import InputError, SoftgripError, UnavailableError
from softgrip.models import datasets, loaded
from softgrip.models.loaded import LoadedModels
from softgrip.models.store import SHIPPED, ModelStore
from tests.support import BERRIES


@pytest.fixture(params=["folder", "s3"])
def store(request, home, monkeypatch):
    monkeypatch.setattr(loaded, "FRESH_S", 0)
    if request.param == "folder":
        yield ModelStore(home)
        return
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint, bucket = "http://{}:{}".format(*server.get_host_and_port()), f"bucket-{abs(hash(home))}"
    settings = {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "ALLOW_HTTP": "true",
    }
    for name, value in (settings | {"REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys).create_bucket(Bucket=bucket)
    yield ModelStore(f"s3://{bucket}/softgrip")
    server.stop()


def publish(store, content, name="mine"):
    return store.publish("hardness", name, {"w": content}, seen=["row"], config={}, metrics={}, card="card")


def served(store):
    loaded = LoadedModels(store, "hardness", lambda model: int(model.files["w"]))
    return lambda: loaded.get("mine")[1]


def test_a_later_version_waits_to_be_promoted_and_can_be_rolled_back(store):
    first, now = publish(store, b"1"), served(store)
    second = publish(store, b"2")
    assert (now(), set(store.versions("hardness")["mine"])) == (1, {first.version, second.version})
    store.activate(second)
    assert (now(), store.load("hardness", f"mine@{first.version}")) == (2, first)
    assert (store.roll_back("hardness", "mine"), now()) == (first, 1)
    with pytest.raises(InputError, match="no earlier version"):
        store.roll_back("hardness", "mine")


def test_a_shipped_model_is_the_first_version_of_its_name(store):
    shipped, mine = store.load("hardness", "blueberry"), publish(store, b"1", "blueberry")
    assert store.is_active(shipped)
    store.activate(mine)
    assert store.roll_back("hardness", "blueberry") == shipped


@pytest.mark.parametrize("file", ["w", "manifest.json", None])
def test_a_corrupt_version_leaves_the_old_one_serving(store, file):
    publish(store, b"1")
    now = served(store)
    assert now() == 1
    store.activate(broken := publish(store, b"2" if file else b"whole, but not a model"))
    if file:
        store.blobs.put(f"hardness/mine/{broken.version}/{file}", b"3")
        with pytest.raises(SoftgripError, match="damaged"):
            store.load("hardness", "mine")
    assert now() == 1


@pytest.mark.parametrize("writes", range(4))
def test_a_publication_cut_short_is_not_seen(store, monkeypatch, writes):
    put, allowed = store.blobs.put, iter(range(writes))

    def failing(key, data):
        if next(allowed, None) is None:
            raise UnavailableError("cut")
        put(key, data)

    monkeypatch.setattr(store.blobs, "put", failing)
    with pytest.raises(UnavailableError):
        publish(store, b"1")
    assert store.names("hardness") == ["blueberry"]


def test_a_dataset_round_trips_and_cannot_escape(store, tmp_path):
    datasets.pack(BERRIES, archive := Path("a.zip"))
    with zipfile.ZipFile(archive, "a") as packed:
        packed.writestr("../../../escaped", "x")
    datasets.require(store.blobs, dataset_id := datasets.put(store.blobs, archive))
    assert datasets.fetch(store.blobs, dataset_id, tmp_path / "cache").read_bytes() == BERRIES.read_bytes()
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize("name", ["../x", "/etc", "", "a/b", ".hidden", "a\n", "x" * 65, "blueberry@../x"])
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
    assert all("## Data" in store.load(kind, name).card for kind, names in shipped.items() for name in names)
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*")) < 25e6


def test_promotion_is_refused_to_the_less_safe_and_the_less_accurate(cli):
    def table(name, factor, seed):
        rows = np.loadtxt(BERRIES, delimiter=",", skiprows=1, usecols=range(3))
        rows[:, 2] *= factor * np.random.default_rng(seed).lognormal(0, 0.01, len(rows))
        np.savetxt(name, rows, delimiter=",", header="diameter_mm,thickness_mm,hardness_n", comments="")
        return name

    def calibrate(factor):
        return cli.json("hardness", "calibrate", table("lab.csv", factor, 0), "--name", "blueberry")

    shipped, unseen = cli.json("models", "show", "hardness/blueberry")["model"], table("unseen.csv", 1, 1)
    for factor, objection in ((1.5, "less safe"), (0.6, "less accurate")):
        trained = calibrate(factor)
        assert trained["active"]  # it is the better one for its own fruit
        assert cli.json("hardness", "predict", unseen)["model"] == trained["model"]
        assert cli.json("models", "rollback", "hardness/blueberry")["model"] == shipped
        refused = cli("models", "promote", trained["model"], unseen)
        assert (refused.code, objection in refused.err) == (1, True)
    assert cli.json("models", "promote", "hardness/blueberry", "lab.csv")["model"] == trained["model"]
    assert "KIND/NAME" in cli.error("models", "show", "blueberry")
