"""Assigns robots their fruit, and says which model then plans it."""

import contextlib
import functools

import sqlalchemy as sa

from softgrip.crops import DEFAULT_CROP
from softgrip.db import reading
from softgrip.db.schema import inspections, robots
from softgrip.errors import InputError, require_between
from softgrip.formats.inspections import cultivar_name
from softgrip.models.assignments import (
    Assignment,
    Assignments,
    change_assignments,
    read_assignments,
    usual_name,
)
from softgrip.models.choice import Choices
from softgrip.models.crops import CropStore
from softgrip.models.store import ModelStore, is_shipped
from softgrip.names import require_name
from softgrip.v1 import fleet_pb2 as pb

_MAX_ROBOTS = 10_000


def assign(crops: CropStore, request: pb.AssignRequest) -> list[pb.RobotAssignment]:
    require_between("the number of robots", len(request.robots), 0, _MAX_ROBOTS)
    named = {require_name("the robot", name) for name in request.robots}
    group = request.group and require_name("the group", request.group)
    crop, cultivar = request.crop and crops.get(request.crop).name, cultivar_name(request.cultivar)
    model = request.hardness_model.removeprefix("hardness/").partition("@")[0]
    if (cultivar and not crop) or (model and not cultivar):
        raise InputError("a cultivar needs its crop, and a model its cultivar")
    stored, covered = crops.store.names("hardness"), set[str]()
    if model and model not in stored:
        raise InputError(f"no hardness model named {model[:64]!r}; known: {', '.join(stored)}")

    def edit(assignments: Assignments) -> None:
        covered.update(
            named, (name for name, each in assignments.robots.items() if group and each.group == group)
        )
        if not covered:
            raise InputError(
                f"the group {group} has no robots; name some" if group else "name a robot or a group"
            )
        for name in covered:
            assignments.robots.pop(name, None)
            if crop:
                assignments.robots[name] = Assignment(crop=crop, cultivar=cultivar, group=group)
        if cultivar:
            own = model or assignments.model_for(crop, cultivar, stored, _crop_models(crops).values())
            assignments.models.setdefault(crop, {})[cultivar] = own

    change_assignments(crops.store, edit)
    return describe_robots(crops, Choices.read(crops.store), sorted(covered))


def forget(store: ModelStore, robot_id: str) -> bool:
    """Whether it had an assignment."""

    def edit(assignments: Assignments) -> None:
        assignments.robots.pop(robot_id, None)

    if assigned := robot_id in read_assignments(store).robots:
        change_assignments(store, edit)
    return assigned


def describe_robots(crops: CropStore, choices: Choices, names: list[str]) -> list[pb.RobotAssignment]:
    """A robot that is not assigned is described as if its frames named no crop."""
    described, crop_named = [], functools.cache(crops.get)
    resolve = functools.cache(crops.store.resolve)
    for name in names:
        assigned = choices.assignments.robots.get(name)
        described.append(robot := pb.RobotAssignment(robot_id=name, **(dict(assigned) if assigned else {})))
        with contextlib.suppress(InputError):  # its crop or its model is gone, as its plans will say
            choice = choices.choose(name, crop_named(robot.crop or DEFAULT_CROP))
            if choice.model:
                model, version = resolve("hardness", choice.model)
                robot.model = f"hardness/{model}@{version}"
                robot.uncalibrated = choice.stand_in or is_shipped("hardness", model, version)
                robot.canary = model in choices.canaries and choices.canaries[model].version == version
    return described


def known_robots(engine: sa.Engine, assignments: Assignments) -> list[str]:
    with reading(engine) as db:
        return sorted({*db.scalars(sa.select(robots.c.robot_id)), *assignments.robots})


def describe_cultivars(
    engine: sa.Engine, crops: CropStore, assignments: Assignments
) -> list[pb.CultivarModel]:
    """Only fruit of no stated cultivar trains a crop's own model, which all other cultivars fall back on."""
    with reading(engine) as db:
        inspected = db.execute(sa.select(inspections.c.crop, inspections.c.cultivar).distinct()).all()
    members: dict[tuple[str, str], list[str]] = {(crop, cultivar): [] for crop, cultivar in inspected}
    for name, each in sorted(assignments.robots.items()):
        members.setdefault((each.crop, each.cultivar), []).append(name)
    stored, shared = crops.store.names("hardness"), _crop_models(crops)

    def model_name(crop: str, cultivar: str) -> str:
        if cultivar:
            return assignments.model_for(crop, cultivar, stored, shared.values())
        return shared.get(crop) or usual_name(crop, "field")

    return [
        pb.CultivarModel(crop=crop, cultivar=cultivar, name=model_name(crop, cultivar), robots=names)
        for (crop, cultivar), names in sorted(members.items())
    ]


def _crop_models(crops: CropStore) -> dict[str, str]:
    return {name: (crop.hardness_model or "").partition("@")[0] for name, crop in crops.readable().items()}
