"""Jobs and their units in the database.

A unit is one trial, or one step of a job: its training, the planning of a round, or its end.
A worker holds a unit on a lease, and its result counts only if it still holds it. So a unit may
be delivered, and even run, any number of times, and is counted once.
"""

import math
import time
import uuid
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message import Message

from softgrip.db import reading
from softgrip.db.schema import jobs, units
from softgrip.errors import NotFoundError, OverloadedError
from softgrip.names import require_name
from softgrip.v1 import tuner_pb2 as pb

MAX_ATTEMPTS = 3
MAX_OPEN_JOBS = 200
_OPEN = ("queued", "running")


class Key(NamedTuple):
    job_id: str
    number: int  # a trial's from 0 up; a step's from -1 down


class Claim(NamedTuple):
    key: Key
    token: str
    attempt: int
    spec: pb.JobSpec
    trial: pb.Trial | None


class Ledger:
    def __init__(self, engine: sa.Engine, lease_s: float) -> None:
        self.engine, self.lease_s = engine, lease_s

    def submit(self, spec: pb.JobSpec) -> Key:
        key = Key(uuid.uuid4().hex[:12], -1)
        with self.engine.begin() as db:
            if (db.scalar(sa.select(sa.func.count()).where(jobs.c.state.in_(_OPEN))) or 0) >= MAX_OPEN_JOBS:
                raise OverloadedError(f"{MAX_OPEN_JOBS} jobs are waiting already")
            row = {"job_id": key.job_id, "submitted_at": datetime.now(UTC), "spec": _json(spec)}
            db.execute(jobs.insert().values(**row, state="queued", progress=0))
            _add(db, key)
        return key

    def get(self, job_id: str) -> pb.Job:
        with reading(self.engine) as db:
            row = db.execute(jobs.select().where(jobs.c.job_id == require_name("job_id", job_id))).first()
            if row is None:
                raise NotFoundError(f"there is no job {job_id[:40]!r}")
            job = _job(row)
            query = (
                units.select().where(units.c.job_id == job_id, units.c.number >= 0).order_by(units.c.number)
            )
            job.trials.extend(ParseDict(unit.trial, pb.Trial()) for unit in db.execute(query))
            return job

    def latest(self, limit: int) -> list[pb.Job]:
        with reading(self.engine) as db:
            return list(
                map(_job, db.execute(jobs.select().order_by(jobs.c.submitted_at.desc()).limit(limit)))
            )

    def cancel(self, job_id: str) -> None:
        with self.engine.begin() as db:
            _close(db, require_name("job_id", job_id), state="cancelled")

    def claim(self, key: Key) -> Claim | None:
        """None if the unit is done, cancelled, or held by a worker that is still alive."""
        token, now_s = uuid.uuid4().hex, time.time()
        take = (
            units.update()
            .where(_is(key), ~units.c.done, units.c.held_until_s < now_s)
            .values(token=token, held_until_s=now_s + self.lease_s, attempts=units.c.attempts + 1)
        )
        with self.engine.begin() as db:
            spec = _lock(db, key.job_id)
            if spec is None or (unit := db.execute(take.returning(units)).first()) is None:
                return None
            db.execute(jobs.update().where(jobs.c.job_id == key.job_id).values(state="running"))
        trial = ParseDict(unit.trial, pb.Trial()) if key.number >= 0 else None
        return Claim(key, token, unit.attempts, ParseDict(spec, pb.JobSpec()), trial)

    def renew(self, claim: Claim, progress: float | None) -> bool:
        """False once the job is cancelled or another worker has the unit."""
        with self.engine.begin() as db:
            held = self._update(db, claim, held_until_s=time.time() + self.lease_s)
            if held and progress is not None:
                db.execute(jobs.update().where(jobs.c.job_id == claim.key.job_id).values(progress=progress))
            return held

    def record(self, claim: Claim, loss: float, budget: int, worker: str) -> list[Key]:
        """Store a trial's loss. The last of a round adds the step that follows it."""
        assert claim.trial is not None
        job_id, claim.trial.loss = claim.key.job_id, loss if math.isfinite(loss) else math.nan
        with self.engine.begin() as db:
            if not self._update(db, claim, done=True, trial=_json(claim.trial), worker=worker):
                return []
            done = db.scalars(
                sa.select(units.c.done).where(units.c.job_id == job_id, units.c.number >= 0)
            ).all()
            db.execute(jobs.update().where(jobs.c.job_id == job_id).values(progress=sum(done) / (budget + 1)))
            return [_add(db, Key(job_id, -2 - claim.trial.round))] if all(done) else []

    def plan(self, claim: Claim, trials: Sequence[pb.Trial]) -> list[Key]:
        with self.engine.begin() as db:
            held = self._update(db, claim, done=True)
            return [_add(db, Key(claim.key.job_id, trial.number), trial) for trial in trials if held]

    def end(self, claim: Claim, outcome: Callable[[], pb.JobResult] | str) -> None:
        """With the reason that it failed, or with its last act.

        That runs while the job is locked, so a cancellation either prevents it or comes too late.
        """
        with self.engine.begin() as db:
            if not self._update(db, claim, done=True):
                return
            if isinstance(outcome, str):
                _close(db, claim.key.job_id, state="failed", error=outcome[:4000])
            else:
                _close(db, claim.key.job_id, state="succeeded", progress=1, result=_json(outcome()))

    def unattended(self, job_id: str | None = None) -> list[Key]:
        """Units that nobody holds: never delivered, or left by a worker that died. Oldest job first.

        A job without an uploaded dataset runs only in the command that started it.
        """
        query = (
            sa.select(units.c.job_id, units.c.number, jobs.c.spec)
            .join(jobs)
            .where(~units.c.done, units.c.held_until_s < time.time())
            .order_by(jobs.c.submitted_at, units.c.number)
        )
        with reading(self.engine) as db:
            rows = db.execute(query).all()
        return [
            Key(*row[:2]) for row in rows if (row.job_id == job_id if job_id else "dataset_id" in row.spec)
        ]

    def _update(self, db: sa.Connection, claim: Claim, **values: Any) -> bool:
        _lock(db, claim.key.job_id)
        mine = units.update().where(_is(claim.key), units.c.token == claim.token, ~units.c.done)
        return db.execute(mine.values(values)).rowcount == 1


def _lock(db: sa.Connection, job_id: str) -> Any:
    """Changes to one job's units take turns, so exactly one sees a round complete. Gives its spec."""
    return db.scalar(sa.select(jobs.c.spec).where(jobs.c.job_id == job_id).with_for_update())


def _is(key: Key) -> sa.ColumnElement[bool]:
    return sa.and_(units.c.job_id == key.job_id, units.c.number == key.number)


def _add(db: sa.Connection, key: Key, trial: pb.Trial | None = None) -> Key:
    described = _json(trial or pb.Trial())
    db.execute(
        units.insert().values(**key._asdict(), trial=described, done=False, attempts=0, held_until_s=0)
    )
    return key


def _close(db: sa.Connection, job_id: str, **values: Any) -> None:
    db.execute(jobs.update().where(jobs.c.job_id == job_id, jobs.c.state.in_(_OPEN)).values(values))
    db.execute(units.update().where(units.c.job_id == job_id).values(done=True))


def _json(message: Message) -> dict[str, Any]:
    return MessageToDict(message, preserving_proto_field_name=True)


def _job(row: Any) -> pb.Job:
    stored = {"spec": row.spec, "result": row.result, "state": f"JOB_STATE_{row.state.upper()}"}
    job = ParseDict(stored, pb.Job(job_id=row.job_id, progress=row.progress, error=row.error or ""))
    job.submitted_at.FromDatetime(row.submitted_at)
    return job
