"""From the assignments to the model that plans one robot's fruit, and back to the users of a model."""

import asyncio
import logging
import time
from dataclasses import dataclass
from typing import NamedTuple, Self

from softgrip.crops import Crop
from softgrip.errors import InputError, SoftgripError
from softgrip.models.assignments import Assignments, Canary, read_assignments, running_canaries
from softgrip.models.crops import CropStore
from softgrip.models.loaded import FRESH_S
from softgrip.models.store import ModelStore

log = logging.getLogger(__name__)

_HOLDS_FORECASTER = "general"


class Choice(NamedTuple):
    model: str  # NAME or NAME@VERSION; empty for a crop that has no hardness model
    cultivar: str = ""
    stand_in: bool = False  # the model is not this cultivar's own


@dataclass(frozen=True)
class Choices:
    """The assignments as the store had them at one moment."""

    assignments: Assignments
    canaries: dict[str, Canary]
    promoted: set[str]  # the cultivars' models that have a version in use

    @classmethod
    def read(cls, store: ModelStore) -> Self:
        assignments = read_assignments(store)
        names = {name for own in assignments.models.values() for name in own.values()}
        promoted = {name for name in names if store.active_version("hardness", name)}
        return cls(assignments, running_canaries(store, assignments), promoted)

    def crop_of(self, robot_id: str, stated: str) -> str:
        """`stated` is the frame's crop, if it names one."""
        if not (assigned := self.assignments.robots.get(robot_id)):
            return stated
        if stated.lower() not in ("", assigned.crop):
            raise InputError(
                f"{robot_id} is assigned {assigned.crop}, but this frame is of {stated[:64]}; "
                f"give the crop as {assigned.crop}, or assign the robot anew"
            )
        return assigned.crop

    def choose(self, robot_id: str, crop: Crop, asked: str = "") -> Choice:
        """A model that the plan `asked` for comes first, then the cultivar's, then the crop's."""
        assigned = self.assignments.robots.get(robot_id)
        cultivar = assigned.cultivar if assigned and assigned.crop == crop.name else ""
        own = self.assignments.model_of(crop.name, cultivar)
        ready = own in self.promoted or self._on_trial(robot_id, own) != own
        name = asked.removeprefix("hardness/") or (own if ready else crop.hardness_model or "")
        return Choice(self._on_trial(robot_id, name), cultivar, bool(cultivar and not asked and not ready))

    def _on_trial(self, robot_id: str, name: str) -> str:
        canary = self.canaries.get(name)
        return f"{name}@{canary.version}" if canary and robot_id in canary.robots else name


class CurrentChoices:
    """Owns a picker's copy. A change counts within a second; while the store is away, the last stands."""

    def __init__(self, store: ModelStore) -> None:
        self._store, self._read_s = store, 0.0
        self._choices: Choices | None = None

    async def fetch(self) -> Choices:
        if not self._choices or time.monotonic() > self._read_s + FRESH_S:
            self._read_s = time.monotonic()  # others go on with the last meanwhile
            try:
                self._choices = await asyncio.to_thread(Choices.read, self._store)
            except SoftgripError as error:
                if not self._choices:
                    raise
                log.error("still using the assignments as they were: %s", error)
        return self._choices


def model_users(crops: CropStore) -> dict[str, list[str]]:
    """Who plans with each model, in words. The keys are KIND/NAME, or KIND/NAME@VERSION for one version."""
    choices, users = Choices.read(crops.store), {f"relaxation/{_HOLDS_FORECASTER}": ["every robot"]}
    known = crops.readable()
    for name, crop in known.items():
        users.setdefault(f"vision/{crop.detector}", []).append(f"every robot that picks {name}")
        if crop.hardness_model:
            users.setdefault(f"hardness/{crop.hardness_model}", []).append(f"{name} robots with no cultivar")
    for robot_id, assigned in sorted(choices.assignments.robots.items()):
        if assigned.cultivar and assigned.crop in known:
            users.setdefault(f"hardness/{choices.choose(robot_id, known[assigned.crop]).model}", []).append(
                robot_id
            )
    for name, canary in choices.canaries.items():
        users[f"hardness/{name}@{canary.version}"] = list(canary.robots)
    return users


def users_of(users: dict[str, list[str]], ref: str, *, active: bool) -> list[str]:
    """Of one version, which is its name's `active` one or not."""
    return [*users.get(ref, []), *(users.get(ref.partition("@")[0], []) if active else [])]
