"""The tomato study's test, on fruit drawn from its published Maxwell parameters."""

import csv
from pathlib import Path

import numpy as np

_MEANS = np.array([0.222, 0.0681, 0.0816, 0.355, 8.672])  # E0, E1, E2 in MPa; T1, T2 in s
_SDS = np.array([0.0168, 0.00799, 0.0144, 0.0517, 0.353])
_DIAMETERS_MM = {"small": (50, 60), "medium": (60, 70), "large": (70, 80)}  # assumed
_POISSON_RATIO = 0.4
_NOISE_N = 0.002


def write_study(folder: Path, count: int = 70, seed: int = 0) -> None:
    """An export for each fruit, pressed 1 mm at 1 mm/s and held for 60 s, and a manifest.

    The paper gives no parameters by contact position, so that label has no effect here.
    """
    rng = np.random.default_rng(seed)
    time_s = np.arange(1261) / 20
    depth_mm = np.interp(time_s, [0, 1, 61, 62], [0, 1, 1, 0])
    held_s = np.maximum(0, time_s - 1)  # the published curves start with the hold
    manifest = [["file", "specimen", "diameter_mm", "size", "position"]]
    for number in range(count):
        size, position = list(_DIAMETERS_MM)[number % 3], ("locule", "septum")[number // 3 % 2]
        diameter_mm, (e0, e1, e2, t1, t2) = (rng.uniform(*_DIAMETERS_MM[size]), rng.normal(_MEANS, _SDS))
        modulus_mpa = e0 + e1 * np.exp(-held_s / t1) + e2 * np.exp(-held_s / t2)
        force_n = 4 / 3 * modulus_mpa / (1 - _POISSON_RATIO**2) * depth_mm**1.5 * np.sqrt(diameter_mm / 2)
        rows = np.column_stack([time_s, force_n + rng.normal(0, _NOISE_N, len(time_s)), depth_mm])
        name, header = f"simulated-tomato-{number + 1:02}", "Time (s),Force (N),Distance (mm)"
        np.savetxt(folder / f"{name}.csv", rows, "%.4f", ",", header=header, comments="")
        manifest.append([f"{name}.csv", name, f"{diameter_mm:.1f}", size, position])
    with (folder / "manifest.csv").open("w", newline="") as file:
        csv.writer(file).writerows(manifest)
