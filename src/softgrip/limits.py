"""How much of a force limit a gripper may use. The planner, the controller and the guard all ask here.

Fingers run on a little past where they should stop, and by Hertz the force grows as depth to the 1.5.
Each stiffness is the slope at STIFFNESS_AT_N.
"""

import math

from softgrip.v1.command_pb2 import GripOrder, GripperProfile

STIFFNESS_AT_N = 1.3
MAX_STEP_MM = 0.6  # near the fruit; the next step waits for a fresh reading
_NEAR_SDS, _NEAR_SHARE = 3, 0.06
_STIFFEST = 2.0  # over the crop's reference, which is that of its softest sound fruit
_OVERSHOOT_MM = 0.3


def overshoot_mm(gripper: GripperProfile) -> float:
    return gripper.overshoot_mm if gripper.HasField("overshoot_mm") else _OVERSHOOT_MM


def stiffest_n_mm(order: GripOrder, measured_n_mm: float = 0.0) -> float:
    return max(_STIFFEST * order.stiffness_n_mm, measured_n_mm)


def travel_mm(from_n: float, to_n: float, stiffness_n_mm: float) -> float:
    """How far the fingers close between two forces. Without a stiffness nothing bounds it."""
    if not stiffness_n_mm > 0:
        return math.inf
    depths = [math.pow(max(0.0, force_n) / STIFFNESS_AT_N, 2 / 3) for force_n in (from_n, to_n)]
    return 1.5 * STIFFNESS_AT_N / stiffness_n_mm * (depths[1] - depths[0])


def safe_stall_n(gripper: GripperProfile, limit_n: float, stiffness_n_mm: float) -> float:
    """The highest setting at which a stall, at the top of the tolerance and overshot, keeps `limit_n`."""
    # Measured pads take their share of the overshoot, which is least where the fruit is softest.
    slope_n_mm = stiffness_n_mm * math.cbrt(limit_n / 4 / STIFFNESS_AT_N)
    past_mm = overshoot_mm(gripper) / (1 + gripper.pads_mm_n * max(0.0, slope_n_mm))
    if not (depth_mm := travel_mm(0, limit_n, stiffness_n_mm)) > past_mm:
        return 0.0
    return limit_n * math.pow(1 - past_mm / depth_mm, 1.5) / (1 + gripper.tolerance)


def highest_setting_n(gripper: GripperProfile, limit_n: float, stiffness_n_mm: float) -> float:
    """Under the gripper's floor if none is safe. In 0.1 N steps, so that no driver rounds it up."""
    setting_n = min(safe_stall_n(gripper, limit_n, stiffness_n_mm), gripper.max_n)
    setting_n = math.floor(10 * setting_n + 1e-9) / 10
    # Fingers with a sensor stop by width, step by step, and never run into their weakest setting.
    weakest_n = gripper.floor_n * (1 + gripper.tolerance)
    return max(setting_n, gripper.floor_n) if gripper.has_force_sensor and weakest_n <= limit_n else setting_n


def near_mm(order: GripOrder, gripper: GripperProfile, limit_n: float, setting_n: float) -> float:
    """The width from which the fingers close only in steps.

    They may run in to just outside the measured size only if a stall on a larger fruit keeps the limit.
    """
    margin_mm = order.diameter_tolerance_mm
    if order.diameter_sd_mm > 0 and setting_n <= safe_stall_n(gripper, limit_n, stiffest_n_mm(order)):
        margin_mm = min(margin_mm, max(_NEAR_SDS * order.diameter_sd_mm, _NEAR_SHARE * order.diameter_mm))
    return order.diameter_mm + margin_mm
