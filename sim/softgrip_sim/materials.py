"""Squeeze-and-hold curves of wide families of materials, drives and sensors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

Floats = NDArray[np.float64]

_DT_S = 0.005
_SPECTRUM_S = np.geomspace(0.02, 2000, 16)


@dataclass(frozen=True)
class Material:
    """A relaxation function as a Prony series; whatever the shares leave over never relaxes."""

    shares: Floats
    times_s: Floats


@dataclass(frozen=True)
class SimulatedCurve:
    samples: Floats  # rows of time, force and width, as the sensor reported them
    _times_s: Floats
    _lasting_n: Floats  # on a fine grid: the force that stays, and each part that will relax
    _fading_n: Floats

    def future_n(self, at_s: Floats, ahead_s: Floats) -> Floats:
        """The true force at each horizon after each time, had the width stayed as it was."""
        i = np.rint(at_s / _DT_S).astype(int)
        left = np.exp(-ahead_s / self._times_s[:, None])
        future: Floats = self._lasting_n[i, None] + self._fading_n[:, i].T @ left
        return future


def random_material(rng: np.random.Generator, fruit: bool) -> Material:
    """Gels and polymers mostly have broad spectra; whole fruit is mostly reported as a few terms."""
    family = rng.choice(
        ["broad", "prony", "poroelastic"], p=[0.3, 0.55, 0.15] if fruit else [0.62, 0.32, 0.06]
    )
    if family == "broad":
        return _broad_spectrum(rng)
    total = rng.uniform(0.08, 0.7)
    if family == "prony":
        edges = np.linspace(np.log(0.1), np.log(_log_uniform(rng, 10, 120)), rng.choice([2, 3, 3, 3, 4, 5]))
        times_s = np.exp(rng.uniform(edges[:-1], edges[1:]))
        return Material(total * rng.dirichlet(np.full(len(times_s), 5)), times_s)
    # Terzaghi's series for fluid leaving a slab, through a solid that relaxes too.
    odd, solid = np.arange(1, 16, 2), _power_law(_log_uniform(rng, 0.005, 0.05))
    shares = np.concatenate([total * 8 / (np.pi * odd) ** 2, (1 - total) * solid.shares])
    return Material(shares, np.concatenate([_log_uniform(rng, 3, 3000) / odd**2, solid.times_s]))


def random_curve(rng: np.random.Generator) -> SimulatedCurve:
    """Half as a testing machine records them, half as a gripper does."""
    gripper = rng.random() < 0.5
    time_s = np.arange(0, rng.choice([5, 9, 20, 65], p=[0.35, 0.35, 0.18, 0.12]), _DT_S)
    depth = _gripper_drive(rng, time_s) if gripper else _machine_drive(rng, time_s)
    depth_mm = _log_uniform(rng, 0.7, 3 if gripper else 10)
    if gripper:
        depth = np.round(depth * depth_mm, 1) / depth_mm
    strain = depth.clip(0)
    # An ideal solid, which teaches the forecaster to leave a clean power law alone.
    ideal = rng.random() < (0.06 if gripper else 0.28)
    if ideal:
        material, elastic_n = _power_law(_log_uniform(rng, 0.01, 0.2)), strain ** rng.choice([1, 1.5])
    else:
        material, stiffening = random_material(rng, gripper), rng.exponential(0.2 if gripper else 0.6)
        elastic_n = strain ** rng.uniform(1, 1.7) * np.exp(stiffening * (strain.clip(0, 1.2) - 1))
    elastic_n *= _log_uniform(rng, 1.5, 15)
    if not gripper and rng.random() < (0.5 if ideal else 0.05):
        lasting_n, fading_n = _relax_by_age(material, strain, elastic_n)
    else:
        deeper = rng.normal(0, 0.35) * (not ideal and rng.random() < 0.4)
        lasting_n, fading_n = _relax_by_history(material, strain, elastic_n, deeper)
    truth = np.column_stack([time_s, (lasting_n + fading_n.sum(axis=0)).clip(0), 40 - depth_mm * depth])
    return SimulatedCurve(_sense(rng, truth, gripper), material.times_s, lasting_n, fading_n)


def _relax_by_history(
    material: Material, strain: Floats, elastic_n: Floats, deeper: float
) -> tuple[Floats, Floats]:
    """Boltzmann's superposition, but the deeper part of a squeeze may relax more, or less, than the first."""
    total = material.shares.sum()
    added_n = np.diff(elastic_n, prepend=0) * np.clip(1 + deeper * (strain - 0.7), 0.5, max(1, 0.95 / total))
    fading_n = [
        lfilter([share * np.exp(-_DT_S / 2 / tau_s)], [1, -np.exp(-_DT_S / tau_s)], added_n)
        for share, tau_s in zip(material.shares, material.times_s, strict=True)
    ]
    return elastic_n - total * added_n.cumsum(), np.array(fading_n)


def _relax_by_age(material: Material, strain: Floats, elastic_n: Floats) -> tuple[Floats, Floats]:
    """The whole load relaxes from the mean time at which it was applied: after a ramp, from its middle."""
    age_s = strain.cumsum() * _DT_S / np.maximum(strain, 1e-9)
    left = material.shares[:, None] * np.exp(-age_s / material.times_s[:, None])
    return (1 - material.shares.sum()) * elastic_n, left * elastic_n


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _power_law(exponent: float | Floats) -> Material:
    """One exponent, or one for each time of the spectrum."""
    spacing = np.full(len(_SPECTRUM_S), np.log(_SPECTRUM_S[1] / _SPECTRUM_S[0]))
    return Material(-np.diff(np.exp(-np.cumsum(exponent * spacing)), prepend=1), _SPECTRUM_S)


def _broad_spectrum(rng: np.random.Generator) -> Material:
    """A power law whose exponent drifts, with processes of their own on top.

    Their sizes owe nothing to the exponent, so the first seconds of a hold say little of the slow one.
    """
    log_s = np.log(_SPECTRUM_S / 2)
    drift = rng.normal(0, 0.05) * log_s + rng.normal(0, 0.15) * (log_s - 0.5).clip(0, 3)
    exponent = _log_uniform(rng, 0.012, 0.12) * np.exp(drift).clip(0, 3)
    # The contact settles within a second or two; flow and drainage take a minute or more.
    for chance, most, low_s, high_s in ((0.6, 0.15, 0.05, 1.5), (0.9, 0.15, 40, 400)):
        distance = np.log(_SPECTRUM_S / _log_uniform(rng, low_s, high_s)) / rng.uniform(0.5, 1.3)
        exponent += (rng.random() < chance) * most * rng.uniform(0.1, 1) * np.exp(-(distance**2) / 2)
    return _power_law(exponent)


def _machine_drive(rng: np.random.Generator, time_s: Floats) -> Floats:
    """Depth as a share of the first squeeze; negative before contact."""
    ramp_s = _log_uniform(rng, 0.04, min(12, time_s[-1] / 2.5))
    gap = rng.uniform(0, 0.3) * (rng.random() < 0.4)
    depth = (1 + gap) * ((time_s - rng.uniform(0, 0.8)) / ramp_s).clip(0, 1) - gap
    return np.asarray(depth + _resqueezes(rng, time_s, ramp_s + 1.5) * (rng.random() < 0.2))


def _gripper_drive(rng: np.random.Generator, time_s: Floats) -> Floats:
    """A ramp, or steps that slow down as they near the target."""
    ramp_s, gap = _log_uniform(rng, 0.2, 2.5), rng.uniform(0, 1.5)
    progress = ((time_s - rng.uniform(0, 0.6)) / ramp_s).clip(0, 1)
    if rng.random() < 0.6:
        steps = rng.integers(4, 16)
        progress = 1 - (1 - np.floor(progress * steps) / steps) ** rng.uniform(1, 2.5)
    return np.asarray(
        (1 + gap) * progress - gap + _resqueezes(rng, time_s, ramp_s + 1) * (rng.random() < 0.6)
    )


def _resqueezes(rng: np.random.Generator, time_s: Floats, from_s: float) -> Floats:
    depth = np.zeros_like(time_s)
    for at_s in rng.uniform(from_s, time_s[-1], rng.integers(1, 4)):
        size = _log_uniform(rng, 0.04, 0.45) if rng.random() < 0.9 else -rng.uniform(0.03, 0.12)
        depth += size * ((time_s - at_s) / _log_uniform(rng, 0.02, 0.6)).clip(0, 1)
    return depth


def _sense(rng: np.random.Generator, truth: Floats, gripper: bool) -> Floats:
    time_s, force_n, width_mm = truth.T
    every = round(1 / _DT_S / _log_uniform(rng, 5, 200 if time_s[-1] < 30 else 50))
    keep = np.arange(len(truth)) % every == 0
    if not gripper and rng.random() < 0.3:  # some machines log faster while they move
        keep |= np.diff(width_mm, prepend=width_mm[0]) != 0
    if rng.random() < 0.25:
        keep &= rng.random(len(truth)) > rng.uniform(0, 0.3)
        gap_s = rng.uniform(1, time_s[-1])
        keep &= (time_s < gap_s) | (time_s > gap_s + _log_uniform(rng, 0.1, 2))
    if rng.random() < 0.08:  # the recording starts with the hold
        keep[: np.argmax(force_n > 0.98 * force_n[: len(truth) // 2].max())] = False
    samples = truth[keep]
    noise_n = rng.uniform(0.03, 0.45) if gripper else force_n.max() * _log_uniform(rng, 5e-5, 0.015)
    noise = rng.standard_normal(len(samples))
    if rng.random() < 0.4:  # a filtered sensor
        lag = rng.uniform(0, 0.6)
        noise = lfilter([np.sqrt(1 - lag**2)], [1, -lag], noise)
    samples[:, 1] += noise_n * noise * (rng.random() < 0.93)
    if gripper and rng.random() < 0.6:
        samples[:, 1] = samples[:, 1].round(1)
    if rng.random() < 0.1:
        samples[:, 2] += rng.normal(0, 0.02, len(samples))
    elif rng.random() < 0.06:  # the width is not reported
        samples[:, 2] = 0
    return np.asarray(samples)
