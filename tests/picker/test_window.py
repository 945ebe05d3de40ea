import pytest
from hypothesis import given
from hypothesis import strategies as st

from softgrip.crops import shipped_crop
from softgrip.grippers import load_profile
from softgrip.rules.outcomes import reason_name
from softgrip.v1.vision_pb2 import DETACH_METHOD_BEND, DETACH_METHOD_CUT, DETACH_METHOD_PULL, Grasp, Size
from softgrip_gateway.guard import Guard
from softgrip_picker.window import hold_min_n, plan_grip

CROPS = {name: shipped_crop(name) for name in ("blueberry", "tomato")}


def plan(profile="rg2-ft", diameter_mm=17.0, limit_n=7.5, crop="blueberry", firm=False, hold_s=1.5):
    size = Size(diameter_mm=diameter_mm, thickness_mm=0.7 * diameter_mm, diameter_sd_mm=0.03 * diameter_mm)
    return plan_grip(CROPS[crop], size, load_profile(profile), limit_n=limit_n, hold_s=hold_s, firm=firm)


def test_gentle_goes_under_the_floor_and_firm_as_high_as_is_safe():
    gentle, firm = plan()[0].window, plan(firm=True)[0].window
    assert gentle.hold_min_n == pytest.approx(1.5, abs=0.05)
    assert gentle.hold_min_n < gentle.target_n < gentle.setting_n == 3
    assert firm.target_n == firm.setting_n == 4.5


@pytest.mark.parametrize(
    ("method", "fixed"), [(DETACH_METHOD_PULL, False), (DETACH_METHOD_CUT, False), (DETACH_METHOD_BEND, True)]
)
def test_a_quick_grip_keeps_its_width_only_through_a_turn(method, fixed):
    size = Size(diameter_mm=30, thickness_mm=27)
    grasp = Grasp(width_mm=30, opening_mm=40, detach={"method": method})
    how = {"limit_n": 12, "hold_s": 5, "firm": False, "quick": True, "grasp": grasp}
    order, refusal = plan_grip(CROPS["tomato"], size, load_profile("rg2-ft"), **how)
    assert (refusal, order.quick, order.fixed_width) == (None, True, fixed)


def test_an_uncertain_size_is_taken_at_its_heavy_end():
    sure, unsure = (
        Size(diameter_mm=60, thickness_mm=50),
        Size(diameter_mm=60, thickness_mm=50, diameter_sd_mm=3),
    )
    assert hold_min_n(CROPS["tomato"], unsure) == pytest.approx(1.21 * hold_min_n(CROPS["tomato"], sure))


@pytest.mark.parametrize(
    ("reason", "case"),
    [
        ("floor_too_high", {"profile": "robotiq-2f85"}),
        ("floor_too_high", {"limit_n": 3.74}),
        (None, {"limit_n": 3.75}),
        ("floor_too_high", {"limit_n": 5.3, "profile": "rg2"}),  # no sensor stops it short of a stall
        (None, {"limit_n": 5.4, "profile": "rg2"}),
        ("empty_window", {"crop": "tomato", "diameter_mm": 80, "limit_n": 5}),
        ("too_wide", {"profile": "dh-pge-8"}),
        ("not_calibrated", {"profile": "dh-pge-8", "diameter_mm": 11}),
    ],
)
def test_refusals_have_names(reason, case):
    refusal = plan(**case)[1]
    assert (refusal and reason_name(refusal.reason)) == reason


@given(
    profile=st.sampled_from(["rg2-ft", "rg2"]),
    crop=st.sampled_from(list(CROPS)),
    diameter_mm=st.floats(10, 95),
    limit_n=st.floats(0.1, 60),
    firm=st.booleans(),
    hold_s=st.floats(0, 600),
)
def test_every_order_is_inside_its_limit_and_passes_the_guard(profile, limit_n, **case):
    order, refusal = plan(profile, limit_n=limit_n, **case)
    if refusal is None:
        assert order.window.setting_n * 1.25 <= limit_n + 1e-9
        assert Guard(load_profile(profile), ceiling_n=100).check_order(order) is None


@pytest.mark.parametrize("profile", ["rg2-ft", "rg2"])
@pytest.mark.parametrize("detachment_n", [2, 3.7, 50])
def test_a_stem_that_may_be_too_tough_is_tried_inside_the_limit(profile, detachment_n):
    crop = CROPS["blueberry"].model_copy(update={"detachment_n": detachment_n})
    gripper = load_profile(profile)
    size = Size(diameter_mm=17, thickness_mm=12)
    order, refusal = plan_grip(crop, size, gripper, limit_n=7.5, hold_s=1.5, firm=False)
    assert (refusal, Guard(gripper, ceiling_n=100).check_order(order)) == (None, None)
    assert 2 * plan(profile)[0].window.hold_min_n < order.window.target_n <= 4.5


def test_a_light_fruit_is_held_above_a_sensors_noise():
    size = Size(diameter_mm=20, thickness_mm=24)
    crop = shipped_crop("strawberry")
    order, _ = plan_grip(crop, size, load_profile("rg2-ft"), limit_n=4, hold_s=3, firm=False)
    assert hold_min_n(crop, size) < 0.2 < 1 <= order.window.hold_min_n


@pytest.mark.parametrize(
    ("stall_n", "limit_n", "setting_n"),
    [(0, 7.5, 3), (4.5, 7.5, 3), (3, 7.5, 3.9), (3, 5.5, 3.6), (3, 4, 3)],
)
def test_a_weak_gripper_is_set_higher_as_far_as_one_closing_stays_safe(stall_n, limit_n, setting_n):
    gripper = load_profile("rg2-ft")
    gripper.pads_mm_n = 0.3
    gripper.stall_n = stall_n
    size = Size(diameter_mm=17, thickness_mm=12)
    order, _ = plan_grip(CROPS["blueberry"], size, gripper, limit_n=limit_n, hold_s=1, firm=False, quick=True)
    assert order.window.setting_n == pytest.approx(setting_n, abs=0.11)
    assert Guard(gripper, 12).check_order(order) is None
