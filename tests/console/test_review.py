"""Teaching a detector from the console: which frames it lists, the pen, and the way to a promotion."""

import io
import uuid

import pytest
from PIL import Image
from playwright.sync_api import expect

from softgrip.errors import InputError
from softgrip.models.store import ModelStore
from softgrip.rpc.channel import calling, open_channel
from softgrip.storage.blobs import FolderBlobs
from softgrip.storage.frame_store import FrameStore
from softgrip.v1 import vision_pb2
from softgrip.v1.command_pb2 import PICK_STATE_MISSED
from softgrip.v1.common_pb2 import REASON_NO_CONTACT
from softgrip.v1.labels_pb2 import KeepFrameRequest
from softgrip.v1.labels_pb2_grpc import LabelServiceStub
from tests.picks import a_pick
from tests.support import berry_scene

LABEL = {"meaning": "damaged", "centre_x": 0.5, "centre_y": 0.25, "width": 0.125, "height": 0.5}


def png(seed):
    data = io.BytesIO()
    Image.fromarray(berry_scene((2, 0), seed=seed).rgb).save(data, "PNG")
    return data.getvalue()


def upload(served, crop, *photos):
    files = [("photos", (f"{n}.png", photo)) for n, photo in enumerate(photos)]
    return served.api.post(f"/review/{crop}/photos", files=files)


def listed(served, crop):
    return [
        (each["frame_id"], each["listing"]) for each in served.api.get(f"/review/{crop}").json()["frames"]
    ]


def test_doubtful_frames_come_first_and_labelled_ones_outlive_the_rest(served):
    blobs = FolderBlobs(served.home / "models")
    frames = FrameStore(blobs, hours=1, megabytes=100)
    plain, disputed, missed, expired, other_crop = picks = [a_pick() for _ in range(5)]
    for pick in picks:
        pick.crop = "blueberry" if pick is other_crop else "tomato"
        pick.frame_id = uuid.uuid4().hex
        if pick is not expired:
            frames.put(pick.frame_id, vision_pb2.Image(encoded=png(0)))
    disputed.fruit.warning = "it is classed as mature, but its colour is unripe"
    missed.result.state = PICK_STATE_MISSED
    missed.result.reason = REASON_NO_CONTACT
    served.add(picks)
    assert listed(served, "tomato") == [
        (missed.frame_id, "met_nothing"),
        (disputed.frame_id, "disagreement"),
        (plain.frame_id, "sample"),
    ]

    path = f"/review/tomato/frames/{missed.frame_id}"
    served.api.post(path, json={"labels": [LABEL]}).raise_for_status()
    FrameStore(blobs, hours=0, megabytes=0).prune()
    assert listed(served, "tomato") == [(missed.frame_id, "labelled")]
    assert served.api.get(path).json().items() >= {"labels": [LABEL], "drafted": False, "kept": True}.items()
    assert Image.open(io.BytesIO(served.api.get(f"{path}/picture").content)).size == (640, 480)
    assert served.api.get(f"/review/tomato/frames/{plain.frame_id}").status_code == 404
    assert "label 5 frames or more" in served.api.post("/review/tomato/train").json()["detail"]


def test_one_bad_photo_is_named_and_none_is_kept(served):
    refused = upload(served, "strawberry", png(1), b"not a picture")
    assert (refused.status_code, refused.json()["detail"][:6]) == (422, "1.png:")
    assert listed(served, "strawberry") == []


@pytest.mark.parametrize(
    ("change", "stored", "shown"),
    [
        ({"centre_x": 1e-9}, "4 0.000000 0.25 0.125 0.5", [LABEL | {"centre_x": 0.0001}]),
        ({"centre_y": 1e-9}, "4 0.5 0.000000 0.125 0.5", [LABEL | {"centre_y": 0.0001}]),
        ({"width": 1e-9}, "4 0.5 0.25 0.000000 0.5", [LABEL | {"width": 0.0001}]),
        ({"height": 1e-9}, "4 0.5 0.25 0.125 0.000000", [LABEL | {"height": 0.0001}]),
        ({"meaning": "stem"}, "3 0.5 0.25 0.125 0.5", []),
        ({"meaning": "ignore"}, "5 0.5 0.25 0.125 0.5", []),
    ],
)
def test_no_label_makes_its_frame_unreadable(served, change, stored, shown):
    """Each is now refused. `stored` is what 1ac6a91 made of it."""
    (frame_id,) = upload(served, "strawberry", png(2)).json()["frame_ids"]
    path = f"/review/strawberry/frames/{frame_id}"
    labels = {"labels": [LABEL | change]}
    request = KeepFrameRequest(crop="strawberry", frame_id=frame_id, labels=labels)
    try:
        assert served.api.post(path, json=labels).status_code == 422
        with open_channel(served.daemon.address) as channel, pytest.raises(InputError), calling("it"):
            LabelServiceStub(channel).KeepFrame(request)

        (served.home / f"models/labels/v1/strawberry/{frame_id}.txt").write_text(stored)
        assert served.api.get(path).json()["labels"] == shown
        served.api.post(path, json={"labels": shown}).raise_for_status()
        assert served.api.get(path).json()["labels"] == shown
    finally:
        served.api.delete(path)


@pytest.mark.parametrize(("ripe", "cause"), [(range(4), "newest 1 of the 5"), ([4], "older 4 of the 5")])
def test_train_is_refused_at_once_unless_both_parts_show_ripe_fruit(served, ripe, cause):
    ids = upload(served, "strawberry", *map(png, range(10, 15))).json()["frame_ids"]
    paths = [f"/review/strawberry/frames/{frame_id}" for frame_id in ids]
    for number, path in enumerate(paths):
        label = LABEL | {"meaning": "mature" if number in ripe else "immature"}
        served.api.post(path, json={"labels": [label]}).raise_for_status()
    refused = served.api.post("/review/strawberry/train")
    for path in paths:
        served.api.delete(path)
    assert (refused.status_code, cause in refused.json()["detail"]) == (422, True)
    assert not served.api.get("/jobs").json()["jobs"]


def test_labelled_frames_train_a_detector_that_is_compared_and_waits(served, page):
    for frame_id in upload(served, "blueberry", *map(png, range(4, 9))).json()["frame_ids"]:
        path = f"/review/blueberry/frames/{frame_id}"
        served.api.post(path, json={"labels": served.api.get(path).json()["labels"]}).raise_for_status()
    job = served.api.post("/review/blueberry/train", json={"steps": 1}).json()
    page.goto("/#/review/blueberry")
    training = page.get_by_role("link", name="A training is")
    expect(training).to_be_visible()
    expect(page.get_by_role("button", name="Train")).to_have_count(0)
    training.click()
    offered = page.get_by_role("row", name="Ripe fruit offered")
    expect(offered).to_be_visible(timeout=300_000)
    job = served.api.get(f"/jobs/{job['job_id']}").json()
    counts = [job["comparison"][f"{model}_counts"] for model in ("candidate", "active")]
    assert [each["ripe"] for each in counts] == [1, 1]
    expect(offered.get_by_role("cell")).to_have_text(
        ["Ripe fruit offered", *(f"{each['ripe_offered']} of 1" for each in counts)]
    )
    assert job["note"].endswith("of 1 ripe fruit, against 1.")
    assert job["comparison"]["active_unsafe"] == 0  # as it was measured, and not the share that is tolerated
    assert (job["model"].partition("@")[0], job["active"]) == ("vision/blueberry", False)
    assert (
        job["comparison"]["active_model"]
        == ModelStore(served.home / "models").load("vision", "blueberry").ref
    )


def test_damage_alone_is_taught_from_the_page(served, page):
    for frame_id in upload(served, "blueberry", *map(png, range(20, 25))).json()["frame_ids"]:
        path = f"/review/blueberry/frames/{frame_id}"
        served.api.post(path, json={"labels": served.api.get(path).json()["labels"]}).raise_for_status()
    page.goto("/#/review/blueberry")
    page.get_by_role("button", name="Teach damage only").click()
    expect(page.get_by_role("row", name="Ripe fruit offered")).to_be_visible(timeout=100_000)
    job = served.api.get(f"/jobs/{page.url.rpartition('/')[2]}").json()
    store = ModelStore(served.home / "models")
    taught = store.load(*job["model"].split("/"))
    assert taught.files["detector.onnx"] == store.load("vision", "blueberry").files["detector.onnx"]
    assert ("soundness.json" in taught.files, job["active"]) == (True, False)
