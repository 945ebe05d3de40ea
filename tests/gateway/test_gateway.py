import sqlite3
from contextlib import closing

import pytest

from softgrip.errors import InputError, SoftgripError
from softgrip.v1 import command_pb2 as pb
from softgrip_gateway.journal import Journal
from softgrip_picker.recorder import void_grip
from tests.gateway.bench import order, outcome

SIGNAL = pb.Signal()


def test_accepted_applied_and_holding_are_separate_events(bench):
    bench.grip()
    bench.release()
    kinds = [pb.EventKind.Name(event.kind) for event in bench.journal.oldest_events(10)]
    assert kinds == [f"EVENT_KIND_{kind}" for kind in ("ACCEPTED", "HOLDING", "ENDED")]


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


def test_a_journal_has_one_gateway_and_a_known_format(bench, tmp_path):
    with pytest.raises(InputError, match="another gateway"):
        Journal(bench.path)
    with closing(sqlite3.connect(tmp_path / "newer.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(SoftgripError, match="newer softgrip"):
        Journal(tmp_path / "newer.sqlite")


def test_a_full_spool_refuses_grips_and_loses_nothing(bench, monkeypatch):
    monkeypatch.setattr("softgrip_gateway.gateway.MAX_SPOOLED", 3)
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
