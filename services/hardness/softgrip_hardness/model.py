"""A trained model: hardness and a limit for fruit like its training data, and a reason for the rest."""

import dataclasses
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from safetensors.numpy import load, save

from softgrip.errors import InputError
from softgrip.models.store import Model
from softgrip.v1.common_pb2 import REASON_MALFORMED, REASON_UNLIKE_TRAINING_DATA
from softgrip.v1.hardness_pb2 import Prediction
from softgrip_hardness.chimp import Floats
from softgrip_hardness.surface import Surface

SAFETY_FACTOR = 1.3
SOFTER_CULTIVAR = 0.75  # the share of the model's forces that an uncalibrated limit still allows for
_RATIO = "thickness / diameter"
_LEAST_RATIO_SPAN = 0.1  # a camera without depth gives every fruit the same ratio, but for rounding
_FILE, _HELD_OUT = "surface.safetensors", "held_out.safetensors"


@dataclasses.dataclass(frozen=True)
class HardnessModel:
    surface: Surface
    features: list[str]
    ranges: dict[str, list[float]]  # the lowest and highest value that gets an answer
    risk: float
    bound_factor: float
    bound_method: str
    uncalibrated: bool = False  # it did not learn from the fruit that it is asked about

    @classmethod
    def from_store(cls, model: Model) -> Self:
        return cls(Surface(**load(model.files[_FILE])), **model.manifest.config, uncalibrated=model.shipped)

    @staticmethod
    def held_out_n(model: Model) -> Floats:
        """The cross-validated prediction for each row that it learned from."""
        return load(model.files[_HELD_OUT])["hardness_n"]

    def to_store(self, held_out_n: Floats) -> tuple[dict[str, bytes], dict[str, Any]]:
        """Its files and its configuration."""
        config = dataclasses.asdict(self)
        del config["uncalibrated"]
        arrays = {name: np.ascontiguousarray(a, float) for name, a in config.pop("surface").items()}
        return {_FILE: save(arrays), _HELD_OUT: save({"hardness_n": held_out_n})}, config

    def predict(
        self, columns: Mapping[str, Floats], sd: Mapping[str, Floats] | None = None
    ) -> list[Prediction]:
        """`sd` holds the standard deviations of the features that were not measured exactly."""
        if missing := [name for name in self.features if name not in columns]:
            raise InputError(f"this model also needs {', '.join(missing)}")
        features = np.column_stack([columns[name] for name in self.features])
        doubt = np.column_stack([(sd or {}).get(n, 0 * features[:, 0]) for n in self.features])
        unusable = ~(np.isfinite(features) & np.isfinite(doubt) & (doubt >= 0))
        with np.errstate(all="ignore"):  # those rows get a reason instead
            log_force = self.surface.log_force(features)
            hardness_n = np.exp(log_force)
            share = min(1 / SAFETY_FACTOR, self.bound_factor * (SOFTER_CULTIVAR if self.uncalibrated else 1))
            limit_n = share * np.exp(log_force - self._size_margin(features, doubt, log_force))
            checked = with_ratio(dict(zip(self.features, features.T, strict=True)))
        predictions = [Prediction(hardness_n=h, limit_n=n) for h, n in zip(hardness_n, limit_n, strict=True)]
        for name, (low, high) in reversed(self.ranges.items()):
            for i in np.flatnonzero(~((checked[name] >= low) & (checked[name] <= high))):
                detail = f"{name} is {checked[name][i]:.4g}; the model knows {low:.3g} to {high:.3g}"
                predictions[i] = Prediction(reason=REASON_UNLIKE_TRAINING_DATA, detail=detail)
        for i, column in zip(*np.nonzero(unusable), strict=True):
            detail = f"{self.features[column]} is missing, or it or its uncertainty is not a number"
            predictions[i] = Prediction(reason=REASON_MALFORMED, detail=detail)
        return predictions

    def _size_margin(self, features: Floats, doubt: Floats, log_force: Floats) -> Floats:
        """How much weaker the fruit is at the cautious end of each measurement, in log units.

        The falls are added, not combined in quadrature, because one wrong scale moves every size.
        """
        margin = np.zeros(len(features))
        for column in np.flatnonzero(doubt.any(axis=0)):
            step = NormalDist().inv_cdf(1 - self.risk) * doubt * np.eye(len(self.features))[column]
            ends = [self.surface.log_force(features + side * step) for side in (-1, 1)]
            margin += np.maximum(0, log_force - np.minimum(*ends))
        return margin


def with_ratio(columns: Mapping[str, Floats]) -> dict[str, Floats]:
    """Two sizes can each be familiar and still make a shape that no training fruit had."""
    if {"diameter_mm", "thickness_mm"} <= columns.keys():
        return {**columns, _RATIO: columns["thickness_mm"] / columns["diameter_mm"]}
    return dict(columns)


def known_ranges(columns: Mapping[str, Floats]) -> dict[str, list[float]]:
    """The span of the training data, and a margin that is wider for a small table."""
    ranges = {}
    for name, values in with_ratio(columns).items():
        low, high = float(values.min()), float(values.max())
        margin = (high - low) * max(0.05, 3 / len(values))
        if name == _RATIO:
            margin = max(margin, (_LEAST_RATIO_SPAN - (high - low)) / 2)
        ranges[name] = [max(low - margin, 0.8 * low) if low > 0 else low - margin, high + margin]
    return ranges
