"""The published RBF network, and the same tuned by the chimp optimiser."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from softgrip_hardness import chimp
from softgrip_hardness.chimp import Floats
from softgrip_hardness.surface import gaussians

FOLDS = 5
SEARCH_ROWS = 1000  # more rows refine the weights, but no longer move the centres

_THREADS = ThreadpoolController()


class RBFNetwork(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Gaussian units on k-means centres, of width c_max / sqrt(2 n), weighted by pseudoinverse.

    Like every model here it standardises its own inputs.
    """

    def __init__(
        self, n_centres: int = 6, spread: float = 1.0, ridge: float = 0.0, random_state: Any = 0
    ) -> None:
        self.n_centres = n_centres
        self.spread = spread  # times the published width
        self.ridge = ridge
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, target = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        self.mean_, spread = features.mean(axis=0), features.std(axis=0)
        self.scale_ = np.where(spread > 1e-12, spread, 1)
        points, target = (features - self.mean_) / self.scale_, target.astype(float)
        with _THREADS.limit(limits=1):  # on matrices this small, more threads only spin
            self.centres_, self.width_, self.ridge_ = self._design(points, target)
        bumps = gaussians(points, self.centres_, self.width_)
        centred = bumps - bumps.mean(axis=0)  # leaves the bias out of the penalty
        gram = centred.T @ centred + self.ridge_ * np.eye(len(self.centres_))
        self.weights_ = np.linalg.pinv(gram, hermitian=True) @ centred.T @ target
        self.intercept_ = float(target.mean() - bumps.mean(axis=0) @ self.weights_)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        points = (validate_data(self, X, dtype=float, reset=False) - self.mean_) / self.scale_
        predicted: Floats = gaussians(points, self.centres_, self.width_) @ self.weights_
        return predicted + self.intercept_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # A few round bumps suit two or three features, not the check's ten, of which nine are noise.
        tags.regressor_tags.poor_score = True
        return tags

    def _design(self, points: Floats, target: Floats) -> tuple[Floats, float, float]:
        """The centres, the width and the ridge penalty."""
        clusters = KMeans(min(self.n_centres, len(points)), n_init=3, random_state=self.random_state)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # repeated rows
            centres = clusters.fit(points).cluster_centers_
        return (
            centres,
            self.spread * (pdist(centres).max(initial=0) or 1) / np.sqrt(2 * len(centres)),
            self.ridge,
        )


class ChimpRBF(RBFNetwork):
    """ChOA-RBF: the width, ridge penalty and centres that score best on held-out folds."""

    def __init__(
        self, n_centres: int = 6, chimps: int = 50, iterations: int = 300, random_state: Any = 0
    ) -> None:
        super().__init__(n_centres, random_state=random_state)
        self.chimps = chimps
        self.iterations = iterations

    def _design(self, points: Floats, target: Floats) -> tuple[Floats, float, float]:
        centres, width, _ = super()._design(points, target)
        rng = check_random_state(self.random_state)
        rows = rng.permutation(len(points))[:SEARCH_ROWS]
        hunt = chimp.minimise(
            FoldError(points[rows], target[rows]),
            *search_bounds(centres, width),
            chimps=self.chimps,
            iterations=self.iterations,
            seed=rng.randint(2**31),
        )
        self.history_ = hunt.history
        width, ridge = np.exp(hunt.position[:2])
        return hunt.position[2:].reshape(centres.shape), width, ridge


def search_bounds(centres: Floats, width: float) -> tuple[Floats, Floats]:
    """A candidate is log width, log ridge, then the centres.

    Given narrow units and a free hand, the search fits the folds of a small table, not the fruit.
    """
    low = np.concatenate([np.log([2 * width, 0.01]), centres.ravel() - 0.5])
    return low, np.concatenate([np.log([8 * width, 3.0]), centres.ravel() + 0.5])


class FoldError:
    """The cross-validated RMSE of every candidate at once. Row i is in fold i % FOLDS.

    All the exponents come from one matrix product. A fold's normal equations are those of the
    whole table less its own, so the rows are visited once, not once for each fold.
    """

    def __init__(self, points: Floats, target: Floats) -> None:
        self._rows, self._features = points.shape
        folds = min(FOLDS, self._rows)
        # Padded so that the folds are the same length; a padding row adds nothing to any sum.
        index = np.arange(-(-self._rows // folds) * folds).reshape(-1, folds).T
        real, index = index < self._rows, index % self._rows
        squared = np.where(real, (points**2).sum(axis=1)[index], 1e9)
        self._terms = np.vstack([points[index.ravel()].T, squared.ravel(), np.ones(index.size)])
        self._constant = np.stack([real, real * (target - target.mean())[index]])

    def __call__(self, candidates: Floats) -> Floats:
        count = len(candidates)
        centres = candidates[:, 2:].reshape(count, -1, self._features)
        units = centres.shape[1]
        squared = (centres**2).sum(axis=-1, keepdims=True)
        factors = np.concatenate([2 * centres, -np.ones_like(squared), -squared], axis=-1)
        factors *= 0.5 * np.exp(-2 * candidates[:, :1, None])

        # Axes: the units, then the bias and the target; candidate; fold; row.
        columns = np.empty((units + 2, count, *self._constant.shape[1:]))
        bumps = columns[:units].reshape(units * count, -1)
        np.matmul(factors.swapaxes(0, 1).reshape(units * count, -1), self._terms, out=bumps)
        np.exp(bumps, out=bumps)
        columns[units:] = self._constant[:, None]
        held_out = columns.transpose(1, 2, 0, 3) @ columns.transpose(1, 2, 3, 0)

        training = held_out.sum(axis=1, keepdims=True) - held_out
        training[..., range(units), range(units)] += np.exp(candidates[:, 1, None, None])
        weights = np.linalg.solve(training[..., :-1, :-1], training[..., :-1, -1:])
        misfit = np.concatenate([weights, -np.ones_like(weights[..., :1, :])], axis=-2)
        squared_error = (misfit * (held_out @ misfit)).sum(axis=(1, 2, 3))
        rmse: Floats = np.sqrt(np.maximum(squared_error, 0) / self._rows)
        return rmse
