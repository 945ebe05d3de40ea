"""From force to stress, for each way of pressing a fruit."""

import math
from dataclasses import dataclass
from typing import Literal, Self

from softgrip.errors import InputError, require_between
from softgrip.formats.curves.recording import Floats
from softgrip_relaxation import hertz

Kind = Literal["one-plate", "two-plates", "flat-probe"]


@dataclass(frozen=True)
class Geometry:
    kind: Kind
    diameter_mm: float  # the fruit's under a plate, and the probe's own under a flat probe
    poisson_ratio: float

    @classmethod
    def of(
        cls, kind: Kind | None, diameter_mm: float | None, probe_mm: float | None, poisson_ratio: float
    ) -> Self | None:
        """From the user's options; None if they ask for no stress."""
        kind = kind or (
            "flat-probe" if probe_mm is not None else "one-plate" if diameter_mm is not None else None
        )
        if kind is None:
            return None
        if kind != "flat-probe" and probe_mm is not None:
            raise InputError(f"the probe's diameter goes with the contact flat-probe, not {kind}")
        if (size_mm := probe_mm if kind == "flat-probe" else diameter_mm) is None:
            needs = (
                "probe's diameter, --probe-mm" if kind == "flat-probe" else "fruit's diameter, --diameter-mm"
            )
            raise InputError(f"the contact {kind} needs the {needs}")
        return cls(kind, require_between("the diameter in mm", size_mm, 0.01, 1000), poisson_ratio)

    def pressed(self, travel_mm: float, name: str) -> "Contact":
        if self.kind != "flat-probe":
            require_between(f"{name}: the diameter in mm", self.diameter_mm, travel_mm, 1000)
        depth_mm = travel_mm / 2 if self.kind == "two-plates" else travel_mm
        return Contact(self.kind, self.diameter_mm, self.poisson_ratio, depth_mm)


@dataclass(frozen=True)
class Contact(Geometry):
    """Stress over strain is Young's modulus: by Hertz under a plate, and by Boussinesq under a flat probe."""

    depth_mm: float  # of one contact

    @property
    def strain(self) -> float:
        if self.kind == "flat-probe":
            return 4 * self.depth_mm / (math.pi * self.diameter_mm * (1 - self.poisson_ratio**2))
        return hertz.strain(self.depth_mm, self.diameter_mm)

    def stress_mpa(self, force_n: Floats) -> Floats:
        if self.kind == "flat-probe":
            return force_n / (math.pi * self.diameter_mm**2 / 4)
        return hertz.stress_mpa(force_n, self.depth_mm, self.diameter_mm, self.poisson_ratio)
