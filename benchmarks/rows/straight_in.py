"""The rival: the same arm, hand, cutter, camera and detector, going straight in with one fixed force.

It takes the nearest ripe fruit, crowded or not, and tries each twice. It knows the row's fixtures as
softgrip's arm does. It cuts at a fixed height above the fruit, or turns its wrist and pulls straight back.
"""

import functools
from collections import Counter
from typing import NamedTuple

import numpy as np

from rows.harvest import CLUSTERS, RowResult, rows_of, total, truth_of
from softgrip import Frame
from softgrip.crops.looks import refusal_on_looks
from softgrip.grippers import Move
from softgrip.models.store import ModelStore
from softgrip.settings import load_settings
from softgrip_app.row.simulated_arm import ENTER_M_S, LOOK_S, REACH_M
from softgrip_sim.cell import Cell
from softgrip_sim.cell.arm import TOP_SPEED_M_S
from softgrip_sim.physics.driver import TICK_S
from softgrip_sim.physics.poses import FACING, pose_of, rotation_by
from softgrip_vision.pipeline import VisionPipeline

TRIES = 2
TUNING_SEED = 500
WAY_IN_M = 0.05
ABOVE_WIDEST = 0.33  # of a strawberry's length
CLOSED_SHARE = 0.4  # of the diameter: a width that the fingers stall before they reach


class Settings(NamedTuple):
    force_n: float = 3  # the RG2-FT's least
    margin_mm: float = 10  # of the opening, over the fruit's diameter
    short_mm: float = 5  # by which the pads' middles stop before the fruit's
    roll_deg: float = 0
    cut_mm: float = 0  # above the fruit; 0 to pull
    cut_back_mm: float = 0  # behind its middle
    turn_deg: float = 0  # before a pull
    pull_mm: float = 30
    pull_m_s: float = 0.1


# Where each search starts, and all that a quick run uses.
START = {
    "blueberry": Settings(force_n=3, margin_mm=10),
    "strawberry": Settings(force_n=3, margin_mm=6, short_mm=9, cut_mm=8),
    "tomato": Settings(force_n=4, margin_mm=10, turn_deg=100),
}
# Each list is tried in turn, and then again if anything changed. Settings that go together share an entry.
APPROACHES = [
    [{"margin_mm": each} for each in (6, 10, 15, 20)],
    [{"short_mm": each} for each in (0, 5, 9)],
]
PULLS = [
    [{"roll_deg": each} for each in (0, 90)],
    [{"pull_mm": mm, "pull_m_s": m_s} for mm, m_s in ((30, 0.1), (40, 0.13), (30, 0.2))],
]
CHOICES = {
    "blueberry": [
        [{"turn_deg": each} for each in (0, 60)],
        *PULLS,
        *APPROACHES,
        [{"force_n": each} for each in (3, 4, 5)],
    ],
    "strawberry": [
        [{"cut_mm": each} for each in (8, 12, 17)],
        *APPROACHES,
        [{"force_n": each} for each in (3, 4)],
    ],
    "tomato": [
        [
            *({"cut_mm": 0, "turn_deg": each} for each in (0, 100, 125, 140)),
            *({"cut_mm": up_mm, "cut_back_mm": back_mm} for up_mm, back_mm in ((3, 8), (6, 14))),
        ],
        *PULLS,
        *APPROACHES,
        [{"force_n": each} for each in (4, 5, 6, 8, 10)],
    ],
}


@functools.cache
def pipeline():
    return VisionPipeline(ModelStore(load_settings().models))


def tuned(pool, crop, ripe):
    """On mixed rows of its own, for the most sound fruit an hour, less those that it damages."""

    @functools.cache
    def merit(settings):
        counts = total(
            row.counts for row in rows_of(pool, straight_in, crop, ripe, TUNING_SEED, settings=settings)
        )
        return (counts["in_punnet"] - counts["bruised"] - counts["damaged"]) / counts["row_s"]

    best = START[crop]
    for changes in 2 * CHOICES[crop]:
        best = max([best, *(best._replace(**change) for change in changes)], key=merit)
    return best


def straight_in(seed, crop, settings, clusters=CLUSTERS, **row):
    cell = Cell(crop, seed=seed, clusters=clusters, **row)
    tried_m = []
    while cell.in_row:
        go(cell, cell.look_pose)
        plans = [plan(cell, *target, settings) for target in targets(cell, tried_m)]
        if chosen := next(
            (each for each in plans if cell.allows(each.pose, each.opening_mm, each.cut_m)), None
        ):
            tried_m.append(chosen.place_m)
            take(cell, chosen, settings)
        else:
            cell.move_along()
    return RowResult(Counter(truth_of(cell), grips=len(tried_m)), Counter(), Counter())


def targets(cell, tried_m):
    """The place and the size of each ripe fruit, nearest first."""
    shot = cell.camera.take()
    cell.advance(LOOK_S)
    frame = Frame.from_arrays(
        shot.rgb,
        depth=shot.depth_mm,
        depth_scale_mm=1,
        intrinsics=cell.camera.intrinsics,
        crop=cell.crop.name,
    )
    found = []
    for fruit in pipeline().see(frame.message).fruits:
        if not fruit.centre_mm or refusal_on_looks(fruit, cell.crop, trusted=False, maturity_range=None):
            continue
        place_m = shot.pose_m[:3, :3] @ fruit.centre_mm / 1000 + shot.pose_m[:3, 3]
        tries = sum(np.linalg.norm(place_m - each) < fruit.size.diameter_mm / 2000 for each in tried_m)
        if tries < TRIES and (np.abs(place_m - cell.plants_m - cell.arm.base[:3, 3]) < REACH_M).all():
            found.append((place_m, fruit.size))
    return sorted(found, key=lambda target: target[0][0])


class Plan(NamedTuple):
    place_m: np.ndarray
    pose: np.ndarray
    diameter_mm: float
    opening_mm: float
    cut_m: np.ndarray | None


def plan(cell, place_m, size, settings):
    opening_mm = size.diameter_mm + settings.margin_mm
    aside_mm = -opening_mm / 2 if cell.arm.hand.hinge_mm else 0  # the origin is on a fixed jaw
    pose = pose_of(place_m, FACING @ rotation_by((0, 0, np.radians(settings.roll_deg))))
    pose = pose @ pose_of((aside_mm / 1000, 0, -settings.short_mm / 1000))
    top_mm = ABOVE_WIDEST * size.length_mm if cell.crop.is_long else size.diameter_mm / 2
    cut_mm = np.array([settings.cut_back_mm, 0, top_mm + settings.cut_mm])
    cut_m = place_m + cut_mm / 1000 if settings.cut_mm else None
    return Plan(place_m, pose, size.diameter_mm, opening_mm, cut_m)


def take(cell, chosen, settings):
    pose = chosen.pose
    start = pose @ pose_of((0, 0, -WAY_IN_M))
    opening = Move(chosen.opening_mm, 10)
    cell.motor.command(opening)
    go(cell, start)
    go(cell, pose, speed_m_s=ENTER_M_S)
    move_fingers(cell, Move(CLOSED_SHARE * chosen.diameter_mm, settings.force_n))
    if chosen.cut_m is None:
        turned = pose @ pose_of(rotation=rotation_by((0, 0, np.radians(settings.turn_deg))))
        go(cell, turned, turned @ pose_of((0, 0, -settings.pull_mm / 1000)), speed_m_s=settings.pull_m_s)
    else:
        cell.cut(chosen.cut_m)
        go(cell)
    go(cell, start, cell.punnet_pose)
    move_fingers(cell, opening)


def move_fingers(cell, move):
    """The command crosses the bus, and so does the news that the fingers have stopped."""
    cell.advance(cell.drawn["round_trip_s"] / 2)
    cell.motor.halt()
    cell.motor.command(move)
    go(cell)
    cell.advance(cell.drawn["round_trip_s"] / 2)


def go(cell, *poses, speed_m_s=TOP_SPEED_M_S):
    """Until the arm, the cutter and the fingers are all still."""
    if poses:
        cell.arm.command_pose(*poses, speed_m_s=speed_m_s)
    while cell.moving or cell.motor.moving:
        cell.advance(TICK_S)
