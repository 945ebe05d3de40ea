"""The quick policy, a stem that is cut, and what a camera adds to the evidence."""

import math
import random

import pytest

from softgrip.grippers import Move, Reading, load_profile
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control.outcome import outcome_of
from softgrip_gateway.control.thresholds import Thresholds
from softgrip_gateway.guard import Guard
from softgrip_sim.fruit import grow
from softgrip_sim.physics.conditions import IDEAL
from softgrip_sim.physics.rig import PhysicsRig
from tests.gateway.bench import fall, order, outcome, scaled


@pytest.mark.parametrize(
    ("quick", "limit_n", "pads_mm_n", "to_mm", "allowed"),
    [
        (True, 7.5, 0, 10, True),
        (False, 7.5, 0, 10, False),
        (True, 7.5, 0, 8, False),  # too deep
        (True, 7.5, 0.05, 10, False),  # a stall on wood would pass the limit
        (True, 4, 0.3, 10, False),  # and so would one on the fruit
        (True, 4, 0.3, 19.1, True),
        (False, 4, 0.3, 19.1, False),
        (True, 4, 0.3, 18.5, False),
    ],
)
def test_a_long_closing_passes_only_if_it_keeps_the_limit(quick, limit_n, pads_mm_n, to_mm, allowed):
    profile = load_profile("rg2-ft")
    profile.pads_mm_n = pads_mm_n
    open_fingers = Reading(0, 25, (), busy=False, stalled=False)
    veto = Guard(profile, 12).check_move(
        order(limit_n=limit_n, quick=quick), limit_n, Move(to_mm, 3), open_fingers
    )
    assert (veto is None) == allowed


@pytest.mark.parametrize("cut", [False, True])
def test_steps_before_a_cut_leave_some_of_the_limit_to_the_cutter(cut):
    profile = load_profile("rg2-ft")
    profile.pads_mm_n = 0.3
    near_fruit = Reading(0, 19, (), busy=False, stalled=False)
    veto = Guard(profile, 12).check_move(order(limit_n=4, quick=True, cut=cut), 4, Move(17.7, 3), near_fruit)
    assert bool(veto) == cut


@pytest.mark.parametrize("profile", ["rg2-ft", "rg2"])
@pytest.mark.parametrize("limit_n", [7.5, 5.5])
@pytest.mark.parametrize("spoil", [{}, {"hertz_n": 1.4}, {"diameter_mm": 1.15}, {"diameter_mm": 0.9}])
def test_one_closing_is_quicker_and_keeps_the_limit(make, profile, limit_n, spoil):
    times_s = []
    for quick in True, False:
        bench = make(profile=profile)
        bench.rig.profile.pads_mm_n = 0  # its own are so rigid that a stall on wood would pass any limit
        bench.spoil = scaled(**spoil)
        times_s.append(bench.grip(quick=quick, limit_n=limit_n).result.held_from_s)
        bench.wait(1)
        assert bench.rig.fruit.peak_force_n < limit_n
    assert 0 < times_s[0] < times_s[1]


@pytest.mark.parametrize(("stall_n", "allowed"), [(0, False), (3.9, True), (4.1, False), (math.nan, False)])
def test_fingers_run_in_to_the_fruit_only_if_their_measured_stall_keeps_the_limit(stall_n, allowed):
    profile = load_profile("rg2-ft")
    profile.pads_mm_n = 0.3
    profile.stall_n = stall_n
    guard = Guard(profile, 12)
    quick = order(limit_n=4, quick=True, diameter_sd_mm=1)
    open_fingers = Reading(0, 25, (), busy=False, stalled=False)
    assert (guard.check_move(quick, 4, Move(17, 3), open_fingers) is None) == allowed
    assert guard.check_move(quick, 4, Move(17, 3.1), open_fingers)
    assert guard.check_move(quick, 4, Move(14, 3), open_fingers)


@pytest.mark.parametrize(("stall_n", "limit_n"), [(2, 2.2), (2, 3.5), (7, 5.5)])
def test_a_measured_stall_that_contradicts_the_data_sheet_leaves_the_worse_of_the_two(stall_n, limit_n):
    profile = load_profile("rg2-ft")
    profile.pads_mm_n = 0.3
    profile.stall_n = stall_n
    open_fingers = Reading(0, 25, (), busy=False, stalled=False)
    quick = order(limit_n=limit_n, quick=True, diameter_sd_mm=1)
    assert Guard(profile, 12).check_move(quick, limit_n, Move(17, 3), open_fingers)


def test_a_stem_that_should_have_been_cut_is_told_at_the_first_pull_and_earns_no_squeeze(make):
    rig = PhysicsRig(load_profile("rg2-ft"), IDEAL.but(friction=(0.6, 0.6)), 0)
    bench = make(rig=rig)
    assert not bench.send(stamp=bench.stamp(), prepare=order()).refusal
    fruit = grow("blueberry", 17, random.Random(1))
    fruit.detachment_n = 9
    bench.call(rig.present, fruit)
    bench.grip(cut=True)
    bench.call(rig.pull)
    bench.wait(0.8)
    result = bench.release().result
    assert (result.events[0].kind, result.events[0].pull_n < 1) == (pb.HOLD_EVENT_KIND_PULL_LIMIT, True)
    assert rig.truth.peak_force_n < 2.6


@pytest.mark.parametrize("profile", ["rg2-ft", "rg2"])
@pytest.mark.parametrize(
    ("sight", "expected"),
    [
        (why.SIGHT_UNSPECIFIED, "unknown force_lost"),
        (why.SIGHT_NOT_IN_FINGERS, "unknown force_lost"),
        (why.SIGHT_ON_PLANT, "missed still_attached"),
        (why.SIGHT_GONE, "dropped force_lost"),
    ],
)
def test_the_camera_settles_a_loss_that_the_fingers_cannot(make, profile, sight, expected):
    bench = make(profile=profile)
    bench.grip()
    fall(bench.rig.fruit)
    bench.wait(2)
    assert outcome(bench.release(sight=sight)) == expected
    bench.restart()
    assert outcome(bench.release()) == expected


@pytest.mark.parametrize(
    ("felt", "alone"),
    [
        ({"sign": pb.SIGN_NEVER_HELD}, pb.PICK_STATE_MISSED),
        ({"sign": pb.SIGN_EMPTY, "sign_s": 2, "pulled_s": 2}, pb.PICK_STATE_MISSED),
        ({"sign": pb.SIGN_EMPTY, "sign_s": 2, "fell_s": 1}, pb.PICK_STATE_DROPPED),
    ],
)
def test_a_loss_is_unknown_if_the_camera_then_sees_a_fruit_in_the_fingers(felt, alone):
    def state(**seen):
        return outcome_of(pb.Evidence(**felt, **seen), Thresholds()).state

    assert state() == alone
    assert state(sight=why.SIGHT_IN_FINGERS) == pb.PICK_STATE_UNKNOWN
    assert state(sight=why.SIGHT_IN_FINGERS, rejected=True) == pb.PICK_STATE_REFUSED


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ({"sight": why.SIGHT_IN_FINGERS}, "picked"),
        ({"sight": why.SIGHT_NOT_IN_FINGERS}, "unknown force_lost"),
        ({"sight": why.SIGHT_ON_PLANT}, "missed still_attached"),
        ({"rejected": True}, "refused rejected"),
    ],
)
def test_what_was_carried_is_picked_only_if_it_was_the_fruit_and_was_wanted(make, report, expected):
    bench = make()
    bench.grip()
    assert outcome(bench.release(carried_mm=200, **report)) == expected


def test_a_second_tare_is_quicker_unless_the_zero_has_moved(make):
    bench = make()

    def tare_s():
        began_s = bench.loop.time()
        assert not bench.send(stamp=bench.stamp(), prepare=order()).refusal
        return bench.loop.time() - began_s

    tare_s()
    again_s = min(tare_s(), tare_s())
    bench.rig.load_n = 1
    assert again_s < 0.8 * tare_s()


@pytest.mark.parametrize("spoil", [{}, {"hertz_n": 0.4}, {"hertz_n": 1.4}, {"diameter_mm": 1.15}])
def test_quick_steps_hold_a_soft_fruit_too_and_keep_a_limit_that_a_stall_would_pass(bench, spoil):
    bench.spoil = scaled(**spoil)
    reply = bench.grip(quick=True, limit_n=4)
    bench.wait(1)
    assert (outcome(reply), reply.result.HasField("stiffness_n_mm")) == ("holding", False)
    assert bench.rig.fruit.peak_force_n < 3


@pytest.mark.parametrize(("profile", "ends_early"), [("rg2-ft", True), ("rg2", False)])
def test_a_release_ends_while_the_fingers_still_open_if_a_sensor_shows_the_fruit_gone(
    make, profile, ends_early
):
    bench = make(profile=profile)
    bench.grip(quick=True, opening_mm=40)
    reply = bench.release(carried_mm=200)
    assert outcome(reply) == "picked"
    assert (bench.rig._width_mm < 30) == ends_early
    bench.wait(2)
    assert bench.rig._width_mm == pytest.approx(40, abs=0.5)
