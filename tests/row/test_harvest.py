"""`Client.harvest`, when the robot or the row is not as it should be."""

import dataclasses
from collections import defaultdict

import numpy as np
import pytest

from softgrip import DetachMethod, Hand, InputError, Outcome, Pick, Reason, RefusedError, RobotError, Sight
from softgrip.api.harvesting import offers
from softgrip.api.harvesting.attempt import Attempt
from softgrip.api.harvesting.mount import Mount
from softgrip.v1.common_pb2 import SIGHT_IN_FINGERS
from softgrip_app.row import simulated_row
from softgrip_sim.physics.conditions import MIXED_ROWS
from softgrip_sim.physics.poses import pose_of
from softgrip_vision.grasping import costs
from softgrip_vision.soundness.head import Head


def strawberries(clusters=1, **conditions):
    fixed = MIXED_ROWS.but(**{name: (value, value) for name, value in conditions.items()})
    return simulated_row(0, clusters, crop="strawberry", conditions=fixed)


def replace(arm, name, instead):
    """`instead` gets the method itself, and then its arguments."""
    method = getattr(arm, name)
    setattr(arm, name, lambda *arguments: instead(method, *arguments))


def camera_error_mm(arm, view):
    in_hand_m = np.linalg.inv(arm.cell.arm.pose) @ [*np.divide(view.capture.pose.position_mm, 1000), 1]
    true_m = np.linalg.inv(arm.cell.world.pose_of("hand")) @ arm.cell.camera.true_pose[:, 3]
    return 1000 * np.linalg.norm((in_hand_m - true_m)[:2])


@pytest.mark.parametrize("arm_name", ["ur5e", "so-101"])
@pytest.mark.parametrize("seed", [0, 1, 3])
def test_the_fingers_show_where_the_camera_is(arm_name, seed):
    errors_mm = []
    with simulated_row(seed, 1, crop="strawberry", arm=arm_name, hand_eye_mm=7) as (robot, arm):
        next(robot.harvest(arm, on_view=lambda view: errors_mm.append(camera_error_mm(arm, view))), None)
    assert errors_mm[-1] < 2 < errors_mm[0]


def test_a_knocked_camera_is_followed_and_raises_an_alarm():
    errors_mm = []
    with strawberries(3) as (robot, arm):
        harvest = robot.harvest(arm, on_view=lambda view: errors_mm.append(camera_error_mm(arm, view)))
        next(harvest)
        assert not robot.status().alarm
        arm.cell.camera.knock((0.007, 0, 0))
        errors_mm.clear()
        later = [pick.outcome for pick in harvest]
        assert "the camera has moved 7 mm" in robot.status().alarm
        assert errors_mm[-1] < 2 < errors_mm[0]
        assert later[-1] is Outcome.PICKED


@pytest.mark.parametrize("knock_m", [(0.018, 0, 0), (0, 0.025, 0)])
def test_a_camera_that_is_knocked_too_far_to_follow_ends_the_harvest(knock_m):
    with strawberries(3) as (robot, arm):
        replace(arm, "move_along", lambda move_along: (move_along(), arm.cell.camera.knock(knock_m)))
        with pytest.raises(RobotError, match="no longer finds the fingers"):
            list(robot.harvest(arm))
        assert "camera" in robot.status().alarm


def test_a_camera_that_creeps_is_followed_with_no_alarm():
    mount = Mount(Hand.named("rg2-ft", camera_pose_m=np.eye(4)))
    for true_mm in np.arange(0, 10, 0.25):
        assert not mount.add((true_mm - mount.shift_mm[0], 0, 0))
    assert mount.shift_mm[0] == pytest.approx(true_mm, abs=1.1)
    assert 1000 * mount.hand.camera_pose_m[0][3] == pytest.approx(mount.shift_mm[0])


def test_a_grasp_from_an_earlier_view_is_corrected_from_the_start_of_its_way_in(monkeypatch):
    views = []
    pairs = []

    def note(attempt, lease):
        if views[-1].sight is Sight.ON_PLANT:
            closer = filter(offers.is_plain, views[-1].picks)
            pairs.extend((each, attempt._pick) for each in closer if each.fruit_id == attempt._pick.fruit_id)
        return run(attempt, lease)

    run = Attempt.run
    monkeypatch.setattr(Attempt, "run", note)
    with simulated_row(1, 3, crop="tomato") as (robot, arm):
        list(robot.harvest(arm, on_view=views.append))
    assert pairs
    assert all(closer is gripped for closer, gripped in pairs)


@pytest.mark.parametrize("failing", [0, 1], ids=["first", "last"])
def test_a_cut_that_fails_is_made_once_more_from_the_same_stop(failing):
    cuts = []

    def fail_once(cut, point_m):
        arm.cell.drawn["blunt"] = len(cuts) == failing
        cuts.append(cut(point_m))

    with strawberries(wetness=0) as (robot, arm):
        replace(arm, "cut", fail_once)
        replace(arm, "move_along", lambda move_along: (stops.append(len(cuts)), move_along()))
        stops = []
        picks = list(robot.harvest(arm))
    assert failing + 1 not in stops
    *misses, pick = [each for each in picks if each.fruit_id == picks[failing].fruit_id]
    assert ({each.outcome for each in misses} <= {Outcome.MISSED}, pick.outcome) == (True, Outcome.PICKED)
    assert len(cuts) == 1 + arm.cell.tally()["in_punnet"]
    assert pick.message.result.evidence.sight == SIGHT_IN_FINGERS


@pytest.mark.parametrize("crop", ["blueberry", "strawberry", "tomato"])
@pytest.mark.parametrize(("leaf_share", "is_picked"), [(1, False), (0.5, True)])
def test_what_looks_like_a_leaf_between_the_pads_is_not_picked(crop, leaf_share, is_picked):
    def paint(take):
        shot = take()
        if arm.cell.world.pinched is not None:
            shot.rgb[np.arange(len(shot.rgb)) % 20 < 20 * leaf_share] = 70, 120, 45
        return shot

    with simulated_row(0, 1, crop=crop) as (robot, arm):
        replace(arm.cell.camera, "take", paint)
        pick = next(each for each in robot.harvest(arm) if each.message.result.evidence.carried_mm)
    assert (pick.outcome is Outcome.PICKED) == is_picked


def test_a_fruit_whose_damage_shows_only_from_close_by_is_left(monkeypatch):
    def see_damage(head, rgb, fruits):
        for fruit in fruits:
            if fruit.centre_mm and fruit.centre_mm[2] < 180:
                fruit.damage = 1

    monkeypatch.setattr(Head, "judge", see_damage)
    verdicts = defaultdict(list)

    def note(view):
        for pick in (*view.picks, *view.others):
            verdicts[pick.fruit_id].append(pick.reason or pick.outcome)

    with simulated_row(1, 2, crop="tomato") as (robot, arm):
        gripped = {pick.fruit_id for pick in robot.harvest(arm, on_view=note)}
    withdrawn = {key for key, each in verdicts.items() if {Outcome.PLANNED, Reason.DAMAGED} <= {*each}}
    assert withdrawn - gripped
    assert not any(Reason.DAMAGED in verdicts[key] for key in gripped)


def test_a_dead_cutter_ends_the_harvest_and_is_named():
    outcomes = []
    with strawberries(4, blunt=1) as (robot, arm):
        with pytest.raises(RobotError, match="cutter"):
            outcomes.extend(pick.outcome for pick in robot.harvest(arm))
        assert "cutter" in robot.status().alarm
        assert arm.in_row
    assert 4 <= len(outcomes) <= 10
    assert not {Outcome.PICKED, Outcome.UNKNOWN} & {*outcomes}
    assert not arm.cell.tally()["damaged"]


def test_a_rejected_fruit_goes_to_the_bin_and_is_not_picked():
    with strawberries() as (robot, arm):
        arm.reject_pose_m = pose_of((0, 0.15, 0.03)) @ arm.punnet_pose_m @ pose_of((0, 0.1, -0.2))
        pick = next(robot.harvest(arm, reject=lambda pick: True))
        assert (pick.outcome, pick.reason) == (Outcome.REFUSED, Reason.REJECTED)
        assert arm.cell.arm.pose == pytest.approx(arm.reject_pose_m, abs=0.01)


def test_fruit_cannot_be_rejected_without_a_bin():
    with strawberries() as (robot, arm), pytest.raises(InputError, match="reject_pose_m"):
        next(robot.harvest(arm, reject=lambda pick: True))


def test_the_cutter_stays_still_after_a_stop(monkeypatch):
    def stop_first(attempt, hold):
        robot.stop()
        cut(attempt, hold)

    cut = Attempt._cut
    cuts = []
    monkeypatch.setattr(Attempt, "_cut", stop_first)
    with strawberries() as (robot, arm):
        arm.cut = cuts.append
        with pytest.raises(RefusedError, match="stopped"):
            next(robot.harvest(arm))
    assert not cuts


def test_a_half_hidden_fruit_waits_for_the_last_turn_and_is_left_after_two_misses():
    views = []
    with strawberries() as (robot, arm):
        next(robot.harvest(arm, on_view=views.append))

    def is_taken(misses, half_hidden):
        message = views[0].picks[0].message
        message.fruit.visible_share = 0.6
        message.misses = misses
        known = offers.Offers(can_wait=lambda pick: False)
        known.note(dataclasses.replace(views[0], picks=(Pick.of(message),), others=()))
        return known.take(half_hidden=half_hidden) is not None

    assert not is_taken(0, half_hidden=False)
    assert [is_taken(misses, half_hidden=True) for misses in range(3)] == [True, True, False]


def test_an_offer_that_may_have_expired_is_looked_for_again(monkeypatch):
    views = []
    with strawberries() as (robot, arm):
        next(robot.harvest(arm, on_view=views.append))
    known = offers.Offers(can_wait=lambda pick: False)
    known.note(views[0])
    monkeypatch.setattr(offers, "_FRESH_S", 0)
    assert known.take(half_hidden=True) is None
    assert {pick.fruit_id for pick in views[0].picks} & known.doubtful.keys()


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
def test_a_fruit_stays_held_when_the_arms_plan_fails(failure):
    def no_path(move, poses_m, *how):
        if np.allclose(poses_m[-1], arm.punnet_pose_m, atol=1e-3):
            raise failure("no path")
        return move(poses_m, *how)

    with strawberries() as (robot, arm):
        replace(arm, "move", no_path)
        with pytest.raises(failure, match="still closed"):
            next(robot.harvest(arm))
        assert arm.cell.world.pinched is not None
        held = robot.get_pick(robot.status().active_pick_id)
        left_m = arm.cell.arm.pose
        with pytest.raises(RefusedError, match="never released"):
            next(robot.harvest(arm))
        assert (arm.cell.arm.pose == left_m).all()
        with robot.lease() as lease:
            assert lease.release(held).outcome is Outcome.HELD


def test_a_fruit_is_not_let_go_where_the_arm_stopped_short():
    def stop_short(move, poses_m, *how):
        to_punnet = np.allclose(poses_m[-1], arm.punnet_pose_m, atol=1e-3)
        return move([*poses_m[:-1], arm.look_pose_m] if to_punnet else poses_m, *how)

    with strawberries() as (robot, arm):
        replace(arm, "move", stop_short)
        with pytest.raises(RobotError, match=r"the arm stopped \d+ mm from where it was sent"):
            next(robot.harvest(arm))
        assert arm.cell.world.pinched is not None


def test_the_arm_is_sent_nowhere_after_a_stop():
    with strawberries(2) as (robot, arm):
        harvest = robot.harvest(arm)
        next(harvest)
        robot.stop()
        stopped_m = arm.cell.arm.pose
        with pytest.raises(RefusedError, match="stopped"):
            next(harvest)
        assert (arm.cell.arm.pose == stopped_m).all()


def test_strawberries_are_not_called_unripe_blueberries():
    def unnamed(take_frame):
        frame = take_frame()
        frame.message.crop = ""
        return frame

    with strawberries(3) as (robot, arm):
        with pytest.raises(InputError, match="names strawberry"):
            next(robot.harvest(arm, crop="blueberry"))
        replace(arm, "take_frame", unnamed)
        with pytest.raises(InputError, match=r"another crop.*blueberry"):
            next(robot.harvest(arm))


@pytest.mark.parametrize("crop", ["strawberry", "tomato"])
def test_it_looks_from_other_sides_for_hidden_fruit_and_never_from_among_the_plants(crop):
    turns_deg = []
    with simulated_row(0, 3, crop=crop, conditions=MIXED_ROWS.but(foliage=(3, 3))) as (robot, arm):

        def see(view):
            pose_m = arm.cell.arm.pose
            if not robot.status().active_pick_id and pose_m[0, 3] < arm.look_pose_m[0, 3] + 0.002:
                turns_deg.append(np.degrees(np.arccos(min(1, pose_m[0, 2]))))
            assert pose_m[0, 3] < arm.cell.plants_m[0] + 0.04

        list(robot.harvest(arm, on_view=see))
    assert (max(turns_deg) > 25, arm.cell.tally()["struck"]) == (True, 0)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_wrist_never_winds_up_however_far_a_grasp_turns_it(monkeypatch, seed):
    monkeypatch.setattr(costs, "TURNING_BACK_RAD", -0.3)  # the further round, the better
    with simulated_row(seed, 1, crop="tomato") as (robot, arm):
        wrist_deg = [np.degrees(arm.cell.arm.joints[-1])]
        wrist_deg.extend(np.degrees(arm.cell.arm.joints[-1]) for _ in robot.harvest(arm))
    assert len(wrist_deg) > 2
    assert np.ptp(wrist_deg) < 90


def test_a_berry_that_slides_off_its_stem_is_twisted_at_the_next_try():
    tough = MIXED_ROWS.but(stem_strength=(2.5, 2.5))
    picks = []
    for seed in (0, 1):
        with simulated_row(seed, 2, conditions=tough) as (robot, arm):
            picks += robot.harvest(arm)
    slid = {(pick.fruit_id, pick.misses + 1) for pick in picks if pick.message.result.held_from_s}
    again = [pick for pick in picks if (pick.fruit_id, pick.misses) in slid]
    assert {pick.fruit.grasp.detach.method for pick in picks if not pick.misses} == {DetachMethod.PULL}
    assert {pick.fruit.grasp.detach.method for pick in again} == {DetachMethod.TWIST}
    assert Outcome.PICKED in {pick.outcome for pick in again}


def test_a_fruit_whose_stem_cannot_be_cut_is_looked_at_from_every_side():
    orientations = set()

    def note(view):
        orientations.add(tuple(np.round(view.capture.pose.orientation_xyzw, 1)))

    with strawberries() as (robot, arm):
        assert not list(robot.harvest(arm, on_view=note, detach=["pull"]))
    assert len(orientations) == 4
