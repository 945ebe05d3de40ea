"""One rule for all that is not a record: it leaves the reserve, and pictures and cases give way to it."""

import shutil
import time
import zipfile
from pathlib import Path

import pytest

from softgrip.errors import UnavailableError
from softgrip.formats.classes import MATURE
from softgrip.formats.yolo import YoloBox
from softgrip.models.notes import Note, write_note
from softgrip.models.store import ModelStore, build_model
from softgrip.storage import datasets
from softgrip.storage.blobs import FolderBlobs
from softgrip.storage.frame_store import FrameStore
from softgrip.storage.label_store import LabelStore
from softgrip.storage.room import give_way
from softgrip.v1.vision_pb2 import Image
from softgrip_gateway.journal import Entry, Journal
from tests.picks import a_pick

# In the order that they give way.
EXPENDABLE = [
    "cases/recent/v1/a",
    "frames/unsent-v1/b",
    "frames/v1/a",
    "cases/others/v1/a",
    "cases/failed/v1/a",
]


@pytest.fixture
def leave(tmp_path, monkeypatch):
    """Call it to make the disk so small that just so many bytes are free beyond the reserve."""
    usage = shutil.disk_usage(tmp_path)._replace(total=10**12)
    monkeypatch.setattr("softgrip.storage.room._SPARE_BYTES", 0)

    def used_bytes():
        return sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())

    def leave(free_bytes):
        size_bytes = 10**9 + used_bytes() + free_bytes
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=size_bytes - used_bytes()))

    return leave


@pytest.fixture
def blobs(home):
    blobs = FolderBlobs(home)
    for key in EXPENDABLE:
        blobs.put(key, bytes(1000))
        time.sleep(0.01)
    return blobs


@pytest.mark.parametrize("key", ["labels/v1/a/b.jpg", "datasets/a.zip", "vision/a/b/c.onnx", "frames/v1/c"])
def test_pictures_and_cases_give_way_in_order_but_not_to_what_cannot_fit(blobs, leave, key):
    leave(500)
    with pytest.raises(UnavailableError, match="left for records"):
        blobs.put(key, bytes(5501))
    assert list(filter(blobs.exists, [*EXPENDABLE, key])) == EXPENDABLE
    blobs.put(key, bytes(2500))
    assert list(filter(blobs.exists, [*EXPENDABLE, key])) == [*EXPENDABLE[2:], key]


def test_they_give_way_to_records_and_no_new_one_is_kept(blobs, leave):
    leave(-1500)
    give_way(blobs.root)
    assert list(filter(blobs.exists, EXPENDABLE)) == EXPENDABLE[2:]
    leave(-9000)
    frames = FrameStore(blobs, hours=1, megabytes=1)
    frames.put("c", Image(encoded=b"c"))
    assert blobs.listing("frames") == blobs.listing("cases") == []


def test_the_model_in_use_can_be_changed_and_a_limit_lowered_inside_the_reserve(home, leave):
    store = ModelStore(home)
    about = {"seen": [], "config": {}, "metrics": {}, "card": ""}
    detector = store.publish(build_model("vision", "blueberry", {"a": b"a"}, **about))
    leave(-1000)
    store.activate(detector)
    write_note(store.blobs, detector.ref, Note(kind="objection", against="", text="worse"))
    assert store.roll_back("vision", "blueberry").shipped
    for kind in "hardness", "crop", "assignments":
        assert store.is_active(store.publish(build_model(kind, "new", {"a": b"a"}, **about)))
    with pytest.raises(UnavailableError, match="left for records"):
        store.publish(build_model("vision", "new", {"a": b"a"}, **about))


def test_nor_is_a_dataset_packed_or_unpacked_into_it(home, leave):
    blobs = FolderBlobs(home)
    labels = LabelStore(blobs, "blueberry")
    for name in "abcde":
        labels.keep(name, b"\xff\xd8" + bytes(100_000))
        labels.label(name, [YoloBox(MATURE, 0.5, 0.5, 0.1, 0.1)], replacing=None)
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("table.csv", bytes(100_000))
    dataset_id = datasets.put(blobs, Path("a.zip"))
    leave(50_000)
    for write in labels.pack, lambda: datasets.fetch(blobs, dataset_id, home / "cache"):
        with pytest.raises(UnavailableError, match="left for records"):
            write()
    assert list((home / "cache").iterdir()) == []


def test_nor_are_picks_exported_into_it(home, leave, cli):
    journal = Journal(home / "gateways" / "r.sqlite")
    journal.save(Entry(a_pick()))
    journal.close()
    leave(10)
    assert "left for records" in cli.error("picks", "--csv", "picks.csv")
    assert not Path("picks.csv").exists()
