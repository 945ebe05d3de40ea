"""The second look: what it refuses, when a stream takes it, and how a grower teaches it."""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from softgrip import Frame
from softgrip.api.captures import capture_at
from softgrip.crops import shipped_crop
from softgrip.crops.looks import DAMAGED_FROM
from softgrip.formats.classes import DAMAGED, MATURE
from softgrip.models.store import ModelStore
from softgrip.v1 import vision_pb2 as pb
from softgrip_sim.scene import random_berry, render
from softgrip_vision.detecting.detector import Detector
from softgrip_vision.frames.boxes import Detections, iou
from softgrip_vision.measuring.measure import find_fruit
from softgrip_vision.pipeline import VisionPipeline
from softgrip_vision.soundness import head
from softgrip_vision.soundness.features import SQUARE_PX, square_of
from softgrip_vision.stream import TrackedCamera
from softgrip_vision.training.dataset import load_splits
from softgrip_vision.training.evaluate import offer_counts, offers_px
from softgrip_vision.training.photo import Photo
from softgrip_vision.training.soundness import taught_files

TOMATO = shipped_crop("tomato")


def tomato(seed=0, across_px=100):
    rng = np.random.default_rng(seed)
    berry = random_berry(rng, np.array([0, 0, 25 * 600 / across_px]), MATURE, 25, crop=TOMATO)
    scene = render(rng, [berry], leaves=0, crop=TOMATO)
    return scene.rgb.copy(), scene.boxes_px[0]


def rotten(rgb, box_px):
    """A rough black lesion with a pale rim."""
    rng = np.random.default_rng(0)
    centre_px = box_px.reshape(2, 2).mean(axis=0)
    width_px = box_px[2] - box_px[0]
    for colour, spread in ((170, 140, 90), 0.11), ((45, 30, 20), 0.07):
        for point_px in rng.normal(centre_px, spread * width_px, (250, 2)).astype(int).tolist():
            shade = (rng.uniform(0.5, 1.4) * np.array(colour)).tolist()
            cv2.circle(rgb, point_px, max(1, round(width_px / 60)), shade, cv2.FILLED)
    return rgb


def ringed(rgb, box_px):
    """A faint ring, as of a virus, which no shipped head has met."""
    centre_px = box_px.reshape(2, 2).mean(axis=0).astype(int).tolist()
    marked = cv2.circle(rgb.copy(), centre_px, round(0.22 * (box_px[2] - box_px[0])), (230, 150, 50), 7)
    return cv2.addWeighted(rgb, 0.4, marked, 0.6, 0)


def is_refused(fruits, box_px):
    overlaps = iou(np.array([fruit.box_px for fruit in fruits]), box_px[None])
    return fruits[overlaps.argmax()].damage >= DAMAGED_FROM


def frame_of(rgb):
    return Frame.from_arrays(rgb, crop="tomato", mm_per_px=0.25).message


@pytest.fixture
def pipeline(home):
    return VisionPipeline(ModelStore(home))


@pytest.fixture
def looks(monkeypatch):
    """The boxes that have had a second look."""
    boxes_px = []
    monkeypatch.setattr(head, "square_of", lambda rgb, box: boxes_px.append(box) or square_of(rgb, box))
    return boxes_px


@pytest.mark.parametrize("seed", range(3))
def test_a_rotten_fruit_is_refused_by_the_second_look_and_a_sound_one_is_not(pipeline, seed):
    rgb, box_px = tomato(seed)
    assert not is_refused(pipeline.see(frame_of(rgb)).fruits, box_px)
    frame = frame_of(rotten(rgb, box_px))
    assert not is_refused(pipeline.detect(frame).measured().fruits, box_px)
    assert is_refused(pipeline.see(frame).fruits, box_px)


def test_a_stream_judges_a_fruit_again_only_from_a_clearly_better_view(pipeline, looks):
    camera = TrackedCamera(pipeline)
    verdicts = []
    for number, across_px in enumerate([70, 70, 72, 74, 76, 92, 92, 80]):
        rgb, box_px = tomato(across_px=across_px)
        shown = rotten(rgb, box_px) if across_px == 92 else rgb
        fruits = camera.track(pb.TrackRequest(frame=frame_of(shown), capture=capture_at(number))).fruits
        verdicts.append(is_refused(fruits, box_px))
    assert verdicts == [False] * 5 + [True] * 3
    assert len(looks) == 2


@pytest.mark.parametrize("unripe_too", [False, True])
def test_unripe_fruit_gets_a_second_look_only_if_it_might_be_picked(pipeline, looks, unripe_too):
    rng = np.random.default_rng(0)
    scene = render(rng, [random_berry(rng, np.array([0, 0, 150]), 0, 25, crop=TOMATO)], leaves=0, crop=TOMATO)
    asked = {"frame": frame_of(scene.rgb), "grasp_unripe": unripe_too}
    assert len(pipeline.answer(pb.MeasureRequest(**asked)).fruits) == 1
    TrackedCamera(pipeline).track(pb.TrackRequest(**asked))
    assert len(looks) == 2 * unripe_too


@pytest.mark.parametrize("box_px", [(0, 0, 30, 9), (31, 40, 50, 48), (0, 0, 50, 48), (20, 20, 28, 28)])
def test_a_fruit_at_any_edge_stays_in_the_middle_of_its_square(box_px):
    rgb = np.zeros((48, 50, 3), np.uint8)
    rgb[box_px[1] : box_px[3], box_px[0] : box_px[2]] = 255
    square = square_of(rgb, np.array(box_px, float))
    assert square.shape == (SQUARE_PX, SQUARE_PX, 3)
    assert np.argwhere(square[..., 0] > 200).mean(axis=0) == pytest.approx([SQUARE_PX / 2] * 2, abs=12)


def labelled(seed, meaning, change=lambda rgb, box_px: rgb):
    rgb, box_px = tomato(seed)
    return Photo(change(rgb, box_px).copy, Detections(box_px[None], np.array([meaning]), np.ones(1)))


def write_lesson():
    for seed in range(30):
        photo = labelled(seed, DAMAGED, ringed) if seed % 3 == 1 else labelled(seed, MATURE)
        corners = photo.truth.boxes_px.reshape(2, 2) / photo.pixels().shape[1::-1]
        Path("set").mkdir(exist_ok=True)
        Image.fromarray(photo.pixels()).save(f"set/{seed:02}.png")
        numbers = [int(seed % 3 == 1), *corners.mean(axis=0), *np.ptp(corners, axis=0)]
        Path(f"set/{seed:02}.txt").write_text(" ".join(map(str, numbers)))
    Path("set/classes.txt").write_text("ripe\ndamaged\n")


def test_a_grower_teaches_new_damage_without_torch_and_the_old_is_not_forgotten(cli, home):
    write_lesson()
    without_torch = "import sys; sys.modules['torch'] = None; from softgrip_app.cli import main; main()"
    arguments = ["vision", "train", "set", "--crop", "tomato", "--name", "mine", "--damage-only"]
    subprocess.run([sys.executable, "-c", without_torch, *arguments], check=True)

    def refused(detector, change):
        """Of five new fruit."""
        for seed in range(5):
            Image.fromarray(change(*tomato(90 + seed))).save(f"{seed}.png")
        photos = [f"{seed}.png" for seed in range(5)]
        images = cli.json("detect", *photos, "--crop", "tomato", "--detector", detector)["images"]
        return sum(not any(fruit["pickable"] for fruit in image["fruits"]) for image in images)

    assert refused("tomato", ringed) == 0
    assert refused("mine", ringed) >= 4
    assert (refused("mine", rotten), refused("mine", lambda rgb, box_px: rgb)) == (5, 0)


def test_fruit_that_a_grower_calls_ripe_is_no_longer_refused(home):
    files = ModelStore(home).load("vision", "tomato").files
    photos = [labelled(seed, MATURE, rotten) for seed in range(7)]
    taught = files | taught_files(head.shipped_head("tomato"), photos[1:], float)
    new = photos[0]
    fruits = [find_fruit(new.pixels(), Detector.of(each), TOMATO) for each in (files, taught)]
    assert [is_refused(each, new.truth.boxes_px[0]) for each in fruits] == [True, False]


def test_a_new_crop_gets_a_second_look_only_from_both_ripe_and_damaged_fruit():
    sound, damaged = labelled(0, MATURE), labelled(1, DAMAGED, rotten)
    assert [bool(taught_files(None, each, float)) for each in ([sound], [damaged], [sound, damaged])] == [
        False,
        False,
        True,
    ]


def test_another_crops_detector_is_not_taught(cli):
    write_lesson()
    assert "finds tomato, not blueberry" in cli.error(
        "vision", "train", "set", "--damage-only", "--start-from", "tomato"
    )


def test_few_real_diseased_strawberries_are_offered(home, reference):
    crop = shipped_crop("strawberry")
    meanings = {"damaged-grey-mould": "damaged", "damaged-powdery-mildew": "damaged"}
    splits = load_splits(reference / "images" / "strawberry-disease-greenhouse", meanings)
    photos = splits["train"] + splits["val"]
    detector = Detector.of(ModelStore(home).load("vision", crop.name).files)
    offers = [offers_px(find_fruit(photo.pixels(), detector, crop), crop) for photo in photos]
    counts = offer_counts([photo.truth for photo in photos], offers, from_px=0)
    assert counts.on_damaged <= 10
    assert counts.on_unlabelled > 50  # its sound fruit has no labels
