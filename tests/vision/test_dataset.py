"""Data sets as labelling tools export them. Photo N has one box of class 0, and its red level is 20 N."""

import json
from pathlib import Path

import pytest
from PIL import Image

from softgrip.errors import InputError
from softgrip.formats.frames import MATURITIES, load_frame
from softgrip_vision.training.dataset import load_splits

ROOT = Path("set")
RIPE_FIRST = "ripe\nsemi-ripe\nunripe\n"


def write(files):
    for name, text in files.items():
        (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
        (ROOT / name).write_text(text)


def photos(folder, numbers, labels=None, line="0 0.5 0.5 0.25 0.5", name="{}"):
    (ROOT / folder).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.new("RGB", (40, 20), (20 * number, 0, 0)).save(ROOT / folder / f"{name.format(number)}.PNG")
        if line:
            write({f"{labels or folder.replace('images', 'labels')}/{name.format(number)}.txt": line})


def coco(numbers, folder="", **annotation):
    annotation = {"category_id": 7, "bbox": [15, 5, 10, 10]} | annotation
    return json.dumps(
        {
            "images": [
                {"id": n, "file_name": f"{folder}{n}.PNG", "width": 40, "height": 20} for n in numbers
            ],
            "categories": [{"id": 0, "name": "berries"}, {"id": 7, "name": "Ripe"}],
            "annotations": [{"image_id": n, **annotation} for n in numbers],
        }
    )


def numbers(**meanings):
    """Of the train and the val photos, having checked that each box is the ripe one."""
    splits = load_splits(ROOT, meanings)
    for photo in splits["train"] + splits["val"]:
        assert photo.truth.maturity.tolist() == [2]
        assert photo.truth.boxes_px[0] == pytest.approx([15, 5, 25, 15])
    return [[photo.pixels()[0, 0, 0] // 20 for photo in splits[split]] for split in ("train", "val")]


@pytest.mark.parametrize(
    "files",
    [
        {"classes.txt": RIPE_FIRST},
        {"labels/classes.txt": RIPE_FIRST.replace("\n", "\r\n")},
        {"obj.names": RIPE_FIRST},
        {"data.yaml": "names: [Ripe, Semi-Ripe, Unripe]"},
        {"dataset.yaml": "names:\n  2: unripe\n  0: ripe\n  1: semi_ripe"},
        {"config/Farm.YML": "names: {'0': mature}", "classes.txt": RIPE_FIRST},
    ],
)
def test_class_names_are_read_wherever_tools_put_them(files):
    photos("images", range(5))
    write(files)
    assert numbers() == [[0, 1, 2, 3], [4]]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no classes.txt.*--class '0=MEANING'"),
        ({"classes.txt": "reif\nunreif"}, "--class 'reif=MEANING'"),
        ({"classes.txt": "red\nblue"}, "--class 'red=MEANING'"),
        ({"classes.txt": RIPE_FIRST, "data.yaml": "names: [unripe, ripe]"}, "class 0 is 'ripe' in"),
        ({"data.yaml": "names: {1: ripe}"}, "line 1: the class"),
        ({"data.yaml": "names: ripe"}, "must list the classes"),
        ({"data.yaml": "names: [ripe]\nkpt_shape: [1, 2]"}, "keypoint"),
        ({"data.yaml": "names: [ripe]\ntrain: images\nval: ../elsewhere"}, "val: ../elsewhere has no photos"),
        ({"data.yaml": "names: [ripe]\ntrain: images\nval: /other/set/images"}, "no photos are left"),
    ],
)
def test_nothing_is_assumed(files, cause):
    photos("images", range(5))
    write(files)
    with pytest.raises(InputError, match=cause):
        load_splits(ROOT)


def test_own_names_are_mapped_and_can_be_stems_or_nothing():
    lines = "0 .5 .5 .25 .5\n1 .1 .1 .1 .1\n2 .9 .9 .1 .1"
    photos("images", range(5), line=lines)
    write({"classes.txt": "Grade 1\nGrade 2\nstalk\nunused"})
    meanings = {"grade_1": "ripe", "Grade 2": "ignore", "stalk": "stem"}
    assert numbers(**meanings) == [[0, 1, 2, 3], [4]]
    assert load_splits(ROOT, meanings)["val"][0].stems_px.tolist() == [pytest.approx([34, 17, 38, 19])]


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "train: images/b\nval: images/a"},
        {"data.yaml": "train: ../images/b\nval: [./images/a/]\ntest: ../missing/images"},
        {"data.yaml": "path: /home/someone/berries\ntrain: images/b\nval: images/a\ntest:"},
        {"data.yaml": "path: images\ntrain: b\nval: a"},
        {"data.yaml": "train: C:\\data\\images\\B\nvalid: C:\\data\\images\\A"},
        {"data.yaml": "train: images\nval: images/a"},
        {"data.yaml": "val: images/a"},
        {"data.yaml": "train: images\nval: held.txt", "held.txt": "./images/a/0.PNG\n\n/x/images/a/1.PNG\n"},
        {"train.txt": "data/images/b/2.PNG\ndata/images/b/3.PNG", "val.txt": "0.PNG\n1.PNG"},
        {"manifest.csv": "Image;Split\n0.png;val\n1.png;Valid\n2.png;train\nb/3.png;train"},
    ],
)
def test_the_stated_split_is_kept(files):
    photos("images/a", [0, 1])
    photos("images/b", [2, 3])
    write({"classes.txt": RIPE_FIRST, **files})
    assert numbers() == [[2, 3], [0, 1]]


def test_two_statements_of_the_split_must_agree():
    photos("images/a", [0])
    photos("images/b", [1])
    write({"data.yaml": "names: [ripe]\ntrain: images/a\nval: images/b"})
    write({"manifest.csv": "image,split\n0.png,val\n1.png,train"})
    with pytest.raises(InputError, match="disagree"):
        load_splits(ROOT)


@pytest.mark.parametrize("layout", ["images/{}", "{}/images", "images/{}2017", "obj_{}_data"])
def test_folder_names_give_the_split(layout):
    photos(layout.format("train"), [1, 2], line="0 .375 .25 .625 .25 .5 .75")
    photos(layout.format("val"), [0])
    write({"classes.txt": RIPE_FIRST})
    assert numbers() == [[1, 2], [0]]


def test_copies_of_a_held_out_photo_are_not_trained_on():
    photos("train/images", [0, 1])
    photos("train/images", [2], name="bush_jpg.rf.{}")
    photos("valid/images", [0], name="again")
    photos("valid/images", [3], name="bush_jpg.rf.{}")
    write({"classes.txt": RIPE_FIRST})
    assert numbers() == [[1], [0, 3]]


@pytest.mark.parametrize(
    ("train", "val", "files"),
    [
        (
            "train",
            "valid",
            {"train/_annotations.coco.json": coco([1, 2]), "valid/_annotations.coco.json": coco([0])},
        ),
        (
            "images",
            "images",
            {
                "annotations/instances_Train.json": coco(
                    [1, 2], bbox=[], segmentation=[[15, 5, 25, 5, 20, 15]]
                ),
                "annotations/instances_Validation.json": coco([0], "..\\upload\\1\\"),
            },
        ),
    ],
)
def test_coco(train, val, files):
    photos(train, [1, 2, 3], line=None)  # 3 was never labelled, so it may show fruit
    photos(val, [0], line=None)
    write(files)
    assert numbers() == [[1, 2], [0]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (coco([0, 1]), "names '1.PNG'"),
        (coco([0], category_id=3), "not COCO"),
        (coco([0], bbox=[500, 5, 10, 10]), "outside"),
        (coco([0])[:-9], "not COCO"),
        (coco([0]).replace('"width": 40', '"width": 30'), "is for 30 × 20"),
        ("[]", "no labelled photos"),
    ],
)
def test_bad_coco_names_its_fault(text, cause):
    photos("images", [0], line=None)
    write({"result.json": text})
    with pytest.raises(InputError, match=cause):
        load_splits(ROOT)


def test_given_boxes_follow_the_names_beside_them():
    photos("images", [0], line="0 .1 .1 .1 .1\n1 .5 .5 .1 .1\n2 .9 .9 .1 .1")
    write({"classes.txt": "peduncle\nripe\nunripe"})
    frame = load_frame(ROOT / "images/0.PNG", boxes=ROOT / "labels/0.txt")
    assert [MATURITIES.index(box.maturity) for box in frame.boxes.boxes] == [2, 0]
