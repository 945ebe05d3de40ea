import dataclasses
import sqlite3
from contextlib import closing

import pytest

from softgrip.errors import InputError, SoftgripError
from softgrip.v1 import command_pb2 as pb
from softgrip_gateway.control.squeeze import AHEAD_S, Forecast
from softgrip_gateway.control.trace import MAX_SAMPLES
from softgrip_gateway.journal import Journal
from softgrip_picker.recorder import void_grip
from tests.gateway.bench import Bench, order, outcome

SIGNAL = pb.Signal()


@pytest.fixture
def make(tmp_path):
    benches = []

    def make(**options):
        benches.append(bench := Bench(tmp_path / f"{len(benches)}.sqlite", **options))
        bench.acquire()
        return bench

    yield make
    for bench in benches:
        bench.close()


@pytest.fixture
def bench(make):
    return make()


def scaled(**factors):
    return lambda fruit: dataclasses.replace(fruit, **{k: getattr(fruit, k) * v for k, v in factors.items()})


@pytest.mark.parametrize("profile", ["rg2-ft", "rg2"])
@pytest.mark.parametrize(("crop", "hold_s"), [("blueberry", 2), ("tomato", 60)])
@pytest.mark.parametrize(("seed", "noise_n"), [(0, 0.1), (1, 0.4), (2, 0)])
def test_a_fruit_is_carried_with_no_forecasts(make, profile, crop, hold_s, seed, noise_n):
    bench = make(profile=profile, seed=seed, noise_n=noise_n)
    assert outcome(bench.grip(crop=crop)) == "holding"
    bench.wait(hold_s)
    reply, fruit = bench.release(), bench.rig.fruit
    assert (outcome(reply), fruit.slip_mm, fruit.ruptured) == ("picked", 0, False)
    assert fruit.peak_force_n < 0.55 * order(crop).window.limit_n
    assert len(reply.result.trace) <= MAX_SAMPLES
    assert reply.result.force_source == (
        pb.FORCE_SOURCE_MEASURED if profile == "rg2-ft" else pb.FORCE_SOURCE_COMMANDED
    )


def test_accepted_applied_and_holding_are_separate_events(bench):
    bench.grip()
    bench.release()
    kinds = [pb.EventKind.Name(event.kind) for event in bench.journal.oldest_events(10)]
    assert kinds == [f"EVENT_KIND_{kind}" for kind in ("ACCEPTED", "APPLIED", "HOLDING", "ENDED")]


def test_a_repeated_grip_never_grips_twice(bench):
    command = {"pick_id": "p", "stamp": bench.stamp(), "grip": order()}
    first, during = bench.post(**command), bench.post(**command)
    bench.wait(5)
    bench.release()
    moves = len(bench.rig.wire)
    bench.restart()
    bench.acquire()
    assert (
        first.result().result == during.result().result == bench.send(**command).result == bench.grip().result
    )
    assert len(bench.rig.wire) == moves


def test_refused_commands_move_nothing(bench):
    assert outcome(bench.grip("a", bench.stamp(deadline_s=-1))) == "expired"
    assert outcome(bench.grip("b", limit_n=3)) == "over_limit"
    assert outcome(bench.grip("")) == outcome(bench.send()) == "malformed"
    assert outcome(bench.send(local=True, pick_id="c", stamp=bench.stamp(), grip=order())) == "malformed"
    assert outcome(bench.release("never")) == "unknown_pick"
    assert bench.rig.wire == []


def test_one_fruit_at_a_time_and_only_its_own_release_opens(bench):
    bench.grip("a")
    bench.release("a")
    bench.grip("b")
    assert outcome(bench.grip("c")) == "busy"
    assert bench.release("a").status.active_pick_id == "b"
    assert outcome(bench.send(pick_id="b", stamp=bench.stamp(epoch=99), release=SIGNAL)) == "no_lease"


@pytest.mark.parametrize("profile", ["rg2-ft", "rg2"])
@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda fruit: None, "missed no_contact"),
        (scaled(diameter_mm=0.25, hertz_n=50), "missed no_contact"),  # a twig
        (scaled(diameter_mm=1.45), "missed size_mismatch"),  # a wrong camera scale
    ],
)
def test_the_wrong_thing_between_the_fingers_is_let_go(make, profile, spoil, expected):
    bench = make(profile=profile)
    bench.spoil = spoil
    reply = bench.grip()
    assert (outcome(reply), reply.status.active_pick_id) == (expected, "")
    assert bench.rig.reading().width_mm > 25


@pytest.mark.parametrize(
    ("firmness", "expected"), [(3, "holding"), (0.6, "holding"), (0.25, "refused too_soft")]
)
def test_softness_lowers_the_limit_and_firmness_never_raises_it(bench, firmness, expected):
    bench.spoil = lambda fruit: dataclasses.replace(
        fruit, hertz_n=1.85 * firmness, strength_n=9.9 * min(1, firmness)
    )
    firm = pb.ForceWindow(hold_min_n=1.5, target_n=6, setting_n=6, limit_n=7.5)
    reply = bench.grip(window=firm, firm=True)
    assert (outcome(reply), bench.rig.fruit.ruptured) == (expected, False)
    assert (0 < reply.result.limit_n < 7.5) if firmness < 1 else not reply.result.HasField("limit_n")


def test_a_rupture_and_a_drop_are_told_apart(make):
    weak, slippery = make(), make()
    weak.spoil, slippery.spoil = scaled(strength_n=0.16), scaled(friction=0.1)
    assert outcome(weak.grip()) == "ruptured force_lost"
    slippery.grip()
    slippery.wait(2)
    assert outcome(slippery.release()) == "dropped force_lost"


@pytest.mark.parametrize("fault", ["frozen", "nan", "spike"])
@pytest.mark.parametrize("after_s", [0.7, 1.3, 1.7])
def test_a_bad_sensor_ends_the_squeeze(bench, fault, after_s):
    gripping = bench.post(pick_id="p", stamp=bench.stamp(), grip=order())
    bench.wait(after_s)
    bench.rig.fault = fault
    bench.wait(10)
    assert outcome(gripping.result()) == "missed sensor_fault"
    assert bench.rig.fruit.peak_force_n <= 3.75
    assert bench.rig.reading().width_mm > 25


@pytest.mark.parametrize("fault", ["frozen", "nan", "spike"])
def test_a_bad_sensor_in_the_hold_raises_an_alarm_and_keeps_the_fruit(bench, fault):
    bench.grip()
    bench.rig.fault = fault
    bench.wait(3)
    assert "sensor" in bench.gateway.status().alarm
    assert not bench.rig.fruit.dropped
    assert outcome(bench.release()) == "picked"


def test_a_hold_outlasts_a_gripper_that_goes_quiet(bench):
    bench.grip(crop="tomato")
    for bench.rig.fault, alarm in (("silent", "no answer"), (None, "")):
        bench.wait(0.5)
        assert bench.gateway.status().alarm == alarm
    bench.rig.fault = "silent"
    assert outcome(bench.release()) == "gripper_fault"
    bench.rig.fault = None
    assert outcome(bench.release()) == "picked"


def test_stop_cuts_into_a_grip_latches_and_survives_a_restart(bench):
    gripping = bench.post(pick_id="p", stamp=bench.stamp(), grip=order())
    bench.wait(1)
    stop_id, moves = bench.send(stop=SIGNAL).status.stop_id, len(bench.rig.wire)
    bench.wait(3)
    assert (outcome(gripping.result()), len(bench.rig.wire)) == ("missed stopped", moves)
    bench.restart()
    bench.acquire()
    assert outcome(bench.grip("q")) == "stopped"
    assert bench.send(local=True, release=SIGNAL).status.active_pick_id == ""
    bench.send(reset_stop_id=stop_id)
    assert outcome(bench.grip("r")) == "holding"


@pytest.mark.parametrize("restart", [False, True])
def test_silence_or_a_restart_neither_crushes_nor_drops_a_tomato(bench, restart):
    def needy(fruit):  # it slips under 2.7 N, and left alone would relax to 2.2 N
        return dataclasses.replace(fruit, terms=[(0.5, 9)], friction=fruit.weight_n(0.3) / 5.4)

    bench.spoil = needy
    bench.grip(crop="tomato")
    if restart:
        moves = len(bench.rig.wire)
        bench.restart()
        bench.wait(4)
        assert len(bench.rig.wire) == moves
        assert outcome(bench.release()) == "no_lease"
    bench.wait(70)
    assert bench.gateway.status().alarm
    assert bench.rig.fruit.slip_mm == 0
    assert bench.rig.fruit.peak_force_n < 5
    bench.acquire()
    assert outcome(bench.release()) == "picked"


def test_a_fixed_width_hold_never_moves(bench):
    bench.grip(crop="tomato", fixed_width=True)
    moves = len(bench.rig.wire)
    bench.wait(30)
    assert len(bench.rig.wire) == moves


@pytest.mark.parametrize(
    ("low_n", "fell", "squeezes"),
    [(4.0, False, False), (3.3, False, True), (4.0, True, True), (0.0, False, True)],
)
def test_forecasts_bring_a_squeeze_forward_but_never_past_the_limit(bench, low_n, fell, squeezes):
    bench.spoil = lambda fruit: dataclasses.replace(fruit, terms=[])
    bench.grip(crop="tomato")
    controller = bench.gateway._hold.controller
    for _ in range(100):
        controller.grasp.forecast = Forecast(controller.fingers.time_s, [low_n] * len(AHEAD_S), fell)
        bench.wait(0.1)
    result = bench.release().result
    assert (result.resqueezes > 0, result.slips > 0) == (squeezes, fell)
    assert bench.rig.fruit.peak_force_n <= 12


def test_a_journal_has_one_gateway_and_a_known_format(bench, tmp_path):
    with pytest.raises(InputError, match="another gateway"):
        Journal(bench.path)
    with closing(sqlite3.connect(tmp_path / "newer.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(SoftgripError, match="newer softgrip"):
        Journal(tmp_path / "newer.sqlite")


def test_a_full_spool_refuses_grips_and_loses_nothing(bench, monkeypatch):
    monkeypatch.setattr("softgrip_gateway.gateway.MAX_SPOOLED", 4)
    bench.grip("a")
    bench.release("a")
    assert outcome(bench.grip("b")) == "spool_full"
    bench.send(stored=pb.Events(events=bench.journal.oldest_events(4)))
    assert outcome(bench.grip("c")) == "holding"


def test_a_void_grip_closes_a_lost_pick_and_leaves_a_real_one_alone(bench):
    bench.grip("real")
    moves = len(bench.rig.wire)
    real, lost = (
        bench.loop.run_until_complete(bench.gateway.handle(void_grip(name))) for name in ("real", "lost")
    )
    assert (outcome(real), lost.result.state, len(bench.rig.wire)) == (
        "holding",
        pb.PICK_STATE_REFUSED,
        moves,
    )


@pytest.mark.parametrize("after_s", [0.15, 0.3, 0.6, 2])
def test_a_drop_is_a_drop_however_soon_the_release_follows(bench, after_s):
    bench.grip()
    bench.wait(1)
    bench.rig.fruit.slip_mm = 99
    bench.wait(after_s)
    assert outcome(bench.release()) == "dropped force_lost"


def test_a_pick_from_before_a_change_of_gripper_can_be_released(bench):
    bench.grip()
    two_fingers = dataclasses.replace(bench.rig.reading(), forces_n=((0, 0, 0), (0, 0, 0)))
    bench.rig.fault, bench.rig.last = "frozen", two_fingers
    bench.restart()
    bench.wait(1)
    assert bench.send(local=True, release=SIGNAL).status.active_pick_id == ""
