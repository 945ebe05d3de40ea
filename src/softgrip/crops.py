"""A crop is a data file, in which each figure says whether it is measured, published or assumed."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from softgrip.errors import InputError

DEFAULT_CROP = "blueberry"
_SHIPPED = Path(__file__).parent / "data" / "crops"


def _value_of(figure: object) -> object:
    match figure:
        case {"value": value, "basis": "measured" | "published" | "assumed"}:
            return value
    raise ValueError('write { value = ..., basis = "measured", "published" or "assumed" }')


T = TypeVar("T")
Figure = Annotated[T, BeforeValidator(_value_of)]
Positive = Figure[Annotated[float, Field(gt=0)]]
NonNegative = Figure[Annotated[float, Field(ge=0)]]
Share = Figure[Annotated[float, Field(gt=0, lt=1)]]


class Crop(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format_version: Literal[1]
    name: str
    detector: str
    hardness_model: str | None = None

    diameter_min_mm: Positive
    diameter_max_mm: Positive
    shape_ratio: Figure[Annotated[float, Field(gt=0, le=1)]]  # thickness over diameter
    shape_ratio_sd: Share
    density_g_cm3: Positive

    friction: Positive
    detachment_n: NonNegative
    carry_acceleration_g: NonNegative
    hold_s: Positive
    relaxation_share: Share  # of the force, lost in a long hold
    relaxation_time_s: Positive  # in which half of that is lost

    stiffness_n_mm: Positive
    poisson_ratio: Share
    max_squeeze_share: Share  # of the diameter
    ceiling_n: Positive

    ripe_from: NonNegative  # the least maturity score at which a detected ripe fruit is picked
    # Rows of maturity score, L*, a* and b*: the skin's path as it ripens.
    ripening_lab: Figure[Annotated[list[tuple[float, float, float, float]], Field(min_length=2)]]


def parse_crop(name: str, text: str, origin: object) -> Crop:
    """`origin` is what an error calls the text."""
    try:
        return Crop.model_validate({**tomllib.loads(text), "name": name})
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{origin}: {error}") from error
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{origin}: {first['loc'][0]}: {first['msg']}") from error


def crop_files(folder: Path = _SHIPPED) -> dict[str, Path]:
    return {path.stem.lower(): path for path in folder.glob("*.toml")}


def shipped_crop(name: str) -> Crop:
    """As softgrip ships it, whatever a user has changed. `CropStore` gives the one in use."""
    return parse_crop(name, crop_files()[name].read_text("utf-8"), name)
