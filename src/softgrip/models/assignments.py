"""Which robot picks which crop and cultivar, which hardness model plans it, and who tries a new version.

It is one document, versioned in the store like a crop, so it reaches every replica and on-board robot
together with the models that it names.
"""

import contextlib
import hashlib
import re
import unicodedata
from collections.abc import Callable, Collection
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ValidationError

from softgrip.errors import InputError, RefusedError, SoftgripError
from softgrip.models.store import Model, ModelStore, build_model

KIND, NAME = "assignments", "fleet"
_FILE = "assignments.json"
_TRIES = 8


class Assignment(BaseModel):
    crop: str
    cultivar: str = ""
    group: str = ""


class Canary(BaseModel):
    """A hardness version that a few robots plan with, for as long as `replacing` is the one in use."""

    version: str
    replacing: str  # empty if its name has no version in use yet
    robots: list[str]
    started_at: datetime


class Assignments(BaseModel):
    format_version: Literal[1] = 1
    robots: dict[str, Assignment] = {}
    models: dict[str, dict[str, str]] = {}  # a hardness model's name, by crop and cultivar
    canaries: dict[str, Canary] = {}  # by the model's name

    def model_of(self, crop: str, cultivar: str) -> str:
        """Empty for a cultivar that has never been assigned."""
        return self.models.get(crop, {}).get(cultivar, "")

    def cultivars_of(self, model: str) -> list[tuple[str, str]]:
        """Each with its crop first."""
        return [(crop, each) for crop, own in self.models.items() for each in own if own[each] == model]

    def members(self, names: Collection[str]) -> list[str]:
        """Each name is a robot's, or stands for all the robots of a group."""
        grouped = {robot: each.group for robot, each in self.robots.items() if each.group in names}
        return sorted({*grouped, *names} - {*grouped.values()})

    def model_for(self, crop: str, cultivar: str, stored: Collection[str], shared: Collection[str]) -> str:
        """The name that a cultivar's model has, or will have. The `shared` ones are the crops' own."""
        if name := self.model_of(crop, cultivar):
            return name
        usual = usual_name(crop, cultivar)
        free = cultivar in stored and cultivar not in shared and not self.cultivars_of(cultivar)
        return cultivar if free and usual not in stored else usual


def usual_name(crop: str, cultivar: str) -> str:
    """Such as blueberry-duke. Where that would lose letters, a hash keeps two cultivars apart."""
    plain = unicodedata.normalize("NFKD", f"{crop} {cultivar}").encode("ascii", "ignore").decode()
    name = re.sub(r"[^a-z0-9]+", "-", plain).strip("-")
    if cultivar.isascii() and re.search("[a-z0-9]", cultivar) and len(name) <= 64:
        return name
    return f"{name[:57]}-{hashlib.sha256(f'{crop}/{cultivar}'.encode()).hexdigest()[:6]}"


def read_assignments(store: ModelStore) -> Assignments:
    return _read(store)[0]


def running_canaries(store: ModelStore, assignments: Assignments) -> dict[str, Canary]:
    """A promotion or a rollback of its name ends a canary."""
    return {
        name: canary
        for name, canary in assignments.canaries.items()
        if store.active_version("hardness", name) == canary.replacing
    }


def change_assignments(store: ModelStore, edit: Callable[[Assignments], None]) -> Assignments:
    """If another change comes between, `edit` is applied again, to what that one left."""
    for _ in range(_TRIES):
        assignments, version = _read(store)
        assignments.canaries = running_canaries(store, assignments)
        edit(assignments)
        store.add(changed := _version_of(assignments))
        with contextlib.suppress(RefusedError):
            store.activate(changed, replacing=version)
            return assignments
    raise RefusedError("others keep changing the assignments; try again")


def end_canary(store: ModelStore, name: str, version: str) -> None:
    """Its robots go back to the version in use."""

    def remove(assignments: Assignments) -> None:
        if name not in assignments.canaries or assignments.canaries.pop(name).version != version:
            raise InputError(f"hardness/{name}@{version} is not on trial")

    change_assignments(store, remove)


def _read(store: ModelStore) -> tuple[Assignments, str]:
    if not (version := store.active_version(KIND, NAME)):
        return Assignments(), ""
    try:
        return Assignments.model_validate_json(store.load(KIND, f"{NAME}@{version}").files[_FILE]), version
    except ValidationError as error:
        raise SoftgripError("the fleet's assignments are from a newer softgrip") from error


def _version_of(assignments: Assignments) -> Model:
    files = {_FILE: assignments.model_dump_json(indent=2).encode()}
    return build_model(KIND, NAME, files, seen=(), config={}, metrics={}, card="")
