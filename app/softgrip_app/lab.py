"""Lends the console the parts of vision and relaxation that it runs itself."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from softgrip.models.crops import CropStore
from softgrip.models.store import ModelStore
from softgrip.settings import Settings
from softgrip_console.backends import Lab
from softgrip_relaxation.forecast.forecaster import DEFAULT_MODEL, Forecaster
from softgrip_relaxation.lab.examine import examine
from softgrip_relaxation.lab.exports import read_export
from softgrip_vision.annotate import annotated_jpeg


def lab(settings: Settings) -> Lab:
    store = ModelStore(settings.models)
    crops = CropStore(store, settings.home)

    def examine_export(
        export: Path, units: Mapping[str, str], diameter_mm: float | None, crop: str
    ) -> list[dict[str, Any]]:
        forecaster = Forecaster.from_store(store.load("relaxation", DEFAULT_MODEL))
        poisson_ratio = crops.get(crop).poisson_ratio
        return [examine(each, forecaster, diameter_mm, poisson_ratio) for each in read_export(export, units)]

    return Lab(annotated_jpeg, examine_export, crops.names)
