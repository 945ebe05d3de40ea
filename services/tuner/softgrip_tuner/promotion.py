"""Whether a version may be put to use, and then the change itself."""

from datetime import UTC, datetime
from typing import NamedTuple

from softgrip.errors import InputError, RefusedError
from softgrip.models import gate as gating
from softgrip.models.assignments import Assignments, Canary, change_assignments, forget_ended_canaries
from softgrip.models.choice import Choices, model_users, users_of
from softgrip.models.crops import CropStore
from softgrip.models.gate import Gate, Planning, Switch
from softgrip.models.learning import Judge, Task, less_accurate, less_safe
from softgrip.models.notes import Note, write_note
from softgrip.models.store import Model
from softgrip.names import require_name
from softgrip.v1 import tuner_pb2 as pb
from softgrip.v1.gate_pb2 import Judgement


class Review(NamedTuple):
    result: pb.JobResult
    changes_plans: bool = True


def review(task: Task, candidate: Model, judge: Judge, gate: Gate) -> Review:
    """Judges it on `task.data`, and then at the gate, on evidence that no choice of data can leave out."""
    store = task.store
    spec = task.spec
    version = store.active_version(candidate.kind, candidate.name)
    result = pb.JobResult(model=candidate.ref, replacing=version)
    is_rival = version not in ("", candidate.version)
    active = store.load(candidate.kind, f"{candidate.name}@{version}") if is_rival else None
    stays = "It cannot be promoted" if spec.compare_only else "Not promoted"
    stays += f", so {active.ref} stays in use" if active else ""

    def verdict(value: pb.Verdict.ValueType, note: str, *, changes_plans: bool = True) -> Review:
        result.verdict = value
        result.note = " ".join([note, *map(gating.describe_effect, result.effects)])
        result.active = version == candidate.version
        return Review(result, changes_plans)

    try:
        switches = _switches(task, candidate, version, gate)
    except RefusedError as error:
        return verdict(pb.VERDICT_REFUSED, f"{stays}: {error}.")
    takes_effect = any(each.crop for each in switches)
    if version == candidate.version and not takes_effect:
        return verdict(pb.VERDICT_PROMOTED, f"{_standing(task, candidate, 'already')}.")
    if spec.HasField("replacing") and spec.replacing != version:
        return verdict(pb.VERDICT_REFUSED, f"{stays}: that is no longer the version that was to be replaced.")
    judgement = gate.judge(switches) if switches else Judgement()
    result.effects.extend(judgement.effects)
    concerns = [*judgement.concerns, *gating.objections(store, candidate.ref)]
    errors = ""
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
                candidate_counts=new.counts,
                active_counts=old.counts,
            )
        )
        unsafe = less_safe(new, old)
        if finding := unsafe or less_accurate(new, old):
            # It is kept, so that a kinder table cannot wash it away.
            objection = Note(kind="objection", against=version, text=f"on {task.data.name} {finding}")
            if objection.text not in concerns:
                write_note(store.blobs, candidate.ref, objection)
            concerns.insert(0, objection.text)
        if unsafe:
            return verdict(pb.VERDICT_REFUSED, f"{stays}: {unsafe}.")
        errors = f": {_compared(result.comparison)}"
    result.concerns.extend(dict.fromkeys(concerns))
    if result.concerns and not spec.override_reason.strip():
        advice = "To promote it all the same, give a reason with --override."
        return verdict(pb.VERDICT_NEEDS_OVERRIDE, f"{stays}: {'; '.join(result.concerns)}. {advice}")
    if active:
        result.comparison.passed = True
    changes_plans = bool(active or takes_effect or _users(task, candidate))
    return verdict(
        pb.VERDICT_PASSED, f"{candidate.ref} may be promoted{errors}.", changes_plans=changes_plans
    )


def carry_out(task: Task, candidate: Model, reviewed: Review) -> pb.JobResult:
    """Promote one that passed, or start its canary. A job that only compares changes no plan."""
    result = reviewed.result
    spec = task.spec
    if result.verdict != pb.VERDICT_PASSED or (spec.compare_only and reviewed.changes_plans):
        return result
    try:
        with gating.overriding(
            task.store, candidate.ref, result.replacing, result.concerns, spec.override_reason, spec.author
        ):
            on_trial = _put_to_use(task, candidate, result.replacing)
    except RefusedError as error:
        result.verdict = pb.VERDICT_REFUSED
        result.note = f"Not promoted: {error}."
        return result
    if on_trial:
        result.verdict = pb.VERDICT_CANARY
        result.note = f"{candidate.ref} is on trial with {', '.join(on_trial)}."
    else:
        result.verdict = pb.VERDICT_PROMOTED
        result.active = True
        result.note = f"{_standing(task, candidate, 'now')}."
        if result.HasField("comparison"):
            scores = _compared(result.comparison)
            result.note += f" {scores[0].upper()}{scores[1:]} for {result.replacing}."
    result.note = " ".join([result.note, *map(gating.describe_effect, result.effects)])
    return result


def _compared(comparison: pb.Comparison) -> str:
    if not comparison.HasField("candidate_counts"):
        return f"its error is {comparison.candidate_error:.4g}, against {comparison.active_error:.4g}"
    new = comparison.candidate_counts
    old = comparison.active_counts
    return f"it offers {new.ripe_offered} of {new.ripe} ripe fruit, against {old.ripe_offered}"


def _switches(task: Task, candidate: Model, replacing: str, gate: Gate) -> list[Switch]:
    """Only hardness models set limits. Raises RefusedError for a canary that cannot run."""
    named = task.spec.canary_robots
    if candidate.kind != "hardness":
        if named:
            raise RefusedError("only a hardness model can be tried on a few robots")
        return []
    crops = CropStore(task.store, task.home)
    before = Choices.read(task.store)
    assignments = before.assignments.model_copy(deep=True, update={"canaries": dict(before.canaries)})
    if strangers := set(assignments.members(named)) - {*assignments.robots, *gate.robots()}:
        raise RefusedError(f"the fleet has no robot or group {', '.join(sorted(strangers))}")
    _prepare(task, candidate, replacing, assignments)
    after = Choices.of(task.store, assignments)
    if not named:
        after = after.promoting(candidate.name, candidate.version)
    found = [each._replace(familiar=False) for each in gating.switches(crops, before, after)]
    if all(each.new.stand_in for each in found):
        # No fruit is its own yet, so it is held against its forerunner, or else the model that it adjusts.
        incumbent = replacing and f"hardness/{candidate.name}@{replacing}"
        old = Planning(incumbent or task.spec.base)
        found.append(Switch(None, "", [], old, Planning(candidate.ref), incumbent))
    return found


def _put_to_use(task: Task, candidate: Model, replacing: str) -> list[str]:
    """Gives the robots of its canary, if it is one."""
    store = task.store
    if task.spec.canary_robots:
        changed = change_assignments(store, lambda each: _prepare(task, candidate, replacing, each))
        return changed.canaries[candidate.name].robots
    if candidate.kind == "hardness" and _waiting_for(task, candidate.name, Choices.read(store).assignments):
        change_assignments(store, lambda each: _prepare(task, candidate, replacing, each))
    store.activate(candidate, replacing=replacing)
    forget_ended_canaries(store)
    return []


def _prepare(task: Task, candidate: Model, replacing: str, assignments: Assignments) -> None:
    """Gives its name to the fruit that waits for it, and starts its canary if it is to have one."""
    name = candidate.name
    for crop, cultivar in _waiting_for(task, name, assignments):
        assignments.models.setdefault(crop, {})[cultivar] = name
        assignments.undo = None
    if not task.spec.canary_robots:
        return
    other = assignments.canaries.get(name)
    if other and other.version != candidate.version:
        raise RefusedError(f"hardness/{name}@{other.version} is on trial; end that first")
    if replacing == candidate.version:
        raise RefusedError("it is the version in use already")
    if task.store.active_version("hardness", name) != replacing:
        raise RefusedError(f"the version of {name} in use changed meanwhile")
    robots = assignments.members([require_name("the robot", each) for each in task.spec.canary_robots])
    started_at = other.started_at if other else datetime.now(UTC)
    assignments.canaries[name] = Canary(
        version=candidate.version, replacing=replacing, robots=robots, started_at=started_at
    )
    choices = Choices.of(task.store, assignments)
    crops = CropStore(task.store, task.home).readable()
    if others := sorted(set(robots) - set(choices.trying(name, crops))):
        raise RefusedError(f"{others[0]} does not plan with {name}; assign it that cultivar first")


def _waiting_for(task: Task, name: str, assignments: Assignments) -> list[tuple[str, str]]:
    """The crops and cultivars that have no model, and that this one is named for."""
    crops = CropStore(task.store, task.home).readable()
    if name in {(crop.hardness_model or "").partition("@")[0] for crop in crops.values()}:
        return []
    fruit = [(crop, cultivar) for crop, own in assignments.models.items() for cultivar in own if cultivar]
    fruit += [(crop.name, "") for crop in crops.values() if not crop.hardness_model]
    in_use = Choices.of(task.store, assignments).active
    return [
        (crop, cultivar)
        for crop, cultivar in fruit
        if (own := assignments.model_of(crop, cultivar)) != name
        and assignments.own_model(crop, cultivar, {name, *({own} & in_use.keys())}) == name
    ]


def _users(task: Task, model: Model) -> list[str]:
    return users_of(model_users(CropStore(task.store, task.home)), model.ref, active=True)


def _standing(task: Task, model: Model, when: str) -> str:
    if users := _users(task, model):
        return f"{model.ref} is {when} in use, by {', '.join(users)}"
    stands = f"{model.ref} is {when} the current version of {model.name}"
    if model.kind == "hardness":
        return f"{stands}, but no robot is assigned it. Assign robots with `softgrip fleet assign`"
    return f"{stands}, but no crop names it" if model.kind == "vision" else stands
