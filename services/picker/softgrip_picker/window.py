"""The force window: enough to hold the fruit, never enough to hurt it."""

import math

from softgrip.crops import Crop
from softgrip.rules.limits import highest_setting_n, least_hold_n, one_closing_n, stiffest_n_mm
from softgrip.rules.outcomes import Refusal
from softgrip.v1 import common_pb2 as why
from softgrip.v1.command_pb2 import ForceWindow, GripOrder, GripperProfile
from softgrip.v1.vision_pb2 import DETACH_METHOD_BEND, DETACH_METHOD_CUT, DETACH_METHOD_TWIST, Grasp, Size

SLIP_MARGIN = 1.25
_HEADROOM = 1.05  # for the sensor's noise and the gripper's coarse steps
_FIRST_SQUEEZE_S = 0.7  # after this long the gateway has a forecast, and can squeeze again
_SENSED_N = 1.0  # a lighter hold is lost in a fingertip sensor's noise and drift
_UNKNOWN_STEM = 0.62  # of the highest setting
_WHILE_CUT = 0.45  # of the limit: leaves drag on the fruit, and a stem that was missed should be felt
_FIRMER = 1.35
_FIRMEST = 0.68  # of the limit: a pull presses the fruit on to one pad, and needs the rest
_USUAL_STALL = 1.3  # times the floor: the `stall_n` of a gripper that gives just its setting
_CAUTION_SD = 2.0
_GRAVITY_M_S2 = 9.81


def load_n(crop: Crop, size: Size) -> float:
    """To detach and carry the heaviest fruit that the measurement allows."""
    diameter_mm = size.diameter_mm + _CAUTION_SD * size.diameter_sd_mm
    thickness_mm = size.thickness_mm + _CAUTION_SD * size.thickness_sd_mm
    mass_kg = crop.mass_g(diameter_mm, thickness_mm) / 1000
    return crop.detachment_n + mass_kg * _GRAVITY_M_S2 * (1 + crop.carry_acceleration_g)


def hold_min_n(crop: Crop, size: Size) -> float:
    """What friction asks of the window, whatever the gripper and the limit."""
    return _squeeze_n(crop, load_n(crop, size))


def _squeeze_n(crop: Crop, borne_n: float) -> float:
    """Friction at two contacts bears the load."""
    return SLIP_MARGIN * borne_n / (2 * crop.friction)


def plan_grip(
    crop: Crop,
    size: Size,
    gripper: GripperProfile,
    *,
    limit_n: float,
    hold_s: float,
    firm: bool,
    quick: bool = False,
    fixed_width: bool = False,
    grasp: Grasp | None = None,
) -> tuple[GripOrder, Refusal | None]:
    """The order, and why it must not be sent if it must not."""
    window = ForceWindow(limit_n=limit_n)
    # A flat fruit may be taken across its short axis.
    width_mm = grasp.width_mm if grasp else size.diameter_mm
    quick = quick and not fixed_width
    # Fingers that follow a turning fruit in creep ever tighter, and bruise it.
    turned = grasp is not None and grasp.detach.method in (DETACH_METHOD_BEND, DETACH_METHOD_TWIST)
    order = GripOrder(
        crop=crop.name,
        window=window,
        diameter_mm=width_mm,
        opening_mm=grasp.opening_mm if grasp else 0,
        diameter_tolerance_mm=size.diameter_mm
        * min(0.35, max(0.2, 3 * size.diameter_sd_mm / size.diameter_mm)),
        max_squeeze_mm=crop.max_squeeze_share * width_mm,
        hold_s=hold_s,
        stiffness_n_mm=crop.stiffness_n_mm,
        fixed_width=fixed_width or (quick and turned),
        firm=firm,
        quick=quick,
        cut=grasp is not None and grasp.detach.method == DETACH_METHOD_CUT,
        diameter_sd_mm=size.diameter_sd_mm,
        friction=crop.friction,
        stem_reach_mm=crop.stem_reach_mm,
    )
    highest_n = highest_setting_n(gripper, limit_n, stiffest_n_mm(order))
    carry_n = _squeeze_n(crop, load_n(crop, size) - crop.detachment_n)
    order.carry_min_n = max(carry_n, _SENSED_N) if gripper.has_force_sensor else carry_n
    # A crop whose stems are cut gives no force for one that is not.
    unknown_stem = quick and grasp is not None and not (order.cut or crop.detachment_n)
    with_stem_n = _UNKNOWN_STEM * highest_n if unknown_stem else hold_min_n(crop, size)
    order.window.hold_min_n = least_hold_n(order.carry_min_n, with_stem_n, highest_n)
    # With no sensor to check it, the setting has to hold even at the bottom of the tolerance.
    lowest_n = order.window.hold_min_n / (1 if gripper.has_force_sensor else 1 - gripper.tolerance)
    if refusal := _obstacle(order, gripper, lowest_n, highest_n):
        return order, refusal
    if gripper.has_force_sensor and not unknown_stem:  # held at a fixed width, where the force relaxes
        lasts_s = hold_s if fixed_width else min(hold_s, _FIRST_SQUEEZE_S)
        lowest_n *= _HEADROOM / (1 - crop.relaxation_share * lasts_s / (lasts_s + crop.relaxation_time_s))
    if quick and order.cut:
        lowest_n = max(lowest_n, _WHILE_CUT * limit_n)
    order.window.target_n = highest_n if firm else min(highest_n, math.ceil(10 * lowest_n + 1e-9) / 10)
    order.window.setting_n = max(order.window.target_n, gripper.floor_n)
    if quick and gripper.stall_n:
        # A gripper that was measured to be weak is set higher, or fruit would slide out of its one closing.
        wanted_n = order.window.setting_n * _USUAL_STALL * gripper.floor_n / gripper.stall_n
        raised_n = math.floor(10 * min(wanted_n, highest_n, one_closing_n(order, gripper, limit_n))) / 10
        order.window.setting_n = max(order.window.setting_n, raised_n)
    return order, None


def firm_up(order: GripOrder, gripper: GripperProfile) -> None:
    """For a fruit that has slid out of a quick grip."""
    window = order.window
    highest_n = highest_setting_n(gripper, window.limit_n, stiffest_n_mm(order))
    firmer_n = min(_FIRMER * window.setting_n, _FIRMEST * window.limit_n)
    order.firm = True
    window.setting_n = max(window.setting_n, min(highest_n, round(firmer_n, 1)))
    window.target_n = window.setting_n


def _obstacle(order: GripOrder, gripper: GripperProfile, lowest_n: float, highest_n: float) -> Refusal | None:
    name, limit_n = gripper.name, order.window.limit_n
    if gripper.floor_n > highest_n:
        weakest_n = gripper.floor_n * (1 + gripper.tolerance)
        overshoot = "" if weakest_n > limit_n else " and then overshoot"
        detail = f"{name}'s weakest grip may reach {weakest_n:.1f} N{overshoot}; the limit is {limit_n:.1f} N"
        return Refusal(why.REASON_FLOOR_TOO_HIGH, detail)
    if lowest_n > highest_n + 1e-9:
        detail = f"holding needs a setting of {lowest_n:.1f} N; the limit allows {highest_n:.1f} N"
        return Refusal(why.REASON_EMPTY_WINDOW, detail)
    if (needed_mm := order.diameter_mm + order.diameter_tolerance_mm) > gripper.stroke_mm:
        detail = f"it needs {needed_mm:.1f} mm; {name} opens {gripper.stroke_mm:g} mm"
        return Refusal(why.REASON_TOO_WIDE, detail)
    if not gripper.calibrated:
        return Refusal(why.REASON_NOT_CALIBRATED, f"{name} is set in percent, not in newtons")
    return None
