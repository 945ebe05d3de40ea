from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from softgrip.crops import parse_crop
from softgrip_sim.scene import random_berry, render
from softgrip_vision.training.dataset import load_splits
from softgrip_vision.training.evaluate import CLASSES
from tests.support import berry_scene, save_scene

ANSWERS = {
    "--diameter-min-mm": 18,
    "--diameter-max-mm": 32,
    "--shape-ratio": 1.4,
    "--ripe-colour": "Orange",
    "--ceiling-n": 6,
    "--detachment-n": 1,
}


def new(name, **changes):
    return "crops", "new", name, *(part for pair in (ANSWERS | changes).items() for part in pair)


def test_a_new_crop_is_rendered_measured_and_picked_as_itself(cli):
    started = cli.json(*new("Kumquat"), "--basis", "measured")
    assert ("friction" in started["assumed"], "ceiling_n" in started["assumed"]) == (True, False)
    text = cli.text("crops", "show", "kumquat")
    assert "blueberry" not in text
    crop, rng = parse_crop("kumquat", text, ""), np.random.default_rng(0)
    berry = random_berry(rng, np.array([0, 0, 150.0]), 2, 24, crop=crop)
    image, boxes = save_scene(render(rng, [berry], crop=crop))
    assert "no detector yet" in cli.error("detect", image, "--crop", "kumquat")
    options = "--crop", "kumquat", "--boxes", boxes, "--mm-per-px", 0.25, "--hold-s", 0.1
    (pick,) = cli.json("pick", image, *options)["picks"]
    assert (pick["outcome"], pick["limit_n"], "hardness_n" in pick) == ("picked", 6, False)
    assert (pick["diameter_mm"], pick["maturity_score"] > 0.8) == (pytest.approx(24, abs=1), True)


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("tomato", {}, "already"),
        ("../x", {}, "crop"),
        ("x", {"--ceiling-n": "nan"}, "ceiling_n"),
        ("x", {"--diameter-min-mm": 40}, "diameter_min_mm"),
        ("x", {"--ripe-colour": "mauve"}, "one of red"),
    ],
)
def test_a_bad_answer_writes_nothing(cli, home, name, changes, cause):
    assert cause in cli.error(*new(name, **changes))
    assert not (home / "crops").exists()


@pytest.mark.parametrize("kind", ["yolo", "coco"])
def test_drafted_labels_read_back_as_they_were_found(cli, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(berry_scene((2, 0)).rgb).save("turned.jpg", exif=exif)
    command = "detect", "turned.jpg", "--labels", "drafts", "--labels-format", kind
    found = cli.json(*command)["images"][0]["fruits"]
    (photo,) = load_splits(Path("drafts"))["train"]
    assert photo.truth.boxes_px == pytest.approx(np.array([fruit["box_px"] for fruit in found]), abs=0.2)
    assert [CLASSES[maturity] for maturity in photo.truth.maturity] == [fruit["maturity"] for fruit in found]
    assert {0, 2} <= set(photo.truth.maturity)
    assert Image.open("drafts/images/turned.jpg").size == (480, 640)
    assert "not empty" in cli.error(*command)


def test_a_class_that_the_colour_contradicts_is_flagged(cli):
    image, boxes = save_scene(berry_scene((2, 0, 2)))
    boxes.write_text(
        "".join(f"{n}{line[1:]}\n" for n, line in zip("022", boxes.read_text().splitlines(), strict=True))
    )
    fruits = cli.json("measure", image, "--boxes", boxes)["fruits"]
    assert ["warning" in fruit for fruit in fruits] == [True, True, False]
    assert "Check fruit 1: it is classed as immature" in cli.text("measure", image, "--boxes", boxes)


def test_a_provider_that_is_missing_is_an_error(cli, monkeypatch):
    image, _ = save_scene(berry_scene())
    monkeypatch.setenv("SOFTGRIP_ONNX_PROVIDERS", "cpu")
    monkeypatch.setenv("SOFTGRIP_ONNX_THREADS", "2")
    assert len(cli.json("measure", image)["fruits"]) == 2
    monkeypatch.setenv("SOFTGRIP_ONNX_PROVIDERS", "Abacus, CPUExecutionProvider")
    assert "has no Abacus" in cli.error("measure", image)


def test_trays_become_one_table_in_reading_order(cli):
    rng = np.random.default_rng(0)
    places = [(-25, -20, 14), (0, -23, 16), (25, -19, 18), (-20, 18, 20), (15, 15, 15)]  # x, y and diameter
    tray = [random_berry(rng, np.array([x, y, 120.0]), 2, size, 0.7) for x, y, size in places]
    photos = save_scene(render(rng, tray), "tray")[0], save_scene(berry_scene((2,)), "lone")[0]
    Path("samples.csv").write_text("sample,treatment\ntray,cold\nlone,warm\n")
    options = "--mm-per-px", 0.2, "--samples", "samples.csv", "--out", "sizes.csv", "--annotate", "seen"
    result = cli.json("measure", *photos, *options)
    sizes = {fruit["sample"]: fruit["diameter_mm"] for fruit in result["fruits"]}
    expected = {"tray-1": 14, "tray-2": 16, "tray-3": 18, "tray-4": 20, "tray-5": 15, "lone": 17}
    assert sizes == pytest.approx(expected, abs=1)
    assert [group["count"]["diameter_mm"] for group in result["treatments"]] == [5, 1]
    assert Path("sizes.csv").read_text().startswith("sample,treatment,file,")
    assert Path("seen/tray-seen.jpg").exists()
    assert "one photo" in cli.error("measure", *photos, "--boxes", "tray.txt")
