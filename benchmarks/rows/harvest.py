"""The whole loop in MuJoCo, in real time, through the public API."""

import copy
from collections import Counter

import numpy as np

from softgrip.outcomes import state_name
from softgrip_app.row import pick_row, simulated_row
from softgrip_sim.row import Hand, Row, width_along

# Every approach within 30 degrees of square to the row, and every closing axis.
APPROACHES = [np.array([0, 0, 1.0])] + [
    np.array([np.sin(tilt) * np.cos(side), np.sin(tilt) * np.sin(side), np.cos(tilt)])
    for tilt in np.radians([15, 30])
    for side in np.radians(range(0, 360, 45))
]


def reachable(row):
    """From the truth: the ripe berries that some grasp clears by 1 mm, once those before them are gone."""

    def has_room(number, berry):
        for approach in APPROACHES:
            for turn in np.radians(range(0, 180, 15)):
                closing = np.cross(approach, [np.cos(turn), np.sin(turn), 0])
                closing /= np.linalg.norm(closing)
                opening_mm = width_along(berry, closing) + 0.2 * berry.diameter_mm + 2
                if not any(
                    row.touched(Hand(berry.centre_mm, approach, closing, opening_mm, (20, 8, 10)), number)
                ):
                    return True
        return False

    found = set()
    while free := [n for n, berry in row.berries.items() if berry.maturity == 2 and has_room(n, berry)]:
        found.update(free)
        for number in free:
            del row.berries[number]
    return found


def with_fixed_wrist(arm, across):
    """The rival: the same fruit and opening, straight along the line of sight, with no turn of the wrist."""
    approach_as_planned = arm.approach

    def approach(planned):
        grasp, sight = copy.deepcopy(planned), planned.centre_mm / np.linalg.norm(planned.centre_mm)
        closing = np.cross(sight, across)
        grasp.approach[:], grasp.closing[:] = sight, closing / np.linalg.norm(closing)
        approach_as_planned(grasp)

    arm.approach = approach


def harvest(rows, clusters, fixed_across=None, first_seed=200):
    totals, outcomes = Counter(), Counter()
    for seed in range(first_seed, first_seed + rows):
        with simulated_row(seed, clusters) as (robot, arm):
            if fixed_across:
                with_fixed_wrist(arm, fixed_across)
            picks = pick_row(robot, arm)
        totals.update(arm.tally())
        could, done = reachable(Row(seed, clusters, sway_mm=0)), set()
        for pick, (number, fate) in zip(picks, arm.gripper.fates, strict=True):
            outcomes[f"{state_name(pick.result.state)}, truly {fate}"] += 1
            totals["gripped_twice"] += bool(done & {number, pick.fruit_id})
            totals["reachable_in_punnet"] += fate == "picked" and number in could
            if state_name(pick.result.state) == "picked":
                done |= {pick.fruit_id} | ({number} - {None})
        totals["reachable"] += len(could)
        totals["reachable_never_gripped"] += len(could - {number for number, _ in arm.gripper.fates})
    percent = 100 * totals["reachable_in_punnet"] / max(1, totals["reachable"])
    return {**totals, "reachable_in_punnet_percent": percent, "outcomes": dict(outcomes)}
