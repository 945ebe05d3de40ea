"""What a model service offers to the tuner and the workers, which know it only by name."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from softgrip.models.store import Model, ModelStore
from softgrip.v1.tuner_pb2 import Factor, JobSpec, OfferCounts

Settings = Mapping[str, float]

_ERROR_SLACK = 1.02  # two runs on the same data differ by about this much


class TestedFruit(NamedTuple):
    """A picked fruit that a tester burst. The sizes are the camera's."""

    diameter_mm: float
    thickness_mm: float
    felt_stiffness_n_mm: float | None
    force_n: float
    limit_n: float  # at its pick; zero if it had none


@dataclass(frozen=True)
class Task:
    spec: JobSpec
    data: Path  # a table or a folder
    store: ModelStore
    home: Path
    # Takes the share that is done. It raises once the job is cancelled, so call it often.
    progress: Callable[[float], None] = lambda share: None

    @property
    def credit(self) -> str:
        """The data's origin, for a card: its name, and what was stated."""
        return f"`{self.data.name}`: {self.spec.credit}" if self.spec.credit else f"`{self.data.name}`."


# It builds a version named `task.spec.name`. The runner stores that, once the job is known to stand.
Trainer = Callable[[Task], Model]


class Objective(Protocol):
    """Built from a Task. It keeps some of the data back from `loss`, for `finish` to score on."""

    @property
    def factors(self) -> Sequence[Factor]: ...

    def loss(self, settings: Settings, seed: int) -> float:
        """Positive; lower is better."""

    def finish(self, settings: Settings, seed: int) -> Model | dict[str, Any]:
        """Build the winner, with its scores; or, if it cannot be served, give only those."""


class Standing(NamedTuple):
    """How one model did on data that it has not learned from. Lower is better for both."""

    error: float
    unsafe: float  # the share of cases in which it errs on the side that harms fruit
    tolerated: float = 0.0  # such a share is no objection, whatever the other model's is
    counts: OfferCounts | None = None


class Judge(Protocol):
    def __call__(self, task: Task, candidate: Model, active: Model, /) -> tuple[Standing, Standing]:
        """Both on the same part of `task.data`. Raises InputError if there is no fair one."""


def less_safe(candidate: Standing, active: Standing) -> str | None:
    if candidate.unsafe <= max(active.unsafe, candidate.tolerated):
        return None
    return f"it is less safe: {candidate.unsafe:.1%} of cases, against {active.unsafe:.1%}"


def less_accurate(candidate: Standing, active: Standing) -> str | None:
    if candidate.error <= _ERROR_SLACK * active.error:
        return None
    return f"it is less accurate: an error of {candidate.error:.4g}, against {active.error:.4g}"


def fingerprint(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]
