import copy

import numpy as np
import pytest

from softgrip import Frame, Outcome, Reach, Reason, Sight, capture_at
from softgrip.db import open_database
from softgrip.errors import InputError, UnavailableError
from softgrip.grippers import load_profile
from softgrip.rules.outcomes import reason_name, state_name
from softgrip.settings import load_settings
from softgrip.v1.records_pb2 import ListPicksRequest
from softgrip_app.embedded import embedded
from softgrip_records.history import count_picks, list_picks
from softgrip_sim.rig import Rig
from tests.berries import CROWD_MM, arrays_of
from tests.rows import look, row_of

RING = [(-19, 0, 0), (19, 0, 0), (0, 19, 0), (0, -19, 0)]


def see(camera, row, *place_mm):
    return camera.look(*look(row, *place_mm)[:2])


def records():
    engine = open_database(load_settings().database)
    picks = list_picks(engine, ListPicksRequest()).picks
    engine.dispose()
    return sorted((state_name(pick.state), reason_name(pick.reason) or "") for pick in picks)


def attempt(lease, pick):
    lease.grip(pick)
    return state_name(lease.release(pick).result.state)


def test_many_frames_give_one_record_for_each_fruit_and_none_is_offered_once_picked():
    row, picked = row_of((-35, 0, 2), (0, 25, 0), (35, -10, 2)), []
    with embedded() as robot, robot.lease() as lease, robot.follow() as camera:
        views = [see(camera, row, x_mm) for x_mm in (-8, -4, 0, 4)]
        assert len({pick.pick_id for view in views for pick in view.picks}) == 2
        assert [pick.fruit.grasp.order for pick in views[-1].picks] == [1, 2]
        assert views[-1].picks[0].capture.frame_name == views[-1].capture.frame_name != ""
        for _ in range(4):  # the picked berries stay in the picture
            view = see(camera, row)
            picked += [attempt(lease, pick) for pick in view.picks[:1]]
    assert picked == ["picked", "picked"]
    assert sorted(state_name(pick.result.state) for pick in view.others) == ["picked", "picked", "refused"]
    assert records() == [("picked", ""), ("picked", ""), ("refused", "unripe")]


def test_a_fruit_in_the_place_of_one_that_was_seen_in_the_fingers_is_offered():
    row = row_of((0, 0, 2))
    with embedded() as robot, robot.lease() as lease, robot.follow() as camera:
        (first,) = see(camera, row).picks
        lease.grip(first)
        assert lease.release(first, sight=Sight.IN_FINGERS).outcome is Outcome.PICKED
        (second,) = see(camera, row).picks
        assert second.fruit_id != first.fruit_id
        assert attempt(lease, second) == "picked"
    assert records() == 2 * [("picked", "")]


def test_a_crowded_fruit_keeps_its_record_when_it_gets_room_and_its_plan_when_the_view_is_blocked():
    row = row_of((0, 0, 2), *RING)
    with embedded() as robot, robot.lease() as lease, robot.follow(nudge_mm=0) as camera:
        crowded = next(
            pick for pick in see(camera, row).others if reason_name(pick.result.reason) == "crowded"
        )
        assert robot.get_pick(crowded.pick_id).result == crowded.result
        neighbours = {number: row.berries.pop(number) for number in (1, 2)}
        (pick,) = see(camera, row).picks
        row.berries |= neighbours
        assert not see(camera, row).picks
        assert (pick.pick_id, attempt(lease, pick)) == (crowded.pick_id, "picked")
    assert records() == [("picked", "")] + 4 * [("refused", "unripe")]


@pytest.mark.parametrize(
    ("simulated", "own_mm", "width_mm"), [(False, None, 20.2), (True, None, 18), (False, 12, 12)]
)
def test_grasps_are_for_the_grippers_fingers_unless_the_frame_gives_its_own(simulated, own_mm, width_mm):
    rig, (frame, capture, *_) = Rig(load_profile("rg2")), look(row_of((0, 0, 2)))
    rig.profile.simulated = simulated
    if own_mm:
        frame.fingers.width_mm, frame.fingers.thickness_mm = own_mm, 5
    with embedded(rig) as robot, robot.follow() as camera:
        view = camera.look(frame, capture)
        for (pick,) in (*view.picks, *view.others), robot.plan(frame):
            grasp = pick.fruit.grasp
            first, second, *_ = np.reshape(grasp.fingers_px, (8, 2))
            mm_per_px = pick.fruit.centre_mm[2] / frame.camera.fx_px
            assert np.linalg.norm(second - first) * mm_per_px == pytest.approx(width_mm, abs=0.5)


def test_a_fruit_is_given_up_after_three_misses_and_a_stop_is_not_one():
    class Empty(Rig):
        def observe(self, order, state):
            pass

    row, attempts = row_of((0, 0, 2)), []
    # At twice this noise, one empty grip in twenty feels a touch that is not there, and ends `unknown`.
    rig = Empty(load_profile("rg2-ft"), noise_n=0.05)
    with embedded(rig) as robot, robot.lease() as lease, robot.follow() as camera:
        stop_id = robot.stop().stop_id
        assert attempt(lease, see(camera, row).picks[0]) == "refused"
        robot.reset(stop_id)
        for _ in range(5):
            view = see(camera, row)
            attempts += [(p.fruit_id, p.misses, attempt(lease, p)) for p in view.picks]
    assert attempts == [(attempts[0][0], misses, "missed") for misses in range(3)]
    assert (view.others[0].given_up, view.others[0].misses) == (True, 3)


def test_it_skips_to_the_newest_frame_and_outlives_a_bad_one():
    frame = look(row_of((0, 0, 2))).frame
    with embedded() as robot, robot.follow() as camera:
        first = camera.look(frame, capture_at(0)).picks[0]
        spoilt = copy.deepcopy(frame)
        spoilt.image.raw.data = b"short"
        with pytest.raises(InputError, match="5 bytes"):
            camera.look(spoilt, capture_at(1))
        numbers = [camera.send(frame, capture_at(2 + n / 30)) for n in range(60)]
        last = camera.receive(after=numbers[-1] - 1)
    assert (last.number, last.picks[0].pick_id) == (numbers[-1], first.pick_id)
    assert last.picks[0].fruit.views < 40
    with pytest.raises(UnavailableError, match="closed"):
        camera.look(frame)


def test_a_plan_in_view_is_renewed_in_place():
    row = row_of((0, 0, 2))
    with embedded() as robot, robot.follow(valid_s=0.1) as camera:
        first, *_, last = (see(camera, row).picks[0] for _ in range(6))
    assert first.pick_id == last.pick_id
    assert last.expires_at > first.expires_at


def test_in_a_crowd_every_offer_has_a_grasp_and_they_last_until_no_fruit_waits():
    frame = Frame.from_arrays(**arrays_of(*CROWD_MM), pose_m=np.eye(4))
    taken = []
    waited = set()
    with embedded() as robot, robot.follow() as camera:
        while (view := camera.look(frame)).picks:
            assert all(pick.fruit.grasp for pick in view.picks)
            waited |= {pick.fruit_id for pick in view.others if pick.reason is Reason.WAITING}
            for pick in view.picks[: 1 if len(taken) < 3 else 16]:
                taken.append(camera.skip(pick).fruit_id)
    assert len(taken) == len(set(taken)) == len(CROWD_MM)
    assert len(waited) > len(CROWD_MM) / 2


@pytest.mark.parametrize("followed", [True, False])
def test_a_fruit_that_the_arm_leaves_behind_counts_once_for_the_reason_that_mattered(followed):
    frame = Frame.from_arrays(
        **arrays_of((0, 0, 150), *((x, y, 150, 0) for x, y, _ in RING)), pose_m=np.eye(4)
    )
    too_short = Reach(radius_m=(0, 0.1))
    reasons = []
    with embedded() as robot, robot.follow(nudge_mm=0) as camera:
        for reach in too_short, None, too_short:
            camera.reach = reach
            picks = camera.look(frame).others if followed else robot.plan(frame, reach=reach, nudge_mm=0)
            reasons += [str(pick.reason) for pick in picks if pick.reason is not Reason.UNRIPE]
    assert reasons == ["out_of_reach", "crowded", "out_of_reach"]
    engine = open_database(load_settings().database)
    counts = {reason_name(each.reason): each.count for each in count_picks(engine, 3600)}
    engine.dispose()
    assert counts == {"crowded": 1, "unripe": 4}


def test_a_fruit_that_the_arm_cannot_come_at_is_not_recorded_as_waiting_for_its_turn():
    frame = Frame.from_arrays(**arrays_of(*CROWD_MM), pose_m=np.eye(4))
    with embedded() as robot, robot.follow() as camera:
        camera.reach = Reach(approach=(1, 0, 1), cone_deg=2)
        left = {pick.pick_id for pick in camera.look(frame).others}
        assert left & {pick.pick_id for pick in camera.look(frame).others if pick.reason is Reason.WAITING}
        assert {robot.get_pick(pick_id).reason for pick_id in left} == {Reason.OUT_OF_REACH}
