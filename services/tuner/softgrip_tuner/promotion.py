"""Whether a version may replace the one in use."""

from softgrip.errors import InputError
from softgrip.models.learning import Judge, Task, objection
from softgrip.models.store import Model
from softgrip.v1.tuner_pb2 import Comparison, JobResult


def review(task: Task, candidate: Model, judge: Judge, *, promote: bool) -> JobResult:
    """Judge both on `task.data`. With `promote`, a candidate that does no worse is put to use."""
    result = JobResult(model=candidate.ref)
    if task.store.is_active(candidate):
        result.active, result.note = True, f"{candidate.ref} is in use."
        return result
    active = task.store.load(candidate.kind, candidate.name)
    stays = f"{'Not promoted' if promote else 'It cannot be promoted'}, so {active.ref} stays in use"
    try:
        new, old = judge(task, candidate, active)
    except InputError as error:
        result.note = f"{stays}: on {task.data.name}, {error}."
        return result
    reason, errors = objection(new, old), f"its error is {new.error:.4g}, against {old.error:.4g}"
    result.comparison.CopyFrom(
        Comparison(
            active_model=active.ref,
            candidate_error=new.error,
            active_error=old.error,
            candidate_unsafe=new.unsafe,
            active_unsafe=old.unsafe,
            passed=not reason,
        )
    )
    if reason:
        result.note = f"{stays}: {reason}."
    elif promote:
        task.store.activate(candidate)
        result.active, result.note = True, f"{candidate.ref} is now in use: {errors}."
    else:
        result.note = f"{candidate.ref} may be promoted: {errors}."
    return result
