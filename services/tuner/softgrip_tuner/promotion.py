"""Whether a version may replace the one in use, and then the change itself."""

import contextlib
from datetime import UTC, datetime
from typing import NamedTuple

from softgrip.errors import InputError, RefusedError
from softgrip.models.assignments import Assignments, Canary, change_assignments, read_assignments
from softgrip.models.choice import Choices, model_users, users_of
from softgrip.models.crops import CropStore
from softgrip.models.learning import Critic, Judge, Task, objection
from softgrip.models.notes import Note, noting, read_notes, write_note
from softgrip.models.store import Model
from softgrip.names import require_name
from softgrip.v1 import tuner_pb2 as pb


class Review(NamedTuple):
    result: pb.JobResult
    replacing: str  # the version that it was judged against, and the only one that it may replace


def review(task: Task, candidate: Model, judge: Judge, critic: Critic) -> Review:
    """Judges it on `task.data`, and then on the evidence that no choice of data can leave out."""
    store, spec, result = task.store, task.spec, pb.JobResult(model=candidate.ref)
    version = store.active_version(candidate.kind, candidate.name)
    active = store.load(candidate.kind, f"{candidate.name}@{version}") if version else None
    stays = "It cannot be promoted" if spec.compare_only else "Not promoted"
    stays += f", so {active.ref} stays in use" if active else ""

    def verdict(value: pb.Verdict.ValueType, note: str) -> Review:
        result.verdict, result.note, result.active = value, note, value == pb.VERDICT_PROMOTED
        return Review(result, version)

    if version == candidate.version:
        return verdict(pb.VERDICT_PROMOTED, f"{_standing(task, candidate, 'already')}.")
    if spec.HasField("replacing") and spec.replacing != version:
        return verdict(pb.VERDICT_REFUSED, f"{stays}: that is no longer the version that was to be replaced.")
    notes, errors = read_notes(store.blobs, candidate.ref), ""
    earlier = [note.text for note in notes if (note.kind, note.against) == ("objection", version)]
    if active:
        try:
            new, old = judge(task, candidate, active)
        except InputError as error:
            return verdict(pb.VERDICT_NOT_COMPARED, f"{stays}: on {task.data.name}, {error}.")
        result.comparison.CopyFrom(
            pb.Comparison(
                active_model=active.ref,
                candidate_error=new.error,
                active_error=old.error,
                candidate_unsafe=new.unsafe,
                active_unsafe=old.unsafe,
            )
        )
        if reason := objection(new, old):
            if new.unsafe > old.unsafe and (found := f"on {task.data.name} {reason}") not in earlier:
                write_note(store.blobs, candidate.ref, Note(kind="objection", against=version, text=found))
            return verdict(pb.VERDICT_REFUSED, f"{stays}: {reason}.")
        errors = f": its error is {new.error:.4g}, against {old.error:.4g}"
    result.concerns.extend([*critic(task, candidate, active), *dict.fromkeys(earlier)])
    if result.concerns and not spec.override_reason.strip():
        advice = "To promote it all the same, give a reason with --override."
        return verdict(pb.VERDICT_NEEDS_OVERRIDE, f"{stays}: {'; '.join(result.concerns)}. {advice}")
    if active:
        result.comparison.passed = True
    return verdict(pb.VERDICT_PASSED, f"{candidate.ref} may be promoted{errors}.")


def carry_out(task: Task, candidate: Model, reviewed: Review) -> pb.JobResult:
    """Promote one that passed, or start its canary, unless the job only compares."""
    (result, replacing), spec = reviewed, task.spec
    if result.verdict != pb.VERDICT_PASSED or (
        spec.compare_only and _changes_plans(task, candidate, replacing)
    ):
        return result
    reason = f"{spec.override_reason.strip()} (Despite this: {'; '.join(result.concerns)}.)"
    override = Note(kind="override", against=replacing, text=reason, author=spec.author)
    try:
        with (
            noting(task.store.blobs, candidate.ref, override) if result.concerns else contextlib.nullcontext()
        ):
            if spec.canary_robots:
                robots = ", ".join(_start_canary(task, candidate, replacing))
                result.verdict, result.note = pb.VERDICT_CANARY, f"{candidate.ref} is on trial with {robots}."
                return result
            task.store.activate(candidate, replacing=replacing)
    except RefusedError as error:
        result.verdict, result.note = pb.VERDICT_REFUSED, f"Not promoted: {error}."
        return result
    result.verdict, result.active, result.note = (
        pb.VERDICT_PROMOTED,
        True,
        f"{_standing(task, candidate, 'now')}.",
    )
    if replacing:
        new, old = result.comparison.candidate_error, result.comparison.active_error
        result.note += f" Its error is {new:.4g}, against {old:.4g} for {replacing}."
    return result


def _changes_plans(task: Task, candidate: Model, replacing: str) -> bool:
    """A name's first version needs no promotion, unless a cultivar is waiting for it."""
    is_hardness = candidate.kind == "hardness"
    return bool(replacing or (is_hardness and read_assignments(task.store).cultivars_of(candidate.name)))


def _standing(task: Task, model: Model, when: str) -> str:
    if users := users_of(model_users(CropStore(task.store, task.home)), model.ref, active=True):
        return f"{model.ref} is {when} in use, by {', '.join(users)}"
    stands = f"{model.ref} is {when} the current version of {model.name}"
    if model.kind == "hardness":
        return f"{stands}, but no robot is assigned it. Assign robots with `softgrip fleet assign`"
    return f"{stands}, but no crop names it" if model.kind == "vision" else stands


def _start_canary(task: Task, candidate: Model, replacing: str) -> list[str]:
    name, crops = candidate.name, CropStore(task.store, task.home).readable()
    if candidate.kind != "hardness":
        raise RefusedError("only a hardness model can be tried on a few robots")
    named = [require_name("the robot", each) for each in task.spec.canary_robots]

    def add(assignments: Assignments) -> None:
        if (other := assignments.canaries.get(name)) and other.version != candidate.version:
            raise RefusedError(f"hardness/{name}@{other.version} is on trial; end that first")
        if task.store.active_version("hardness", name) != replacing:
            raise RefusedError(f"the version of {name} in use changed meanwhile")
        robots, started_at = assignments.members(named), other.started_at if other else datetime.now(UTC)
        assignments.canaries[name] = Canary(
            version=candidate.version, replacing=replacing, robots=robots, started_at=started_at
        )
        choices = Choices(assignments, assignments.canaries, Choices.read(task.store).promoted)
        for robot in robots:
            own = choices.crop_of(robot, "")
            planned = {choices.choose(robot, crop).model for crop in crops.values() if own in ("", crop.name)}
            if f"{name}@{candidate.version}" not in planned:
                raise RefusedError(f"{robot} does not plan with {name}; assign it that cultivar first")

    return change_assignments(task.store, add).canaries[name].robots
