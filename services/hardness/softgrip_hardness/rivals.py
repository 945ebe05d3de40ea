"""The study's other models, BP and random forest, each with and without the chimp optimiser."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from softgrip_hardness import chimp
from softgrip_hardness.chimp import Floats

_SEARCH_FOLDS = 3
_SEARCH_ROWS = 400


class _Delegating(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, target = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        # Stopping at the iteration limit is part of BP's regularisation.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.model_ = self._choose(features, target).fit(features, target)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return np.asarray(self.model_.predict(validate_data(self, X, dtype=float, reset=False)))

    def _choose(self, features: Floats, target: Floats) -> Any:
        raise NotImplementedError


class BPNetwork(_Delegating):
    """One tanh layer, trained on back-propagated gradients."""

    def __init__(
        self, hidden: int = 8, alpha: float = 0.1, iterations: int = 60, random_state: Any = 0
    ) -> None:
        self.hidden = hidden
        self.alpha = alpha
        self.iterations = iterations
        self.random_state = random_state

    def _choose(self, features: Floats, target: Floats) -> Any:
        network = MLPRegressor(
            hidden_layer_sizes=[self.hidden],
            activation="tanh",
            solver="lbfgs",
            alpha=self.alpha,
            max_iter=self.iterations,
            random_state=self.random_state,
        )
        scaled = make_pipeline(StandardScaler(), network)
        return TransformedTargetRegressor(scaled, transformer=StandardScaler(), check_inverse=False)


class Forest(_Delegating):
    def __init__(
        self, trees: int = 100, leaf: int = 1, feature_share: float = 1.0, random_state: Any = 0
    ) -> None:
        self.trees = trees
        self.leaf = leaf
        self.feature_share = feature_share
        self.random_state = random_state

    def _choose(self, features: Floats, target: Floats) -> Any:
        return RandomForestRegressor(
            self.trees,
            min_samples_leaf=self.leaf,
            max_features=self.feature_share,
            random_state=self.random_state,
        )


class _ChimpTuned(_Delegating):
    """Each candidate costs three real fits, so the budget is far below ChOA-RBF's 50 × 300."""

    _bounds: ClassVar[tuple[list[float], list[float]]]

    def __init__(self, chimps: int = 6, iterations: int = 4, random_state: Any = 0) -> None:
        self.chimps = chimps
        self.iterations = iterations
        self.random_state = random_state

    def _choose(self, features: Floats, target: Floats) -> Any:
        rng = check_random_state(self.random_state)
        rows, seed = rng.permutation(len(target))[:_SEARCH_ROWS], rng.randint(2**31)
        folds = KFold(min(_SEARCH_FOLDS, len(rows)))

        def rmse(candidate: Floats) -> float:
            model = self._build(candidate, seed, final=False)
            predicted = cross_val_predict(model, features[rows], target[rows], cv=folds)
            return float(np.sqrt(np.mean((predicted - target[rows]) ** 2)))

        hunt = chimp.minimise(
            lambda troop: [rmse(candidate) for candidate in troop],
            *self._bounds,
            chimps=self.chimps,
            iterations=self.iterations,
            seed=seed,
        )
        self.history_ = hunt.history
        return self._build(hunt.position, seed, final=True)

    def _build(self, candidate: Floats, seed: int, *, final: bool) -> Any:
        raise NotImplementedError


class ChimpBP(_ChimpTuned):
    """Searches the hidden units and the weight penalty."""

    _bounds = ([2, -2], [12, 1])

    def _build(self, candidate: Floats, seed: int, *, final: bool) -> BPNetwork:
        return BPNetwork(round(candidate[0]), 10 ** candidate[1], random_state=seed)


class ChimpForest(_ChimpTuned):
    """Searches the leaf size and the share of features for each split, on forests of 15 trees."""

    _bounds = ([1, 0.3], [12, 1])

    def _build(self, candidate: Floats, seed: int, *, final: bool) -> Forest:
        return Forest(100 if final else 15, round(candidate[0]), min(1.0, candidate[1]), seed)
