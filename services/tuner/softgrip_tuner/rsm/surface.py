"""A least-squares response surface, its ANOVA, and the choice of its terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from softgrip.errors import InputError
from softgrip_tuner.rsm import terms as polynomials
from softgrip_tuner.rsm.space import Floats
from softgrip_tuner.rsm.terms import Term

Form = Literal["auto", "quadratic", "cubic"]

_KEEP_BELOW_P = 0.1
_CUBIC_PRESS = 0.6  # selection flatters the cubic, so it has to win clearly


@dataclass(frozen=True)
class Runs:
    names: Sequence[str]
    points: Floats
    response: Floats
    blocks: NDArray[np.int64]  # from 0

    def design(self, terms: Sequence[Term]) -> Floats:
        """The intercept, each block after the first, then the terms."""
        later_blocks = self.blocks[:, None] == np.arange(1, self.blocks.max() + 1)
        return np.column_stack(
            [np.ones(len(self.points)), later_blocks, polynomials.columns(self.points, terms)]
        )

    def estimable(self, terms: Sequence[Term]) -> tuple[list[Term], dict[str, list[str]]]:
        """The terms that these runs can tell from those before them, and what the rest are aliased with."""
        kept: list[Term] = []
        aliases = {}
        for term in terms:
            design, column = self.design(kept), polynomials.columns(self.points, [term])[:, 0]
            mix = np.linalg.lstsq(design, column)[0]
            # Not exact equality: a table's rounded levels blur an alias without curing it.
            if np.linalg.norm(column - design @ mix) > 2e-3 * np.linalg.norm(column):
                kept.append(term)
                continue
            labels = ["the intercept", *["the blocks"] * self.blocks.max(), *map(self.label, kept)]
            aliases[self.label(term)] = sorted({labels[i] for i in np.flatnonzero(np.abs(mix) > 1e-2)})
        return kept, aliases

    def label(self, term: Term) -> str:
        return polynomials.label(term, self.names)


class Surface:
    def __init__(self, runs: Runs, terms: Sequence[Term]) -> None:
        self.runs, self.terms, self._design = runs, list(terms), runs.design(terms)
        self.residual_df = len(runs.points) - self._design.shape[1]
        if self.residual_df < 1:
            raise InputError(f"{len(runs.points)} runs are too few for {len(terms)} terms and an error")
        pseudoinverse = np.linalg.pinv(self._design)
        self._inverse, self.coefficients = pseudoinverse @ pseudoinverse.T, pseudoinverse @ runs.response
        self.fitted = self._design @ self.coefficients
        self.residuals = runs.response - self.fitted
        self.leverage = (self._design * pseudoinverse.T).sum(axis=1)
        self._total_ss = float(runs.response.var() * len(runs.points))
        # A perfect fit still gets finite statistics.
        self.variance = max(float(self.residuals @ self.residuals), 1e-24 * self._total_ss) / self.residual_df
        self._first = self._design.shape[1] - len(terms)

    def __call__(self, points: Floats) -> Floats:
        """In the average block."""
        level = self.coefficients[0] + self.coefficients[1 : self._first].sum() / self._first
        return np.asarray(level + polynomials.columns(points, self.terms) @ self.coefficients[self._first :])

    def leverage_at(self, point: Floats) -> float:
        row = np.concatenate(
            [[1], [1 / self._first] * (self._first - 1), polynomials.columns(point, self.terms)]
        )
        return float(row @ self._inverse @ row)

    @cached_property
    def partial_ss(self) -> Floats:
        """What each term adds to all the others."""
        return np.asarray(self.coefficients**2 / self._inverse.diagonal())[self._first :]

    @cached_property
    def p_of_factors(self) -> float:
        """The chance that noise would fit as well. Unlike the model's p, it gives no credit for blocks."""
        without = Surface(self.runs, [])
        explained = without.variance * without.residual_df - self.variance * self.residual_df
        return float(
            stats.f.sf(explained / len(self.terms) / self.variance, len(self.terms), self.residual_df)
        )

    @property
    def press(self) -> float:
        """The squared error of predicting each run from the others; infinite if one cannot be."""
        spare = 1 - self.leverage
        return float(np.sum((self.residuals / spare) ** 2)) if spare.min() > 1e-9 else np.inf

    def statistics(self) -> dict[str, Any]:
        (count, width), total_ss = self._design.shape, self._total_ss
        anova = self._anova()
        return {
            "f": anova[0]["f"],
            "p": anova[0]["p"],
            "r2": 1 - self.variance * self.residual_df / total_ss,
            "r2_adjusted": 1 - self.variance * (count - 1) / total_ss,
            "r2_predicted": 1 - self.press / total_ss if np.isfinite(self.press) else None,
            "adequate_precision": float(np.ptp(self.fitted) / np.sqrt(width * self.variance / count)),
            "intercept": float(self.coefficients[0]),
            "anova": anova,
        }

    def _anova(self) -> list[dict[str, Any]]:
        def row(source: str, ss: float, df: int, error: tuple[float, int] | None = None) -> dict[str, Any]:
            entry = {"source": source, "ss": float(ss), "df": int(df), "ms": float(ss / df)}
            if error and error[0] > 0:
                entry |= {
                    "f": float(ss / df / error[0]),
                    "p": float(stats.f.sf(ss / df / error[0], df, error[1])),
                }
            return entry

        runs, residual = self.runs, (self.variance, self.residual_df)
        residual_ss, blocks = self.variance * self.residual_df, slice(1, self._first)
        rows = [row("Model", self._total_ss - residual_ss, self._design.shape[1] - 1, residual)]
        if self._first > 1:
            shifts = self.coefficients[blocks]
            rows.append(
                row(
                    "Blocks",
                    float(shifts @ np.linalg.solve(self._inverse[blocks, blocks], shifts)),
                    len(shifts),
                    residual,
                )
            )
        for i, (term, ss) in enumerate(zip(self.terms, self.partial_ss, strict=True), start=self._first):
            estimate = {
                "coefficient": float(self.coefficients[i]),
                "se": float(np.sqrt(self.variance * self._inverse[i, i])),
            }
            rows.append(row(runs.label(term), ss, 1, residual) | estimate)
        rows.append(row("Residual", residual_ss, self.residual_df))
        # Pure error: among runs with the same settings in the same block.
        settings = np.column_stack([runs.points.round(9), runs.blocks])
        _, group, counts = np.unique(settings, axis=0, return_inverse=True, return_counts=True)
        pure_ss = float(np.sum((runs.response - (np.bincount(group, runs.response) / counts)[group]) ** 2))
        if 0 < (pure_df := len(group) - len(counts)) < self.residual_df:
            pure = (pure_ss / pure_df * (pure_ss > 1e-20 * self._total_ss), pure_df)
            rows += [
                row("Lack of fit", residual_ss - pure_ss, self.residual_df - pure_df, pure),
                row("Pure error", pure_ss, pure_df),
            ]
        return [*rows, row("Total", self._total_ss, len(group) - 1)]


def fit(runs: Runs, terms: Sequence[Term] | Form = "auto") -> tuple[Surface, dict[str, list[str]]]:
    """The surface, and the terms left out of it as aliased. A term that was asked for never is."""
    if not np.ptp(runs.response) > 0:
        raise InputError("the response is the same in every run")
    wanted = polynomials.polynomial(len(runs.names), 2) if isinstance(terms, str) else terms
    kept, aliases = runs.estimable(wanted)
    if not isinstance(terms, str) and aliases:
        listed = "; ".join(f"{term} with {', '.join(others) or 'zero'}" for term, others in aliases.items())
        raise InputError(f"these runs cannot separate the terms, which are aliased: {listed}")
    if not kept or (isinstance(terms, str) and len(runs.points) <= len(kept) + 1 + runs.blocks.max()):
        raise InputError(f"{len(runs.points)} runs are too few for a quadratic; name fewer terms")
    surface = Surface(runs, kept)
    if terms not in ("auto", "cubic"):
        return surface, aliases
    candidates, cubic_aliases = runs.estimable(polynomials.polynomial(len(runs.names), 3))
    spare = len(runs.points) - 1 - runs.blocks.max() - len(candidates)
    if spare < 2 and terms == "cubic":
        raise InputError(f"{len(runs.points)} runs are too few to select a cubic")
    if spare >= 2 and (terms == "cubic" or len(candidates) > len(kept)):
        cubic = _reduce(runs, candidates)
        if terms == "cubic" or (
            cubic.press < _CUBIC_PRESS * surface.press and max(map(len, cubic.terms)) == 3
        ):
            return cubic, cubic_aliases
    return surface, aliases


def _reduce(runs: Runs, terms: list[Term]) -> Surface:
    """Backward elimination that never drops the parent of a term that stays."""
    while True:
        surface, needed = Surface(runs, terms), set().union(*map(polynomials.parents, terms))
        ss, weakest = min(
            (ss, term) for ss, term in zip(surface.partial_ss, terms, strict=True) if term not in needed
        )
        if len(terms) == 1 or stats.f.sf(ss / surface.variance, 1, surface.residual_df) < _KEEP_BELOW_P:
            return surface
        terms = [term for term in terms if term != weakest]
