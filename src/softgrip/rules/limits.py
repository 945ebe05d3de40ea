"""How much of a force limit a gripper may use. The planner, the controller and the guard all ask here.

Fingers run on a little past where they should stop, and by Hertz the force grows as depth to the 1.5.
Each stiffness is the slope at STIFFNESS_AT_N.
"""

import bisect
import math
import statistics
from collections.abc import Sequence
from itertools import pairwise

from softgrip.v1.command_pb2 import GripOrder, GripperProfile

STIFFNESS_AT_N = 1.3
MAX_STEP_MM = 0.6  # near the fruit; the next step waits for a fresh reading
STEM_SHARE = 0.75  # of the highest setting: the most that a stem may ask of the hold before it pulls
MAX_TOUCH_LIMITS = 32
LEAST_TOLERANCE = 0.1  # of a force that was measured, however well it repeated
_STEP_N = 1.5  # a light hold: a step may also take up what the pads give under it
_FREE_STEP_MM = 2.2
_UNFELT_N = 0.7
_BEFORE_CUT = 0.7  # of the limit: the cutter and an uncut stem press on the fruit too, and need the rest
_NEAR_SDS = 3
_NEAR_SHARE = 0.06
_STIFFEST = 2.0  # over the crop's reference, which is that of its softest sound fruit
_OVERSHOOT_MM = 0.3


def overshoot_mm(gripper: GripperProfile) -> float:
    return gripper.overshoot_mm if gripper.HasField("overshoot_mm") else _OVERSHOOT_MM


def longest_step_mm(gripper: GripperProfile) -> float:
    """Measured pads take their share of a step, and the fruit gets no more than it would from rigid ones."""
    return MAX_STEP_MM + gripper.pads_mm_n * _STEP_N


def least_hold_n(carry_min_n: float, with_stem_n: float, highest_n: float) -> float:
    """A stem that may be too tough is no reason to refuse, so its need is met only as far as is safe."""
    return max(carry_min_n, min(with_stem_n, STEM_SHARE * highest_n))


def touch_limit_n(order: GripOrder, stiffness_n_mm: float) -> float:
    """The limit of a fruit that feels so stiff, which is never above the window's.

    Where nothing was measured, strength is taken to follow the modulus, and by Hertz the slope at a
    given force goes as the modulus to the 2/3.
    """
    rows = [(row.stiffness_n_mm, row.limit_n) for row in order.touch_limits]
    rows = rows or [(order.stiffness_n_mm, order.window.limit_n)]
    stiffness_n_mm = max(0.0, stiffness_n_mm)
    above = bisect.bisect(rows, (stiffness_n_mm, math.inf))
    if above == len(rows):
        limit_n = rows[-1][1]
    elif above == 0:
        limit_n = rows[0][1] * math.pow(stiffness_n_mm / rows[0][0], 1.5)
    else:
        (softer, lower_n), (stiffer, higher_n) = rows[above - 1 : above + 1]
        limit_n = lower_n + (higher_n - lower_n) * (stiffness_n_mm - softer) / (stiffer - softer)
    return min(order.window.limit_n, limit_n)


def has_usable_touch_limits(order: GripOrder) -> bool:
    stiffnesses = [0.0, *(row.stiffness_n_mm for row in order.touch_limits), math.inf]
    return (
        len(order.touch_limits) <= MAX_TOUCH_LIMITS
        and all(softer < stiffer for softer, stiffer in pairwise(stiffnesses))
        and all(0 <= row.limit_n < math.inf for row in order.touch_limits)
    )


def stiffest_n_mm(order: GripOrder, measured_n_mm: float = 0.0) -> float:
    return max(_STIFFEST * order.stiffness_n_mm, measured_n_mm)


def travel_mm(from_n: float, to_n: float, stiffness_n_mm: float) -> float:
    """How far the fingers close between two forces. Without a stiffness nothing bounds it."""
    if not stiffness_n_mm > 0:
        return math.inf
    depths = [math.pow(max(0.0, force_n) / STIFFNESS_AT_N, 2 / 3) for force_n in (from_n, to_n)]
    return 1.5 * STIFFNESS_AT_N / stiffness_n_mm * (depths[1] - depths[0])


def highest_stall_n(stalls_n: Sequence[float]) -> float:
    """What the next stall may reach, from those that were measured."""
    return max(stalls_n) + max(3 * statistics.stdev(stalls_n), LEAST_TOLERANCE * statistics.fmean(stalls_n))


def safe_stall_n(gripper: GripperProfile, limit_n: float, stiffness_n_mm: float) -> float:
    """The highest setting at which a stall keeps `limit_n`, as measured or by the data sheet."""
    return max(measured_stall_n(gripper, limit_n), _rated_stall_n(gripper, limit_n, stiffness_n_mm))


def measured_stall_n(gripper: GripperProfile, limit_n: float) -> float:
    """The highest setting at which a stall has been measured to keep `limit_n`, even on wood.

    A sensor may read low, so the data sheet must keep the limit too, but for the overshoot.
    """
    rated_n = gripper.floor_n * (1 + gripper.tolerance)
    return gripper.floor_n if 0 < gripper.stall_n <= limit_n and rated_n <= limit_n else 0.0


def _rated_stall_n(gripper: GripperProfile, limit_n: float, stiffness_n_mm: float) -> float:
    """At the top of the tolerance, and overshot. None is safe if the weakest was measured not to be."""
    if gripper.stall_n > limit_n:
        return 0.0
    # Measured pads take their share of the overshoot, which is least where the fruit is softest.
    slope_n_mm = stiffness_n_mm * math.cbrt(limit_n / 4 / STIFFNESS_AT_N)
    past_mm = overshoot_mm(gripper) / (1 + gripper.pads_mm_n * max(0.0, slope_n_mm))
    depth_mm = travel_mm(0, limit_n, stiffness_n_mm)
    if not depth_mm > past_mm:
        return 0.0
    return limit_n * math.pow(1 - past_mm / depth_mm, 1.5) / (1 + gripper.tolerance)


def highest_setting_n(gripper: GripperProfile, limit_n: float, stiffness_n_mm: float) -> float:
    """Under the gripper's floor if none is safe. In 0.1 N steps, so that no driver rounds it up."""
    setting_n = min(safe_stall_n(gripper, limit_n, stiffness_n_mm), gripper.max_n)
    setting_n = math.floor(10 * setting_n + 1e-9) / 10
    # Fingers with a sensor stop by width, step by step, and never run into their weakest setting.
    weakest_n = gripper.floor_n * (1 + gripper.tolerance)
    return max(setting_n, gripper.floor_n) if gripper.has_force_sensor and weakest_n <= limit_n else setting_n


def free_step_mm(order: GripOrder, gripper: GripperProfile, limit_n: float) -> float:
    """The longest step of a quick grip. From an unfelt touch, it keeps the stiffest fruit's limit."""
    if order.cut:
        limit_n *= _BEFORE_CUT
    room_mm = travel_mm(_UNFELT_N, limit_n, stiffest_n_mm(order)) + gripper.pads_mm_n * (limit_n - _UNFELT_N)
    return min(room_mm - overshoot_mm(gripper), _FREE_STEP_MM) if order.quick and room_mm < math.inf else 0.0


def one_closing_n(order: GripOrder, gripper: GripperProfile, limit_n: float) -> float:
    """The highest setting at which a stall keeps the limit: on any fruit and, with measured pads, on wood."""
    wood_n = overshoot_mm(gripper) / gripper.pads_mm_n if gripper.pads_mm_n else 0
    on_wood_n = (limit_n - wood_n) / (1 + gripper.tolerance)
    return min(on_wood_n, _rated_stall_n(gripper, limit_n, stiffest_n_mm(order)))


def closes_once(order: GripOrder, gripper: GripperProfile, limit_n: float, setting_n: float) -> bool:
    """A measured stall does not count: so near to the limit, it leaves no room for a cut or a pull."""
    return order.quick and setting_n <= one_closing_n(order, gripper, limit_n)


def near_mm(order: GripOrder, gripper: GripperProfile, limit_n: float, setting_n: float) -> float:
    """The width from which the fingers close only in steps.

    They may run in to just outside the measured size only if a stall on a larger fruit keeps the limit.
    """
    margin_mm = order.diameter_tolerance_mm
    if order.diameter_sd_mm > 0 and setting_n <= safe_stall_n(gripper, limit_n, stiffest_n_mm(order)):
        # Only a grip that is to feel the fruit's stiffness must be sure to begin outside it.
        doubt_mm = 0 if order.quick else _NEAR_SDS * order.diameter_sd_mm
        margin_mm = min(margin_mm, max(doubt_mm, _NEAR_SHARE * order.diameter_mm))
    return order.diameter_mm + margin_mm
