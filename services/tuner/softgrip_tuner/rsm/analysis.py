"""From a table of runs to a surface and its best point."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from scipy.optimize import minimize

from softgrip.errors import InputError
from softgrip_tuner.rsm import genetic
from softgrip_tuner.rsm import surface as surfaces
from softgrip_tuner.rsm.space import Floats, Space
from softgrip_tuner.rsm.surface import Form, Runs, Surface
from softgrip_tuner.rsm.terms import Term, polynomial

MAX_RUNS = 5000
_SIGNIFICANT_P = 0.05


@dataclass(frozen=True)
class Analysis:
    space: Space
    surface: Surface
    aliases: dict[str, list[str]]
    stretch: Floats  # from the space's coded units to the surface's
    optimum: Floats
    history: Floats
    log: bool
    p: float  # that noise would fit as well

    def at(self, coded: Floats) -> Floats:
        return self.surface(coded * self.stretch)

    @property
    def explains(self) -> bool:
        """Whether the factors account for more than chance would. Noise, too, has a lowest point."""
        return self.p < _SIGNIFICANT_P

    def summary(self) -> dict[str, Any]:
        surface = self.surface
        fitted = {
            "runs": len(surface.fitted),
            "terms": list(map(surface.runs.label, surface.terms)),
            **surface.statistics(),
            "aliased": self.aliases,
        }
        if not self.explains:
            detail = f"the factors explain nothing that noise would not (p = {self.p:.2f})"
            absent = (
                "optimum",
                "predicted",
                "predicted_response",
                "confidence_interval",
                "prediction_interval",
            )
            return (
                fitted
                | dict.fromkeys(absent)
                | {"extrapolated": False, "reason": "no_effect", "detail": detail}
            )
        predicted, leverage = float(self.at(self.optimum)), surface.leverage_at(self.optimum * self.stretch)
        # Of the mean response there, and of one new run.
        halves = stats.t.ppf(0.975, surface.residual_df) * np.sqrt(
            surface.variance * (leverage + np.arange(2))
        )
        mean, run = ([predicted - half, predicted + half] for half in halves.tolist())
        return fitted | {
            "optimum": self.space.settings(self.optimum),
            "predicted": predicted,
            "predicted_response": float(np.exp(min(predicted, 700))) if self.log else predicted,
            "confidence_interval": mean,
            "prediction_interval": run,
            "extrapolated": bool(leverage > 1.5 * surface.leverage.max()),
        }


def analyse(
    space: Space,
    points: Floats,
    response: Floats,
    terms: Sequence[Term] | Form = "auto",
    *,
    log: bool = False,
    blocks: Sequence[str] = (),
    maximise: bool = False,
    seed: int = 0,
    generations: int = 2000,
) -> Analysis:
    """`points` are coded, and the search covers their whole box."""
    if not 3 <= len(response) <= MAX_RUNS:
        raise InputError(f"a surface takes from 3 to {MAX_RUNS:,} runs, not {len(response):,}")
    if not (np.isfinite(response).all() and (not log or (response > 0).all())):
        raise InputError("every response must be a number, and a positive one for its logarithm")
    stretch = np.array(
        [_stretch(f.low, f.high, column) for f, column in zip(space.factors, points.T, strict=True)]
    )
    block_of = np.unique(blocks or [""] * len(points), return_inverse=True)[1]
    runs = Runs(space.names, points * stretch, np.log(response) if log else response, block_of)
    surface, aliases = surfaces.fit(runs, terms)
    sign = -1 if maximise else 1

    def cost(coded: Floats) -> Floats:
        return sign * surface(space.snap(coded) * stretch)

    evolution = genetic.minimise(cost, len(space), seed=seed, generations=generations)
    # Uniform mutation only creeps towards a bound or a smooth bottom; a gradient finishes the job.
    bounds, scale = [(-1, 1)] * len(space), runs.response.std()
    ends = np.array([minimize(lambda x: cost(x) / scale, start, bounds=bounds).x for start in evolution.best])
    optimum = space.snap(ends[cost(ends).argmin()])
    p = surface.p_of_factors
    if terms == "cubic" or (terms == "auto" and max(map(len, surface.terms)) == 3):
        # Terms that were selected for their fit look significant in noise, so test all that were on offer.
        offered = runs.estimable(polynomial(len(space), 3))[0]
        if len(response) > len(offered) + 1 + block_of.max():
            p = Surface(runs, offered).p_of_factors
    return Analysis(space, surface, aliases, stretch, optimum, sign * evolution.history, log, p)


def _stretch(low: float, high: float, coded: Floats) -> float:
    """By custom it is a composite design's cube that lies at ±1, not its star points."""
    if low == -high and np.isclose(np.abs(coded * high), 1).any():  # the table is coded already
        return high
    levels = np.unique(np.abs(coded).round(6))
    return float(1 / levels[1]) if len(levels) == 3 and levels[0] == 0 else 1.0
