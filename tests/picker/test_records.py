from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from softgrip.v1 import command_pb2 as pb
from softgrip.v1.common_pb2 import REASON_PLAN_EXPIRED
from softgrip.v1.picker_pb2 import Pick
from softgrip_picker.records import Records

NOW = datetime(2020, 7, 1, tzinfo=UTC)
PICK = Pick(
    pick_id="p",
    robot_id="r",
    hardness_n=9.5,
    planned_at=NOW,
    expires_at=NOW + timedelta(seconds=60),
    result=pb.PickResult(state=pb.PICK_STATE_PLANNED),
)


@pytest.fixture
def records(engine):
    records = Records(engine)
    records.add([PICK])
    return records


def test_a_pick_reads_back_whole(records):
    assert records.get("p") == PICK


def test_one_of_many_grips_gets_the_plan_and_may_retry(records):
    def claim(sequence):
        return records.claim("p", pb.Stamp(epoch=1, sequence=sequence), NOW)[1]

    with ThreadPoolExecutor(8) as pool:
        refusals = list(pool.map(claim, range(8)))
    assert refusals.count(None) == 1
    assert claim(refusals.index(None)) is None


def test_an_old_plan_is_refused(records):
    records.claim("p", pb.Stamp(epoch=1, sequence=1), NOW + timedelta(seconds=61))
    assert records.get("p").result.reason == REASON_PLAN_EXPIRED


def test_late_repeated_and_foreign_news_changes_nothing(records):
    records.advance("another", "p", pb.PickResult(state=pb.PICK_STATE_RUPTURED))
    for state in (pb.PICK_STATE_PICKED, pb.PICK_STATE_HOLDING, pb.PICK_STATE_DROPPED):
        records.advance("r", "p", pb.PickResult(state=state))
    assert records.get("p").result.state == pb.PICK_STATE_PICKED


def test_an_event_takes_effect_once_and_nonsense_is_skipped(records):
    def event(kind, detail, **changes):
        result = pb.PickResult(state=pb.PICK_STATE_HOLDING, detail=detail)
        return pb.Event(**{"robot_id": "r", "pick_id": "p", "kind": kind, "result": result} | changes)

    junk = [event(4, "", pick_id="\0" * 99), event(4, "", result=pb.PickResult(state=77)), pb.Event()]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(records.store, [[*junk, event(3, "first")]] * 4))
    records.store([event(3, "again")])
    assert records.get("p").result.detail == "first"


def test_a_grip_without_an_outcome_is_found_again(records):
    records.claim("p", pb.Stamp(epoch=1, sequence=1), NOW)
    assert [
        len(records.unheard(seconds, robots)) for seconds, robots in ((30, {"r"}), (30, ()), (1e10, {"r"}))
    ] == [1, 0, 0]
