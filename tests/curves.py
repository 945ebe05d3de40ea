"""Force curves with known answers, and files of them."""

from pathlib import Path

import numpy as np

HEADER = "Time (s),Force (N),Distance (mm)"


def save(name, columns, header=HEADER, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    rows = (",".join(f"{value:.6f}" for value in row) for row in zip(*columns, strict=True))
    Path(name).write_text("\n".join([header, *rows]), encoding=encoding)
    return Path(name)


def relaxing(held_s, f0_n):
    return f0_n * (1 + 0.3 * np.exp(-held_s / 1.5) + 0.25 * np.exp(-held_s / 9))


def steps(levels_n=(3,), hertz=10, noise_n=0.0, preload_n=0.0, power=1.0, rest_s=0.0, unload=False):
    """Time, force and travel. Each step is a ramp of 1 mm in 2 s, and 30 s of relaxing to its level."""
    time_s = np.arange(round((rest_s + 32 * len(levels_n) + 3 * unload) * hertz) + 1) / hertz
    force_n, travel_mm, last_n = np.full(len(time_s), float(preload_n)), 0 * time_s, preload_n
    for number, level_n in enumerate(levels_n):
        t = time_s - rest_s - 32 * number
        travel_mm += (share := np.clip(t / 2, 0, 1))
        ramp_n = (last_n ** (1 / power) * (1 - share) + relaxing(0, level_n) ** (1 / power) * share) ** power
        force_n = np.where(t > 2, relaxing(np.maximum(t - 2, 0), level_n), np.where(t > 0, ramp_n, force_n))
        last_n = relaxing(30, level_n)
    left = np.clip(1 - (time_s - rest_s - 32 * len(levels_n)) / 2, 0, 1)
    noise = np.random.default_rng(0).normal(0, noise_n, len(time_s))
    return [time_s, force_n * left + noise, travel_mm * left]


def crush(rupture_n=8.0, hertz=100, noise_n=0.0, power=1.5, drop=0.4, squash=3.0, gap_mm=1.0):
    """At 1 mm/s: a gap, a break 3 mm in, and then a squash up to `squash` times the rupture force."""
    travel_mm = np.arange(round((gap_mm + 6) * hertz) + 1) / hertz
    depth_mm = np.clip(travel_mm - gap_mm, 0, None)
    after = np.interp(depth_mm, [3, 3.05, 4, 6], [1, 1 - drop, 1 - drop, squash])
    force_n = rupture_n * np.where(depth_mm <= 3, (depth_mm / 3) ** power, after)
    return [travel_mm, force_n + np.random.default_rng(0).normal(0, noise_n, len(force_n)), travel_mm]
