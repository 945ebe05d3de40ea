"""What `relaxation fit` says of one recording."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from softgrip.errors import InputError, require_between
from softgrip_relaxation import hertz
from softgrip_relaxation.lab import classical
from softgrip_relaxation.lab.classical import Fit
from softgrip_relaxation.lab.recording import MIN_HOLD_S, Floats, Hold, Recording

NO_HOLD = f"no hold found: the probe never stays still under load for {MIN_HOLD_S:g} s"


@dataclass(frozen=True)
class Contact:
    depth_mm: float
    diameter_mm: float
    poisson_ratio: float

    @property
    def strain(self) -> float:
        return hertz.strain(self.depth_mm, self.diameter_mm)

    def stress_mpa(self, force_n: Floats) -> Floats:
        return hertz.stress_mpa(force_n, self.depth_mm, self.diameter_mm, self.poisson_ratio)


@dataclass(frozen=True)
class Relaxation:
    """A hold with the loading and unloading cut away. With a contact, the fits are to modulus."""

    recording: Recording
    hold: Hold
    contact: Contact | None

    @classmethod
    def of(cls, recording: Recording, diameter_mm: float | None, poisson_ratio: float) -> Self | None:
        if (hold := recording.hold()) is None:
            return None
        if diameter_mm is None:
            return cls(recording, hold, None)
        if (depth_mm := recording.depth_mm(hold)) is None:
            raise InputError(f"{recording.name}: stress needs the probe's travel; leave out the diameter")
        require_between(f"{recording.name}: the diameter in mm", diameter_mm, depth_mm, 1000)
        return cls(recording, hold, Contact(depth_mm, diameter_mm, poisson_ratio))

    @property
    def start_s(self) -> float:
        return float(self.recording.time_s[self.hold.start])

    @property
    def time_s(self) -> Floats:
        return self.recording.time_s[slice(*self.hold)] - self.start_s

    @property
    def force_n(self) -> Floats:
        return self.recording.force_n[slice(*self.hold)]

    @property
    def per_newton(self) -> float:
        """From force to the quantity that is fitted."""
        return float(self.contact.stress_mpa(np.ones(1))[0]) / self.contact.strain if self.contact else 1.0

    @cached_property
    def maxwell(self) -> Fit:
        return classical.fit_maxwell(self.time_s, self.force_n * self.per_newton)

    @cached_property
    def caputo(self) -> Fit:
        return classical.fit_caputo(self.time_s, self.force_n * self.per_newton)

    def fitted_n(self) -> dict[str, Floats]:
        return {
            "maxwell": classical.maxwell(self.time_s, self.maxwell.values) / self.per_newton,
            "caputo": classical.caputo(self.time_s, self.caputo.values) / self.per_newton,
        }

    def summary(self) -> dict[str, Any]:
        amplitudes = ["e0_mpa", "e1_mpa", "e2_mpa"] if self.contact else ["f0_n", "f1_n", "f2_n"]
        chi = "chi_mpa" if self.contact else "chi_n"
        fitted_n, recording = self.fitted_n(), self.recording
        summary = {
            "name": recording.name,
            "hold_start_s": self.start_s,
            "hold_s": float(self.time_s[-1]),
            "peak_force_n": float(recording.force_n[: self.hold.stop].max()),
            "tare_n": recording.tare_n,
            "depth_mm": recording.depth_mm(self.hold),
            "maxwell": self._describe(self.maxwell, [*amplitudes, "t1_s", "t2_s"], fitted_n["maxwell"]),
            "caputo": self._describe(self.caputo, [chi, "alpha"], fitted_n["caputo"]),
        }
        if self.contact:
            peak_mpa = float(self.contact.stress_mpa(self.force_n).max())
            summary |= {"strain": self.contact.strain, "peak_stress_mpa": peak_mpa}
        return summary

    def _describe(self, fit: Fit, names: list[str], fitted_n: Floats) -> dict[str, Any]:
        return {
            **dict(zip(names, fit.values.tolist(), strict=True)),
            "sd": {n: float(sd) if math.isfinite(sd) else None for n, sd in zip(names, fit.sd, strict=True)},
            "rmse_n": float(np.sqrt(np.mean((fitted_n - self.force_n) ** 2))),
        }
