from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from softgrip.errors import InputError, NotFoundError
from softgrip.outcomes import reason_name, state_name, state_of
from softgrip.v1.picker_pb2 import Pick
from softgrip.v1.records_pb2 import JournalRecord, UploadPicksRequest
from softgrip_records.records import Records

NOW = datetime.now(UTC)


def pick(state="planned", pick_id="p", valid_s=60):
    made = Pick(pick_id=pick_id, robot_id="r", hardness_n=9.5, planned_at=NOW)
    made.expires_at.FromDatetime(NOW + timedelta(seconds=valid_s))
    made.result.state = state_of(state)
    return made


def batch(after, *picks, robot_id="r", journal_id="j", drained=False):
    records = [JournalRecord(sequence=n, pick=each) for n, each in enumerate(picks, after + 1)]
    return UploadPicksRequest(
        robot_id=robot_id, journal_id=journal_id, after=after, records=records, drained=drained
    )


def outcome(records, pick_id="p"):
    result = records.get(pick_id).result
    return state_name(result.state), reason_name(result.reason)


@pytest.fixture
def records(engine):
    records = Records(engine)
    records.add([pick()])
    return records


def test_a_pick_reads_back_whole_whether_or_not_it_was_planned_here(records):
    assert records.get("p") == pick()
    assert records.store(batch(0, pick("picked"), pick("dropped", "q"))) == 2
    assert [records.get(name) for name in "pq"] == [pick("picked"), pick("dropped", "q")]


def test_late_repeated_and_foreign_batches_change_nothing(records):
    first, second = batch(0, pick("holding")), batch(1, pick("picked"))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(records.store, [first] * 4)) == [1] * 4
    for each in (second, first, batch(0, *[pick("ruptured")] * 9, robot_id="another")):
        records.store(each)
    assert outcome(records) == ("picked", None)


def test_a_batch_after_a_gap_is_not_confirmed(records):
    assert records.store(batch(5, pick("picked", "q"))) == 0
    records.store(batch(0, pick("holding")))
    assert records.store(batch(5, pick("picked", "q"))) == 1
    with pytest.raises(NotFoundError):
        records.get("q")


def test_a_new_journal_can_end_a_pick_that_a_lost_one_began(records):
    records.store(batch(0, *[pick("holding")] * 5))
    records.store(batch(0, pick("unknown"), journal_id="new"))
    assert outcome(records) == ("unknown", None)


def test_nonsense_holds_up_no_other_record_and_a_newer_robots_records_wait(records, caplog):
    timeless, newer = pick("picked", "t"), pick("picked", "n")
    timeless.planned_at.seconds, newer.result.state = 2**60, 77
    assert records.store(batch(0, pick("picked", "\0" * 99), timeless, pick("picked"))) == 3
    assert (outcome(records), caplog.text.count("cannot be stored")) == (("picked", None), 2)
    with pytest.raises(InputError, match="newer than its fleet"):
        records.store(batch(3, newer))
    assert records.store(batch(3)) == 3


def test_an_expired_plan_is_refused_only_once_its_robot_has_reported_all(records):
    records.add([pick(pick_id=name, valid_s=-100) for name in ("gripped", "left")])
    records.expire_plans(NOW)
    assert [outcome(records, name) for name in ("p", "left")] == [
        ("planned", None),
        ("unknown", "plan_expired"),
    ]
    records.store(batch(0, pick("holding", "gripped"), drained=True))
    records.expire_plans(NOW)
    assert [outcome(records, name) for name in ("p", "gripped", "left")] == [
        ("planned", None),
        ("holding", None),
        ("refused", "plan_expired"),
    ]
