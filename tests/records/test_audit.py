"""The scale benchmark's counts rise when the database and a journal differ."""

import copy

from benchmarks.crowd.audit import lost_and_doubled
from softgrip.v1.command_pb2 import PICK_STATE_HOLDING
from softgrip_records.records import Records
from tests.picks import a_pick


def test_a_missing_an_outdated_and_a_repeated_record_are_each_counted(engine):
    whole, _, outdated, repeated = journal = [a_pick() for _ in range(4)]
    for number, pick in enumerate(journal):
        pick.fruit_id = str(number)
    earlier, again = copy.deepcopy(outdated), copy.deepcopy(repeated)
    earlier.result.state, again.pick_id = PICK_STATE_HOLDING, "another"
    Records(engine).add([whole, earlier, repeated, again])
    with engine.connect() as db:
        assert lost_and_doubled(db, "r", journal) == (2, 1)
