"""Every trainer, objective and judge, by name. Each is imported only when a job needs it."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from softgrip.models.crops import CropStore
from softgrip.models.gate import Gate
from softgrip.models.learning import Objective, Standing, Task
from softgrip.models.store import Model
from softgrip_tuner.jobs.runner import Catalogue

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from softgrip_sim.materials import SimulatedCurve


def simulated_curves(count: int) -> Iterator["SimulatedCurve"]:
    import numpy as np

    from softgrip_sim.materials import random_curve

    rng = np.random.default_rng(2**31)  # tests and benchmarks use small seeds
    return (random_curve(rng) for _ in range(count))


def _judge(task: Task, candidate: Model, active: Model) -> tuple[Standing, Standing]:
    kind = candidate.kind
    if kind == "hardness":
        from softgrip_hardness.tasks import judge
    elif kind == "vision":
        from softgrip_vision.training.judge import judge
    elif kind == "relaxation":
        from softgrip_relaxation.tasks import judge
    else:
        from softgrip_tuner.colour import judge
    return judge(task, candidate, active)


def open_gate(engine: "Engine", crops: CropStore) -> Gate:
    from softgrip_app.training.gate import FleetGate

    return FleetGate(engine, crops)


def _train_hardness(task: Task) -> Model:
    from softgrip_hardness.tasks import train

    return train(task)


def _train_vision(task: Task) -> Model:
    if task.spec.damage_only:
        from softgrip_vision.training.teach import teach

        return teach(task)

    from softgrip_app.training.rendered import photos_for
    from softgrip_vision.training.train import train

    return train(task, photos_for(task))


def _train_relaxation(task: Task) -> Model:
    from softgrip_relaxation.tasks import train

    return train(simulated_curves, task)


def _tune_colour(task: Task) -> Objective:
    from softgrip_tuner.colour import ColourObjective

    return ColourObjective(task)


def _tune_hardness(kind: str, task: Task) -> Objective:
    from softgrip_hardness.tasks import HardnessObjective

    return HardnessObjective(kind, task)


def _tune_relaxation(task: Task) -> Objective:
    from softgrip_relaxation.tasks import ForecastObjective

    return ForecastObjective(simulated_curves, task)


CATALOGUE = Catalogue(
    trainers={"hardness": _train_hardness, "vision": _train_vision, "relaxation": _train_relaxation},
    objectives={
        "tune-colour": _tune_colour,
        **{f"tune-{kind}": functools.partial(_tune_hardness, kind) for kind in ("rbf", "bp", "forest")},
        "tune-relaxation": _tune_relaxation,
    },
    judge=_judge,
    gate=open_gate,
)
