"""What is pickable: by the skin's share, in other light, from close by, and as the planner says."""

import dataclasses

import cv2
import numpy as np
import pytest
from PIL import Image

from softgrip.crops import shipped_crop
from softgrip.crops.looks import refusal_on_looks
from softgrip.formats.classes import MATURE
from softgrip.models.store import ModelStore
from softgrip.rules.outcomes import reason_name
from softgrip.v1 import vision_pb2 as pb
from softgrip_sim.scene import random_berry, render
from softgrip_vision.colour.light import relit
from softgrip_vision.detecting.detector import Decoding, Detector
from softgrip_vision.detecting.stems import attach_stems
from softgrip_vision.frames.boxes import Detections, Sightings, iou
from softgrip_vision.frames.scale import NO_SCALE
from softgrip_vision.measuring.measure import find_fruit, measure
from softgrip_vision.training.colours import refit_colours
from softgrip_vision.training.photo import Photo
from tests.support import berry_scene

BLUEBERRY, STRAWBERRY, TOMATO = map(shipped_crop, ("blueberry", "strawberry", "tomato"))
RED, ORANGE, YELLOW, GREEN = (190, 30, 30), (225, 140, 45), (190, 180, 70), (110, 150, 60)
WHITE = (225, 220, 185)
BOX = np.array([[50.0, 50, 150, 150]])


def disc(colour, shoulder=None, shoulder_px=0):
    rgb = np.full((200, 200, 3), 60, np.uint8)
    skin = cv2.circle(np.zeros((200, 200), np.uint8), (100, 100), 50, [1], cv2.FILLED) > 0
    rgb[skin] = colour
    skin[50 + shoulder_px :] = False
    rgb[skin] = shoulder or colour
    return rgb


def verdict(rgb, crop, **details):
    """Of a fruit at BOX that the network calls mature."""
    found = Sightings.plain(Detections(BOX, np.array([MATURE]), np.ones(1)))
    found.skin[:] = np.linalg.norm(found.grid_px - 100, axis=-1) < 48
    (fruit,) = measure(rgb, dataclasses.replace(found, **details), crop, NO_SCALE)
    refusal = refusal_on_looks(fruit, crop)
    return refusal and f"{reason_name(refusal.reason)}: {refusal.detail}"


def test_a_white_shoulder_and_damage_have_their_own_reasons():
    assert verdict(disc(RED), STRAWBERRY) is None
    assert verdict(disc(RED, WHITE, 55), STRAWBERRY).startswith("unripe: 4")
    assert verdict(disc(RED), STRAWBERRY, damage=np.array([0.8])) == "damaged: it is classed as damaged"


def test_the_grower_sets_the_share():
    blushing = disc(RED, WHITE, 30)
    assert verdict(blushing, STRAWBERRY) is None
    assert verdict(blushing, STRAWBERRY.model_copy(update={"ripe_share": 0.9})).endswith("not 90%")


def test_damage_is_refused_whatever_range_is_asked_for():
    fruit = pb.Fruit(maturity=pb.MATURITY_MATURE, maturity_score=0.9, visible_share=1, damage=0.6)
    assert reason_name(refusal_on_looks(fruit, TOMATO, maturity_range=(0, 1)).reason) == "damaged"


def test_labels_refit_the_colours_only_of_an_unlike_cultivar():
    def labelled(*colours):
        return [
            Photo(disc(colour).copy, Detections(BOX, np.array([maturity]), np.ones(1)))
            for maturity, colour in enumerate(colours)
            for _ in range(5)
        ]

    assert refit_colours(labelled(GREEN, ORANGE, RED), TOMATO) == []
    taught = Decoding(ripening_lab=refit_colours(labelled(GREEN, YELLOW, ORANGE), TOMATO)).recoloured(TOMATO)
    assert verdict(disc(ORANGE), TOMATO).startswith("unripe")
    assert [verdict(disc(colour), taught) is None for colour in (YELLOW, ORANGE, RED)] == [False, True, True]


def offered(home, rgb, crop=BLUEBERRY):
    detector = Detector.of(ModelStore(home).load("vision", crop.name).files)
    return [fruit for fruit in find_fruit(rgb, detector, crop) if not refusal_on_looks(fruit, crop)]


@pytest.mark.parametrize("gains", [(1, 1, 1), (1.4, 1, 0.6), (0.7, 1, 1.3), (0.2, 0.2, 0.2)])
def test_the_same_fruit_is_offered_in_any_light(home, gains):
    scene = berry_scene((2, 1, 0))
    (fruit,) = offered(home, relit(scene.rgb, np.array(gains)))
    assert iou(np.array([fruit.box_px]), scene.boxes_px[:1]) > 0.7


@pytest.mark.parametrize("crop", [BLUEBERRY, STRAWBERRY, TOMATO], ids=lambda crop: crop.name)
@pytest.mark.parametrize("fruit_px", [30, 300])
def test_a_fruit_is_offered_once_from_far_and_near(home, crop, fruit_px):
    rng = np.random.default_rng(0)
    berry = random_berry(rng, np.array([0, 0, 20 * 600 / fruit_px]), MATURE, 20, crop=crop)
    scene = render(rng, [berry], crop=crop)
    overlaps = iou(np.array([fruit.box_px for fruit in offered(home, scene.rgb, crop)]), scene.boxes_px)
    (overlap,) = overlaps[overlaps > 0]
    assert overlap > 0.6


def test_detect_and_measure_say_what_a_plan_does(cli):
    Image.fromarray(berry_scene((2, 1, 0)).rgb).save("bush.png")
    detected = cli.json("detect", "bush.png")["images"][0]["fruits"]
    measured = cli.json("measure", "bush.png", "--mm-per-px", 0.2)["fruits"]
    planned = cli.json("pick", "bush.png", "--mm-per-px", 0.2)["picks"]
    expected = [
        (pick["outcome"] != "refused", pick["outcome"] == "refused" and pick["detail"]) for pick in planned
    ]
    assert sorted(pickable for pickable, _ in expected) == [False, False, True]
    for fruits in (detected, measured):
        assert [(fruit["pickable"], fruit.get("detail", False)) for fruit in fruits] == expected


def test_a_stem_goes_to_the_fruit_that_points_at_it():
    fruit = Sightings.plain(Detections(np.vstack([BOX, [140, 50, 240, 150]]), np.full(2, MATURE), np.ones(2)))
    fruit.stem_scores[:] = 0.8
    fruit.stemward[:] = [[-0.3, -0.7], [-0.5, -0.7]]
    between = np.array([[130.0, 0, 150, 60]])
    attach_stems(fruit, Detections(between, np.zeros(1, int), np.array([0.6])))
    assert np.isnan(fruit.stems_px[0]).all()
    assert fruit.stems_px[1].tolist() == between[0].tolist()


@pytest.mark.parametrize("crop", [BLUEBERRY, STRAWBERRY, TOMATO], ids=lambda crop: crop.name)
@pytest.mark.parametrize(("above", "refused"), [(-0.04, True), (0.03, True), (0.07, False)])
def test_a_stream_leaves_a_fruit_that_is_ripe_only_within_the_error_of_its_colour(crop, above, refused):
    fruit = pb.Fruit(maturity=pb.MATURITY_MATURE, visible_share=1, ripe_share=0.9, maturity_score_sd=0.05)
    fruit.maturity_score = crop.ripe_from + above
    refusal = refusal_on_looks(fruit, crop)
    assert (refusal and reason_name(refusal.reason)) == ("unripe" if refused else None)


@pytest.mark.parametrize(("changes", "score"), [({"ripe_share": 0.3}, 0.58), ({"ripe_from": 0.97}, 0.99)])
def test_a_stream_still_takes_what_a_crops_own_settings_ask_for(changes, score):
    fruit = pb.Fruit(maturity=pb.MATURITY_MATURE, visible_share=1, ripe_share=0.6, maturity_score_sd=0.05)
    fruit.maturity_score = score
    assert refusal_on_looks(fruit, STRAWBERRY.model_copy(update=changes)) is None
