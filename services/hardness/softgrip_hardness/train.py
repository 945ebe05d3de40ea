"""Trains a model on a lab's fruit, or calibrates one to a new cultivar."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from softgrip.errors import InputError, require_between
from softgrip_hardness.bound import DEFAULT_RISK, lower_bound
from softgrip_hardness.chimp import Floats
from softgrip_hardness.model import HardnessModel, known_ranges
from softgrip_hardness.rbf import ChimpRBF, RBFNetwork
from softgrip_hardness.surface import Surface, take_logs
from softgrip_hardness.validation import Dataset, Rows, scores

FOLDS = 10
DEFAULT_KIND = "choa_rbf"
_KINDS = ("mean", "line", "rbf", DEFAULT_KIND)
_USEFUL_GAIN = 0.05  # of the mean's error
_SLOPE_PRIOR_ROWS = 10.0


class Trained(NamedTuple):
    model: HardnessModel
    metrics: dict[str, Any]
    seen: list[str]
    held_out_n: Floats
    data: Dataset


def train(
    data: Dataset,
    risk: float = DEFAULT_RISK,
    seed: int = 0,
    progress: Callable[[float], None] = lambda share: None,
) -> Trained:
    """Models are fitted to log force, because a stronger fruit also varies by more newtons."""
    forms: tuple[str | RBFNetwork, ...] = (
        "mean",
        "line",
        RBFNetwork(random_state=seed),
        ChimpRBF(random_state=seed),
    )
    fits = {
        kind: functools.partial(fit_surface, data, form) for kind, form in zip(_KINDS, forms, strict=True)
    }
    held_out = {}
    for kind, fit in fits.items():
        held_out[kind] = _cross_predict(data, fit, FOLDS, seed)
        progress(len(held_out) / (len(fits) + 1))
    kind, why = _choose({kind: np.log(data.force_n / each) for kind, each in held_out.items()}, data.groups)
    rivals = {name: scores(data.force_n, each) for name, each in held_out.items()}
    return _finish(data, fits[kind], held_out[kind], risk, kind=kind, why=why, candidates=rivals)


def train_tuned(data: Dataset, network: RBFNetwork, risk: float, tested: dict[str, float]) -> Trained:
    """With the settings that a study chose."""
    fit = functools.partial(fit_surface, data, network)
    held_out_n = _cross_predict(data, fit, FOLDS, seed=1)
    why = (
        "A study chose its settings on three quarters of these rows, which flatters the table below. "
        f"On the other {tested['test_rows']} its RMSE is {tested['test_rmse_n']:.3f} N."
    )
    candidates = {"tuned_rbf": scores(data.force_n, held_out_n)}
    return _finish(data, fit, held_out_n, risk, kind="tuned_rbf", why=why, candidates=candidates, **tested)


def calibrate(base: HardnessModel, data: Dataset, risk: float = DEFAULT_RISK) -> Trained:
    """Keep the base's shape; move its level freely, and its slopes as far as the rows insist."""
    if data.names != base.features:
        raise InputError(f"the base model uses {', '.join(base.features)}")
    surface = base.surface
    before_n = np.exp(surface.log_force(data.features))

    def fit(rows: Rows) -> Surface:
        points, misfit = (surface.standardise(data.features[rows]), np.log(data.force_n / before_n)[rows])
        intercept, slopes = _ridge(points, misfit, _SLOPE_PRIOR_ROWS)
        return dataclasses.replace(
            surface, intercept=surface.intercept + intercept, slopes=surface.slopes + slopes
        )

    after_n = _cross_predict(data, fit, 50, seed=0)
    share = np.exp(np.log(data.force_n / before_n).mean())
    return _finish(
        data,
        fit,
        after_n,
        risk,
        kind="calibrated",
        why=f"These fruit burst at {100 * share:.0f} % of the force that the base model predicts.",
        candidates={
            "uncalibrated": scores(data.force_n, before_n),
            "calibrated": scores(data.force_n, after_n),
        },
    )


def fit_surface(data: Dataset, form: str | RBFNetwork, rows: Rows) -> Surface:
    """`form` is "mean", "line", or a network to fit."""
    # Logs suit sizes and weights, but not a temperature or a colour that may reach zero.
    magnitudes = [not name.endswith("_c") for name in data.names]
    logged = ((data.features.min(axis=0) > 0) & magnitudes).astype(float)
    values, target = take_logs(data.features[rows], logged), np.log(data.force_n[rows])
    mean, scale = values.mean(axis=0), np.where(values.std(axis=0) > 1e-12, values.std(axis=0), 1)
    points = (values - mean) / scale
    intercept, slopes, centres, width, weights = (target.mean(), 0 * mean, points[:0], 1.0, target[:0])
    if form == "line":
        intercept, slopes = _ridge(points, target, 1e-3)
    elif isinstance(form, RBFNetwork):
        network = form.fit(points, target)
        intercept, centres, width, weights = (
            network.intercept_,
            network.centres_,
            network.width_,
            network.weights_,
        )
    span = points.min(axis=0), points.max(axis=0)
    return Surface(
        logged, mean, scale, np.array([intercept]), slopes, centres, np.array([width]), weights, *span
    )


def _ridge(points: Floats, target: Floats, penalty: float) -> tuple[float, Floats]:
    centred = points - points.mean(axis=0)
    slopes = np.linalg.solve(centred.T @ centred + penalty * np.eye(points.shape[1]), centred.T @ target)
    return float(target.mean() - points.mean(axis=0) @ slopes), slopes.astype(float)


def _cross_predict(data: Dataset, fit: Callable[[Rows], Surface], folds: int, seed: int) -> Floats:
    def predict(fitted: Rows, held_out: Rows) -> Floats:
        return np.exp(fit(fitted).log_force(data.features[held_out]))

    return data.cross_predict(predict, folds, seed)


def _choose(residuals: dict[str, Floats], groups: Rows) -> tuple[str, str]:
    """ChOA-RBF, unless another wins by more than the noise or the features tell nothing."""
    error = {kind: np.sqrt(np.mean(each**2)) for kind, each in residuals.items()}

    def lead(kind: str, over: str) -> float:
        """In standard errors of the paired difference, a group counting as one observation."""
        gains = np.bincount(groups, residuals[over] ** 2 - residuals[kind] ** 2)
        return float(gains.mean() / (gains.std(ddof=1) / np.sqrt(len(gains)) + 1e-15))

    best = min(_KINDS[1:], key=error.__getitem__)
    if error[best] >= (1 - _USEFUL_GAIN) * error["mean"] or lead(best, "mean") < 1:
        return "mean", (
            "The features do not beat the geometric mean, so every fruit gets that hardness and its bound."
        )
    if (margin := lead(best, DEFAULT_KIND)) > 2 or error[DEFAULT_KIND] > error["mean"]:
        return best, f"The {best} beat ChOA-RBF by {margin:.1f} standard errors."
    return (DEFAULT_KIND, "No other model beat ChOA-RBF by more than the noise (two standard errors).")


def _finish(
    data: Dataset, fit: Callable[[Rows], Surface], held_out_n: Floats, risk: float, **notes: Any
) -> Trained:
    bound = lower_bound(np.log(data.force_n / held_out_n), require_between("the risk", risk, 0.0001, 0.2))
    surface = fit(np.arange(len(held_out_n)))
    model = HardnessModel(surface, data.names, known_ranges(data.columns), risk, *bound)
    metrics = {
        "rows": len(held_out_n),
        **{f"cv_{name}": value for name, value in scores(data.force_n, held_out_n).items()},
        "skipped_rows": data.skipped_rows,
        "notes": list(data.notes),
        "features": data.names,
        "bound": bound.method,
        "bound_factor": bound.factor,
        "risk": risk,
        **notes,
    }
    return Trained(model, metrics, data.fingerprints(data.names), held_out_n, data)
