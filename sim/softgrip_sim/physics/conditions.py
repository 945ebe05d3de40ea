"""The imperfections of a gripper, a plant and an arm. Each is a range to draw from."""

import dataclasses
import random
from dataclasses import dataclass
from typing import Any

Range = tuple[float, float]


@dataclass(frozen=True)
class Conditions:
    """The defaults have every imperfection moderate. All are assumed; none was measured."""

    # Drawn once for a gripper.
    round_trip_s: Range = (0.04, 0.08)
    lost_reads: Range = (0, 0.01)  # as a share
    sensor_delay_s: Range = (0.01, 0.05)
    noise_n: Range = (0.05, 0.2)  # on each squeeze axis; a third of that on the side axes
    drift_n_s: Range = (-0.01, 0.01)
    crosstalk: Range = (0, 0.02)  # the share of the squeeze that shows on a side axis
    width_step_mm: Range = (0.1, 0.1)
    backlash_mm: Range = (0.1, 0.3)
    overshoot_mm: Range = (0, 0.2)
    pad_n_mm: Range = (3, 10)  # of each pad
    finger_offset_mm: Range = (-1, 1)  # the true gap, less the reported one

    # Drawn for each fruit.
    stem: Range = (0.7, 2.85)  # times the crop's detachment force: 0.5-2 N for a blueberry
    friction: Range = (0.25, 0.7)
    branch_n_mm: Range = (0.08, 0.25)  # along the stem; a third of that across it
    sway_mm: Range = (0, 1)
    neighbours: Range = (0, 3)  # rounded down
    leaf: Range = (0.15, 0.15)  # the chance of one between a pad and the fruit
    miss_mm: Range = (0, 3)  # by which the fruit is off centre
    pull_mm_s: Range = (15, 35)
    retreat_mm: Range = (40, 40)  # the furthest that the arm pulls
    return_mm_s: Range = (0, 0)  # at which it goes back before it lets go, if nothing came off
    shake_g: Range = (0.1, 0.5)

    def draw(self, rng: random.Random) -> dict[str, float]:
        return {name: rng.uniform(*span) for name, span in vars(self).items()}

    def but(self, **ranges: Any) -> "Conditions":
        return dataclasses.replace(self, **ranges)


MODERATE = Conditions()
IDEAL = Conditions(
    round_trip_s=(0.002, 0.002),
    lost_reads=(0, 0),
    sensor_delay_s=(0, 0),
    noise_n=(0.05, 0.05),
    drift_n_s=(0, 0),
    crosstalk=(0, 0),
    backlash_mm=(0, 0),
    overshoot_mm=(0, 0),
    pad_n_mm=(30, 30),
    finger_offset_mm=(0, 0),
    stem=(0.7, 1),
    friction=(0.3, 0.6),
    sway_mm=(0, 0),
    neighbours=(0, 0),
    leaf=(0, 0),
    miss_mm=(0, 0),
    pull_mm_s=(25, 25),
    shake_g=(0, 0),
)
