"""One test at a glance: its curve, its fits and its forecast, thinned for drawing."""

from typing import Any

import numpy as np

from softgrip_relaxation.forecast.forecaster import Forecaster
from softgrip_relaxation.forecast.outlook import MAX_AHEAD_S
from softgrip_relaxation.lab.analysis import Relaxation
from softgrip_relaxation.lab.recording import Floats, Recording

_POINTS = 400


def examine(
    recording: Recording, forecaster: Forecaster, diameter_mm: float | None, poisson_ratio: float
) -> dict[str, Any]:
    hold = Relaxation.of(recording, diameter_mm, poisson_ratio)
    return {
        "name": recording.name,
        "measured": _curve(recording.time_s, recording.force_n),
        "peak_force_n": float(recording.force_n.max()),
        "hold_start_s": hold.start_s if hold else None,
        "hold_s": float(hold.time_s[-1]) if hold else None,
        "fits": _fits(hold) if hold else [],
        "forecast": _forecast(recording, forecaster),
    }


def _fits(hold: Relaxation) -> list[dict[str, Any]]:
    summary = hold.summary()
    return [
        {
            "model": model,
            "parameters": {name: summary[model][name] for name in summary[model]["sd"]},
            "sd": summary[model]["sd"],
            "rmse_n": summary[model]["rmse_n"],
            "curve": _curve(hold.start_s + hold.time_s[1:], fitted_n[1:]),  # Caputo has no value at zero
        }
        for model, fitted_n in hold.fitted_n().items()
    ]


def _forecast(recording: Recording, forecaster: Forecaster) -> dict[str, Any] | None:
    if not (outlook := forecaster.follow(recording.samples.tolist()).outlook):
        return None
    ahead_s = min(MAX_AHEAD_S, max(8.0, np.ptp(recording.time_s) / 2))
    times_s = (recording.time_s[-1] + ahead_s * np.linspace(0, 1, 30) ** 2).tolist()
    low_n, force_n, high_n = zip(*map(outlook.at, times_s), strict=True)
    return {"time_s": times_s, "force_n": force_n, "low_n": low_n, "high_n": high_n}


def _curve(time_s: Floats, force_n: Floats) -> dict[str, list[float]]:
    """Keeps the peak and the last row, which plain thinning would miss."""
    rows = np.union1d(np.linspace(0, len(time_s) - 1, _POINTS).astype(int), [force_n.argmax()])
    return {"time_s": time_s[rows].tolist(), "force_n": force_n[rows].tolist()}
