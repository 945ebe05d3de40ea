"""What `relaxation fit` says of one recording."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from softgrip.errors import InputError
from softgrip.formats.curves.recording import Floats, Recording
from softgrip_relaxation.lab import classical
from softgrip_relaxation.lab.classical import Fit
from softgrip_relaxation.lab.contact import Contact, Geometry
from softgrip_relaxation.lab.holds import Hold, depth_mm, find_holds, why_no_hold


@dataclass(frozen=True)
class Relaxation:
    """A hold with the loading and unloading cut away. With a contact, the fits are to modulus."""

    recording: Recording
    hold: Hold
    contact: Contact | None

    @classmethod
    def of(cls, recording: Recording, hold: Hold, geometry: Geometry | None) -> Self:
        if geometry is None:
            return cls(recording, hold, None)
        if (pressed_mm := depth_mm(recording, hold)) is None:
            raise InputError(f"{recording.name}: stress needs the probe's travel; leave out the diameter")
        return cls(recording, hold, geometry.pressed(pressed_mm, recording.name))

    @property
    def start_s(self) -> float:
        return float(self.recording.time_s[self.hold.start])

    @property
    def time_s(self) -> Floats:
        return self.recording.time_s[self.hold.rows] - self.start_s

    @property
    def force_n(self) -> Floats:
        return self.recording.force_n[self.hold.rows]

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
        summary: dict[str, Any] = {
            "peak_force_n": float(recording.force_n[max(0, self.hold.start - 10) : self.hold.stop].max()),
            "tare_n": recording.tare_n,
            "depth_mm": depth_mm(recording, self.hold),
            "maxwell": self._describe(self.maxwell, [*amplitudes, "t1_s", "t2_s"], fitted_n["maxwell"]),
            "caputo": self._describe(self.caputo, [chi, "alpha"], fitted_n["caputo"]),
        }
        if self.contact:
            peak_mpa = float(self.contact.stress_mpa(self.force_n).max())
            summary |= {
                "contact": self.contact.kind,
                "strain": self.contact.strain,
                "peak_stress_mpa": peak_mpa,
            }
        return summary

    def _describe(self, fit: Fit, names: list[str], fitted_n: Floats) -> dict[str, Any]:
        return {
            **dict(zip(names, fit.values.tolist(), strict=True)),
            "sd": {n: float(sd) if math.isfinite(sd) else None for n, sd in zip(names, fit.sd, strict=True)},
            "rmse_n": float(np.sqrt(np.mean((fitted_n - self.force_n) ** 2))),
        }


def fit_holds(
    recording: Recording, geometry: Geometry | None
) -> list[tuple[dict[str, Any], Relaxation | None]]:
    """For each hold in order of time, its figures or why it has none. A test with no hold gets one entry."""
    about = {"name": recording.name, "sample": recording.sample, "file": recording.file}
    notes = {"notes": list(recording.notes)}
    if not (holds := find_holds(recording)):
        return [(about | why_no_hold(recording)._asdict() | notes, None)]
    results = []
    for number, hold in enumerate(holds, start=1):
        start_s, end_s = recording.time_s[[hold.start, hold.stop - 1]].tolist()
        entry: dict[str, Any] = about | {"hold": number, "holds": len(holds)}
        entry |= {"hold_start_s": start_s, "hold_s": end_s - start_s}
        fitted = None if hold.fault else Relaxation.of(recording, hold, geometry)
        said = fitted.summary() if fitted else hold.fault._asdict() if hold.fault else {}
        results.append((entry | said | notes, fitted))
    return results
