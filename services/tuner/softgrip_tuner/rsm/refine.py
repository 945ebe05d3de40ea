"""Beyond the paper: a surface that bends to the runs, and knows where it is unsure.

One quadratic cannot follow a loss from its plateaus to its valley. This is a quadratic plus a
Gaussian process on what the quadratic misses.
"""

import warnings

import numpy as np
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern, WhiteKernel

from softgrip_tuner.rsm.space import Floats, Space

_CANDIDATES = 900
_REACH = (0.7, 0.45, 0.25)  # of the region around the best run, for each round after the first


class Surrogate:
    """A Gaussian process of the score over the coded settings, fitted to the runs so far."""

    def __init__(self, points: Floats, scores: Floats) -> None:
        # Squeeze the bad end, so that a failure does not flatten the differences among the good.
        above = scores - scores.min()
        warped = np.log1p(above / (np.median(above) or 1))
        quadratic = ConstantKernel(0.03, (1e-4, 1)) * DotProduct(1, "fixed") ** 2
        rest = ConstantKernel(0.5, (0.05, 10)) * Matern(np.ones(points.shape[1]), (0.4, 6), nu=2.5)
        self._process = GaussianProcessRegressor(quadratic + rest + WhiteKernel(0.05, (1e-3, 1)))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._process.fit(points, (warped - warped.mean()) / (warped.std() or 1))
        self._points, self._means = points, self._process.predict(points)

    @property
    def best(self) -> int:
        """The run that is best once luck is allowed for, by weighing each against its neighbours."""
        return int(np.argmin(self._means))

    def propose(self, space: Space, count: int, round_number: int, rng: np.random.Generator) -> Floats:
        """The predicted optimum, to confirm it; then the runs likeliest to improve on it."""
        around = self._points[rng.choice(np.argsort(self._means)[:3], _CANDIDATES, p=[0.6, 0.25, 0.15])]
        reach = _REACH[round_number - 1] * rng.uniform(0.15, 1.2, (_CANDIDATES, 1))
        candidates = np.unique(
            space.snap((around + reach * rng.normal(size=around.shape)).clip(-1, 1)), axis=0
        )
        mean, covariance = self._process.predict(candidates, return_cov=True)
        noise = self._process.kernel_.k2.noise_level
        covariance -= noise * np.eye(len(mean))
        chosen = [int(mean.argmin())]
        while len(chosen) < count:
            # A chosen run will settle the doubt around it, which moves the next one elsewhere.
            column = covariance[:, chosen[-1]]
            covariance = covariance - np.outer(column, column) / (column[chosen[-1]] + noise / 4)
            sd = np.sqrt(covariance.diagonal().clip(1e-12))
            lead = (mean.min() - mean) / sd
            chosen.append(int(np.argmax(sd * (lead * norm.cdf(lead) + norm.pdf(lead)))))
        return np.asarray(candidates[chosen])
