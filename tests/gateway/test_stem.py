"""Picks on the MuJoCo rig, through the whole gateway: what is reported is what the physics did."""

import asyncio
import dataclasses
import math
import random

import pytest

from softgrip.grippers import load_profile
from softgrip.rules.outcomes import state_name
from softgrip.v1 import command_pb2 as pb
from softgrip_app.robot.grippers import open_gripper
from softgrip_sim.fruit import SimulatedFruit, grow
from softgrip_sim.physics.conditions import IDEAL
from softgrip_sim.physics.rig import PhysicsRig
from tests.gateway.bench import order, outcome

DETACHED, PULL_LIMIT = pb.HOLD_EVENT_KIND_DETACHED, pb.HOLD_EVENT_KIND_PULL_LIMIT
ORDER = {"diameter_sd_mm": 0.4, "friction": 0.3}


@pytest.fixture
def reach(make):
    """A robot whose prepared fingers are around a berry. Each condition is one number."""

    def reach(
        profile="rg2-ft",
        stem_n=1.0,
        pads_mm_n=0.0,
        stall_n=0.0,
        prepare=True,
        seed=0,
        wood_mm=0,
        firmness=1,
        **conditions,
    ):
        exact = {"stem": 1, "friction": 0.4, "branch_n_mm": 0.12} | conditions
        rig = PhysicsRig(load_profile(profile), IDEAL.but(**{k: (v, v) for k, v in exact.items()}), seed)
        rig.profile.pads_mm_n = pads_mm_n
        rig.profile.stall_n = stall_n
        bench = make(rig=rig)
        if prepare:
            assert not bench.send(stamp=bench.stamp(), prepare=order(**ORDER)).refusal
        fruit = grow("blueberry", 17, random.Random(1))
        fruit.detachment_n = stem_n
        fruit.hertz_n *= firmness
        if wood_mm:
            fruit = SimulatedFruit(wood_mm, 2000, [], math.inf, 0.4, math.inf, fruit.mass_g)
        bench.call(rig.present, fruit)
        return bench

    return reach


def pull(bench, seconds=2.0):
    assert outcome(bench.grip(**ORDER)) == "holding"
    bench.call(bench.rig.pull)
    bench.wait(seconds)


def carry(bench):
    """Away from the plant, whatever became of the pull; and then the release."""
    bench.call(bench.rig.arm.carry)
    bench.wait(1)
    return bench.release(carried_mm=bench.rig.arm.retreat_mm)


def press_sideways(bench, force_n):
    """From now on, on each side axis of each finger."""
    read = bench.rig.read

    async def shifted():
        reading = await read()
        return dataclasses.replace(reading, forces_n=tuple(map(shift, reading.forces_n)))

    def shift(finger):
        squeeze = max(range(3), key=lambda axis: abs(finger[axis]))
        return tuple(each_n + force_n * (axis != squeeze) for axis, each_n in enumerate(finger))

    bench.rig.read = shifted


def kinds(result):
    return [event.kind for event in result.events if event.stop_pulling]


@pytest.mark.parametrize("round_trip_s", [0.002, 0.06])
@pytest.mark.parametrize(("stem_n", "friction"), [(0.7, 0.4), (2, 0.3)])
def test_a_stem_is_seen_to_break_and_a_strong_one_is_squeezed_for(reach, stem_n, friction, round_trip_s):
    bench = reach(stem_n=stem_n, friction=friction, round_trip_s=round_trip_s)
    pull(bench)
    reply = carry(bench)
    assert (outcome(reply), reply.result.detached, kinds(reply.result)) == ("picked", True, [DETACHED])
    assert bench.rig.truth.fate == "picked"
    assert reply.result.peak_pull_n == pytest.approx(stem_n, abs=0.35)
    assert stem_n / 2 / friction < bench.rig.truth.peak_force_n < (3.5 if stem_n < 1 else 7.5)


@pytest.mark.parametrize(
    ("conditions", "expected", "events"),
    [
        ({"retreat_mm": 6}, "held", []),
        ({"friction": 0.15}, "missed still_attached", [pb.HOLD_EVENT_KIND_STILL_ATTACHED]),
        ({"friction": 0.7, "retreat_mm": 28}, "held", [PULL_LIMIT]),
    ],
)
def test_a_berry_that_stays_on_the_plant_is_missed_if_it_slid_out(reach, conditions, expected, events):
    bench = reach(stem_n=5, pads_mm_n=2 / 30, **conditions)
    pull(bench, 2.5)
    reply = bench.release()
    assert (outcome(reply), kinds(reply.result), bench.rig.truth.fate) == (expected, events, "attached")
    assert (reply.result.HasField("detached"), reply.result.detached) == (expected != "held", False)
    assert bench.rig.truth.peak_force_n < 7.5


@pytest.mark.parametrize(
    ("firmness", "expected"), [(1, "missed still_attached"), (0.45, "unknown force_lost")]
)
def test_a_soft_berry_that_slides_out_under_a_squeeze_is_not_said_to_be_whole(reach, firmness, expected):
    bench = reach(stem_n=5, friction=0.18, round_trip_s=0.06, firmness=firmness)
    pull(bench)
    assert outcome(bench.release()) == expected


@pytest.mark.parametrize("return_mm_s", [5, 25, 100])
@pytest.mark.parametrize("retreat_mm", [5, 10])
def test_an_arm_that_turns_back_has_picked_nothing(reach, retreat_mm, return_mm_s):
    bench = reach(stem_n=5, retreat_mm=retreat_mm, return_mm_s=return_mm_s, round_trip_s=0.08)
    pull(bench, retreat_mm / 25)
    bench.wait(bench.rig.arm.give_up() + 0.3)
    reply = bench.release()
    assert (outcome(reply), reply.result.HasField("detached")) == ("held", False)


def test_a_fruit_that_sways_is_only_held_however_like_a_break_it_feels(reach):
    hints = 0
    for seed in range(8):
        bench = reach(stem_n=5, sway_mm=5, branch_n_mm=0.6, round_trip_s=0.08, seed=seed)
        bench.grip(**ORDER)
        bench.wait(3)
        result = bench.release().result
        hints += DETACHED in kinds(result)
        assert (result.state, result.HasField("detached")) == (pb.PICK_STATE_HELD, False)
    assert hints


def test_a_fruit_that_is_stopped_after_its_stem_broke_is_only_held(reach):
    bench = reach()
    pull(bench)
    bench.send(stop=pb.Signal())
    reply = bench.send(local=True, release=pb.Signal())
    assert (outcome(reply), kinds(reply.result)[0]) == ("held stopped", DETACHED)


@pytest.mark.parametrize("twig_n", [0.3, 0.6])
@pytest.mark.parametrize(("carries", "expected"), [(False, "held"), (True, "picked")])
def test_a_twig_that_pulls_on_after_the_break_is_no_stem(reach, twig_n, carries, expected):
    bench = reach()
    pull(bench, 0.2)
    press_sideways(bench, twig_n)
    bench.wait(1)
    reply = carry(bench) if carries else bench.release()
    evidence = reply.result.evidence
    assert evidence.pulled_s > evidence.sign_s - 0.5  # the opening takes so long
    assert (outcome(reply), bench.rig.truth.attached) == (expected, False)


@pytest.mark.parametrize("pad_n_mm", [4, 10, 16])
@pytest.mark.parametrize("wood_mm", [15, 15.2, 15.4, 15.6, 16.8, 17.4])
def test_a_branch_in_the_berrys_place_keeps_the_limit(reach, wood_mm, pad_n_mm):
    flaws = {"overshoot_mm": 0.2, "round_trip_s": 0.06, "sensor_delay_s": 0.04, "branch_n_mm": 0.5}
    bench = reach(wood_mm=wood_mm, pad_n_mm=pad_n_mm, pads_mm_n=2 / pad_n_mm, friction=0.7, **flaws)
    assert outcome(bench.grip(limit_n=6.5, **ORDER)) == "holding"
    bench.call(bench.rig.pull)
    bench.wait(0.5)
    result = bench.release().result
    assert result.state != pb.PICK_STATE_PICKED
    assert bench.rig.truth.peak_force_n < (result.limit_n or 6.5)


@pytest.mark.parametrize("seed", range(8))
def test_a_branch_that_slips_in_jerks_keeps_the_limit(reach, seed):
    """Each slip reads as a fall in the force, which leaves no more room than there was."""
    flaws = {"overshoot_mm": 0.17, "round_trip_s": 0.06, "sensor_delay_s": 0.04, "branch_n_mm": 1 + seed / 16}
    bench = reach(wood_mm=16 + seed / 4, pad_n_mm=8, pads_mm_n=2 / 8, friction=0.3, seed=seed, **flaws)
    assert outcome(bench.grip(limit_n=5.5, **ORDER)) == "holding"
    bench.call(bench.rig.pull)
    bench.wait(2)
    assert bench.rig.truth.peak_force_n < (bench.release().result.limit_n or 5.5)


@pytest.mark.parametrize("stall_n", [0, 3.9, 6], ids=["unmeasured", "under the limit", "over it"])
@pytest.mark.parametrize("seed", range(6))
def test_a_branch_keeps_a_low_limit_whatever_stall_was_measured(reach, seed, stall_n):
    flaws = {"overshoot_mm": 0.15, "round_trip_s": 0.06, "sensor_delay_s": 0.03, "branch_n_mm": 1}
    bench = reach(wood_mm=16 + seed / 4, pad_n_mm=7, pads_mm_n=2 / 7, stall_n=stall_n, seed=seed, **flaws)
    assert outcome(bench.grip(limit_n=4, **ORDER)) == "holding"
    bench.call(bench.rig.pull)
    bench.wait(1)
    assert bench.rig.truth.peak_force_n < 4


def test_without_a_pull_nothing_is_said_of_the_stem(reach):
    bench = reach(noise_n=0.3, sway_mm=1, crosstalk=0.02)
    bench.grip(**ORDER)
    bench.wait(5)
    reply = bench.release()
    assert (outcome(reply), reply.result.HasField("detached"), kinds(reply.result)) == ("held", False, [])


@pytest.mark.parametrize(("stem_n", "expected"), [(1, "picked"), (5, "missed")])
def test_a_restart_forgets_neither_a_break_nor_the_side_axes(reach, stem_n, expected):
    bench = reach(stem_n=stem_n, retreat_mm=12)
    pull(bench)
    bench.restart()
    bench.acquire()
    bench.wait(0.5)
    result = carry(bench).result
    assert (state_name(result.state), result.detached) == (expected, stem_n == 1)


@pytest.mark.parametrize(("stem_n", "expected"), [(2.6, "picked"), (9, "unknown force_lost")])
def test_a_wrist_tells_fingers_without_a_sensor_of_the_pull(reach, stem_n, expected):
    """As a berry slides over the pads' rims, the gap narrows just as it would for a burst."""
    bench = reach("rg2", stem_n, friction=0.35)

    async def report():
        while True:
            sample = pb.WristForce(time_s=bench.loop.time(), force_n=[5 + f for f in bench.rig.wrist_n()])
            command = pb.Command(pick_id="p", stamp=bench.stamp(), wrist=pb.WristForces(samples=[sample]))
            await bench.gateway.handle(command)
            await asyncio.sleep(0.01)

    bench.grip(**ORDER)
    reporting = bench.loop.create_task(report())
    bench.wait(0.1)
    bench.call(bench.rig.pull)
    bench.wait(3)
    reply = carry(bench)
    assert (outcome(reply), reply.result.detached, reporting.done()) == (expected, stem_n < 9, False)
    assert reply.result.resqueezes > 0
    assert bench.rig.truth.peak_force_n < 7.5


def test_an_event_is_answered_as_it_happens(reach):
    bench = reach()
    bench.grip(**ORDER)
    assert (lambda r: (list(r.events), r.watching))(bench.send(pick_id="p", events_after=0)) == ([], True)
    bench.call(bench.rig.pull)

    async def when_it_breaks():
        while bench.rig.truth.attached:
            await asyncio.sleep(0.002)
            bench.rig.catch_up()
        return bench.loop.time()

    broke_s = bench.loop.create_task(when_it_breaks())
    assert [event.kind for event in bench.send(pick_id="p", events_after=0).events] == [DETACHED]
    assert bench.loop.time() - broke_s.result() < 0.2
    bench.release()
    assert not bench.send(pick_id="p", events_after=1).watching
    assert outcome(bench.send(pick_id="other", events_after=0)) == "unknown_pick"


def test_measured_pads_come_out_of_the_stiffness_and_the_size(reach):
    hard, soft = reach(pad_n_mm=100).grip(**ORDER), reach(pad_n_mm=3, pads_mm_n=2 / 3).grip(**ORDER)
    assert soft.result.stiffness_n_mm == pytest.approx(hard.result.stiffness_n_mm, rel=0.25)
    assert soft.result.felt_diameter_mm == pytest.approx(hard.result.felt_diameter_mm, abs=0.3)
    unmeasured = reach(pad_n_mm=2).grip(**ORDER)
    assert (outcome(unmeasured), "gripper pads" in unmeasured.result.detail) == (
        "refused not_calibrated",
        True,
    )


@pytest.mark.parametrize("miss_mm", [1, 4])
def test_an_off_centre_berry_on_a_stiff_branch_is_held(reach, miss_mm):
    assert outcome(reach(miss_mm=miss_mm, branch_n_mm=0.9).grip(**ORDER)) == "holding"


def test_a_prepared_grip_is_faster_until_its_tare_is_old(reach):
    def seconds(wait_s):
        bench = reach(round_trip_s=0.06)
        bench.wait(wait_s)
        return bench.grip(**ORDER).result.held_from_s

    assert seconds(1) < 1.2 < seconds(11)


def test_a_preparation_obeys_a_stop_and_gives_way_to_a_grip(bench):
    def preparing():
        task = bench.post(stamp=bench.stamp(), prepare=order())
        bench.wait(0.1)
        return task

    stopped = preparing()
    bench.send(stop=pb.Signal())
    bench.wait(0.1)
    assert outcome(stopped.result()) == outcome(bench.send(stamp=bench.stamp(), prepare=order())) == "stopped"
    bench.send(reset_stop_id=bench.gateway.status().stop_id)
    overtaken = preparing()
    assert (outcome(bench.grip()), outcome(overtaken.result())) == ("holding", "interrupted")
    assert outcome(bench.send(stamp=bench.stamp(), prepare=order())) == "busy"
    assert outcome(bench.send(local=True, prepare=order())) == "malformed"


@pytest.mark.parametrize("force_n", [[], [1, 2, 3, 4], [float("nan")]])
def test_an_impossible_wrist_reading_is_refused(bench, force_n):
    bench.grip()
    forces = pb.WristForces(samples=[pb.WristForce(force_n=force_n)])
    assert outcome(bench.send(pick_id="p", stamp=bench.stamp(), wrist=forces)) == "malformed"


@pytest.mark.parametrize(("crop", "detached"), [("blueberry", True), ("tomato", False)])
def test_the_mujoco_gripper_brings_its_own_fruit_and_a_cut_stem_is_no_pull(make, home, crop, detached):
    bench = make(rig=open_gripper("mujoco:rg2-ft", home))
    assert outcome(bench.grip(crop=crop)) == "holding"
    bench.wait(2)
    reply = bench.release()
    assert (outcome(reply), reply.result.HasField("detached")) == ("picked", detached)


def test_fingers_left_at_a_small_fruits_width_miss_a_large_one_unless_prepared(make, home):
    bench = make(rig=open_gripper("mujoco:rg2-ft", home))
    for pick_id, prepares, expected in [("a", False, "missed no_contact"), ("b", True, "holding")]:
        bench.grip(f"berry-{pick_id}")
        bench.release(f"berry-{pick_id}")
        if prepares:
            bench.send(stamp=bench.stamp(), prepare=order("tomato"))
        assert outcome(bench.grip(pick_id, crop="tomato")) == expected


@pytest.mark.parametrize("flaw", [{"crosstalk": 0.25}, {"drift_n_s": 0.12}])
@pytest.mark.parametrize(("pulls", "expected"), [(True, "picked"), (False, "held")])
def test_side_axes_that_drift_or_follow_the_squeeze_feel_only_the_stem(reach, flaw, pulls, expected):
    bench = reach(stem_n=1.5, **flaw)
    bench.wait(5)
    bench.grip(**ORDER)
    if pulls:
        bench.call(bench.rig.pull)
    bench.wait(8)
    reply = carry(bench) if pulls else bench.release()
    assert (outcome(reply), kinds(reply.result)) == (expected, [DETACHED] * pulls)


def test_a_drift_too_fast_to_follow_is_not_taken_for_a_stem_that_holds(reach):
    bench = reach()
    bench.grip(**ORDER)
    press_sideways(bench, 0.4)
    bench.wait(1)
    reply = bench.release()
    assert (outcome(reply), reply.result.peak_pull_n > 0.8) == ("held", True)


@pytest.mark.parametrize("readings", [1, 6])
def test_a_wrist_that_falls_silent_leaves_the_fingertips_feeling(reach, readings):
    bench = reach()
    bench.grip(**ORDER)
    samples = [pb.WristForce(time_s=n / 100, force_n=[3, 0, 0]) for n in range(readings)]
    bench.send(pick_id="p", stamp=bench.stamp(), wrist=pb.WristForces(samples=samples))
    bench.call(bench.rig.pull)
    bench.wait(2)
    reply = carry(bench)
    assert (outcome(reply), kinds(reply.result)) == ("picked", [DETACHED])


@pytest.mark.parametrize("stem_n", [2.9, 3.2, 3.5, 3.8, 4.1])
def test_a_release_while_the_arm_still_pulls_says_only_that_the_berry_was_held(reach, stem_n):
    bench = reach(stem_n=stem_n, friction=0.7, round_trip_s=0.06, pull_mm_s=15)
    pull(bench, 0)
    while not bench.send(pick_id="p", events_after=0).events:
        pass
    reply = bench.loop.run_until_complete(bench.gateway.handle(pb.Command(release=pb.Signal()), local=True))
    assert (kinds(reply.result)[0], outcome(reply)) == (PULL_LIMIT, "held")


@pytest.mark.parametrize("pad_n_mm", [3, 30])
@pytest.mark.parametrize("strength_n", [1.6, 2.0, 2.4, 2.8])
def test_a_firm_berry_that_bursts_is_never_picked_missed_or_refused(reach, strength_n, pad_n_mm):
    bench = reach(stem_n=2, pad_n_mm=pad_n_mm, pads_mm_n=2 / pad_n_mm, round_trip_s=0.06)
    bench.rig.fruit.strength_n = strength_n
    if outcome(bench.grip(**ORDER)) == "holding":
        bench.call(bench.rig.pull)
        bench.wait(2)
    assert outcome(bench.release(carried_mm=200)) in ("ruptured force_lost", "unknown force_lost")
    assert bench.rig.truth.ruptured
