from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from softgrip.errors import InputError
from softgrip.models.store import ModelStore
from softgrip_sim.scene import random_berry, render
from softgrip_vision.boxes import Detections, iou
from softgrip_vision.detector import Detector
from softgrip_vision.training import fit, network
from softgrip_vision.training.augment import Augmenter
from softgrip_vision.training.dataset import load_splits
from softgrip_vision.training.evaluate import score
from tests.support import berry_scene, yolo_text


@pytest.fixture
def weights(home):
    return ModelStore(home).load("vision", "blueberry").files["detector.onnx"]


def write_dataset(images="images", labels="labels", seeds=range(5)):
    for seed in seeds:
        scene = berry_scene((2, 1, 0), seed=seed)
        for folder in (images, labels):
            Path("set", folder).mkdir(parents=True, exist_ok=True)
        Image.fromarray(scene.rgb).save(f"set/{images}/{seed}.JPG")
        Path(f"set/{labels}/{seed}.txt").write_text(yolo_text(scene))
    return Path("set")


def test_each_class_is_found_once(weights):
    scene = berry_scene((2, 1, 0))
    found = Detector(weights).detect(scene.rgb)
    assert found.maturity[np.argsort(found.boxes_px[:, 0])].tolist() == [2, 1, 0]
    assert iou(scene.boxes_px, found.boxes_px).max(axis=1).min() > 0.8


def test_tiles_find_small_and_large_fruit_once_each(weights):
    rng = np.random.default_rng(1)
    small = [
        random_berry(rng, np.array([x, y, 260.0]), 2, 16) for x in range(-300, 301, 75) for y in (-150, 150)
    ]
    scene = render(
        rng, [*small, random_berry(rng, np.array([0, 0, 40.0]), 2, 18)], size_px=(1920, 1080), focal_px=700
    )
    found = Detector(weights).detect(scene.rgb)
    assert (iou(scene.boxes_px, found.boxes_px) > 0.5).sum(axis=1).tolist() == [1] * 19
    assert (found.maturity == 2).sum() == 19


def test_scores_count_misses_and_green_called_ripe():
    boxes = np.array([[0.0, 0, 10, 10], [20, 0, 30, 10]])
    truth = Detections(boxes, np.array([0, 2]), np.ones(2))
    assert score([truth], [truth])["map50"] == pytest.approx(1)
    all_ripe = score([truth], [Detections(boxes, np.array([2, 2]), np.array([0.6, 0.9]))])
    assert all_ripe["ap50"] == pytest.approx({"immature": 0, "mature": 1})
    assert all_ripe["called_ripe"] == {"immature": 1, "mature": 1}
    assert score([truth], [truth[:0]])["map50"] == 0


@pytest.mark.parametrize("layout", ["{kind}/{split}", "{split}/{kind}"])
def test_splits_and_classes_come_from_names(layout):
    for split, seeds in (("train", [0, 1]), ("valid", [2])):
        folder = write_dataset(
            *(layout.format(kind=kind, split=split) for kind in ("images", "labels")), seeds
        )
    (folder / "data.yaml").write_text("names: [Ripe, Semi-Ripe, Unripe]")
    splits = load_splits(folder)
    assert (len(splits["train"]), splits["val"][0].truth.maturity.tolist()) == (2, [0, 1, 2])
    (folder / "classes.txt").write_text("a\nb\nc\n")
    with pytest.raises(InputError, match="rename class 'a'"):
        load_splits(folder)


def test_a_resumed_run_equals_an_unbroken_one(weights, monkeypatch):
    monkeypatch.setattr(fit, "BATCH", 2)
    monkeypatch.setattr(fit, "_CHECKPOINT_EVERY", 2)
    crops = Augmenter(load_splits(write_dataset())["train"], [])

    def run(checkpoint, progress):
        trained = network.from_onnx(weights)
        fit.fit(trained, crops, steps=4, seed=0, checkpoint=Path(checkpoint), progress=progress)
        return trained.state_dict()

    def interrupt(share):
        if share == 0.75:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("broken", interrupt)
    steps = []
    resumed = run("broken", steps.append)
    torch.testing.assert_close(resumed, run("whole", float))
    assert steps == [0.75, 1]


def test_a_trained_detector_can_be_scored_and_used(cli):
    folder = write_dataset()
    trained = cli.json("vision", "train", folder, "--name", "mine", "--steps", 2)
    assert cli.json("vision", "evaluate", folder, "--detector", "mine")["map50"] == trained["map50"] > 0.5
    assert cli.json("detect", "set/images/4.JPG", "--detector", "mine")["model"] == trained["model"]
    assert "finds blueberry" in cli.error(
        "detect", "set/images/4.JPG", "--detector", "mine", "--crop", "tomato"
    )


def test_a_second_version_is_judged_against_the_first(cli):
    folder = write_dataset()
    cli.json("vision", "train", folder, "--name", "mine", "--steps", 1)
    ruined = cli.json("vision", "train", folder, "--name", "mine", "--steps", 1, "--start-from", "tomato")
    assert (ruined["active"], "Not promoted" in ruined["note"]) == (False, True)
