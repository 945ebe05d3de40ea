"""How ripe a skin looks: where its pixels lie along the crop's ripening path."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from softgrip.crops import Crop
from softgrip.v1 import vision_pb2 as pb
from softgrip.v1.common_pb2 import REASON_OTHER_CROP
from softgrip_vision.colour import cielab as colour
from softgrip_vision.colour.light import relit
from softgrip_vision.frames.boxes import Floats, Sightings
from softgrip_vision.frames.images import Rgb, sample

_PIXELS = 96  # of each fruit
_LEAST_POINTS = 16  # of the detector's grid
_LIGHTNESS_WEIGHT = 0.15  # shade changes L* far more than ripening does
_OTHER_CROP = 40


class Skins(NamedTuple):
    """The same number of pixels from each fruit."""

    outlined: Rgb  # inside the outline that was measured. That of a long fruit holds only its main colour
    whole: Rgb  # all that the detector takes for skin, whatever its colour

    @classmethod
    def seen(cls, rgb: Rgb, found: Sightings, outlined: Sequence[Rgb]) -> Self:
        grid = sample(rgb, found.grid_px)
        burnt_out = (grid[..., 0] >= 250) & (grid[..., 1] > 150)  # red that the sun has clipped looks yellow
        whole = [
            pixels[skin] if skin.sum() >= _LEAST_POINTS else fallback
            for pixels, skin, fallback in zip(grid, found.skin & ~burnt_out, outlined, strict=True)
        ]
        return cls(evened(outlined), evened(whole))


def evened(skins: Sequence[Rgb]) -> Rgb:
    spread = np.arange(_PIXELS)
    return np.stack([skin[spread * len(skin) // _PIXELS] for skin in skins])


def judge_skins(fruits: Sequence[pb.Fruit], skins: Skins, light: Floats, crop: Crop) -> None:
    """Fills in each fruit's colour as the camera saw it, and its ripeness without the light."""
    seen_lab = colour.to_lab(skins.outlined)
    mean_lab = seen_lab.mean(axis=1, where=colour.is_matt(seen_lab[..., 0])[..., None])
    lab, matt = unlit_lab(skins.whole, light)
    places, off_path = along_path(lab, crop.ripening_lab)
    scores = places.mean(axis=1, where=matt).tolist()
    ripe_shares = (places >= crop.ripe_from).mean(axis=1, where=matt).tolist()
    for i, (fruit, own_lab, own_lch) in enumerate(
        zip(fruits, mean_lab, colour.to_lch(mean_lab), strict=True)
    ):
        fruit.lab.extend(own_lab)
        fruit.lch.extend(own_lch)
        fruit.maturity_score = scores[i]
        fruit.ripe_share = ripe_shares[i]
        if fruit.maturity == pb.MATURITY_IMMATURE and scores[i] > max(crop.ripe_from, 0.5):
            fruit.warning = f"it is classed as immature, but its colour scores {scores[i]:.2f}, which is ripe"
        elif fruit.maturity == pb.MATURITY_MATURE and scores[i] < crop.ripe_from / 2:
            fruit.warning = f"it is classed as mature, but its colour scores {scores[i]:.2f}, which is unripe"
    _note_other_crop(fruits, np.median(off_path, axis=1), crop)


def _note_other_crop(fruits: Sequence[pb.Fruit], off_path: Floats, crop: Crop) -> None:
    """A red leaf has the wrong colour too, so it takes several, and no ripe fruit of the crop among them."""
    foreign = [fruit for fruit, off in zip(fruits, off_path, strict=True) if off > _OTHER_CROP]
    if len(foreign) >= max(2, len(fruits) / 4) and all(
        each.maturity != pb.MATURITY_MATURE for each in fruits
    ):
        for fruit in foreign:
            fruit.reason = REASON_OTHER_CROP
            fruit.detail = f"a {crop.name} has this colour at no stage of ripening; is the crop right?"


def unlit_lab(skins: Rgb, light: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """The colours of each fruit's pixels in ordinary light, and which are free of glare."""
    lab = colour.to_lab(relit(skins, 1 / light))
    # A fixed share, because a pale shoulder is as bright as any highlight.
    darkest, brightest = np.quantile(lab[..., 0], [0.1, 0.85], axis=-1, keepdims=True)
    return lab, (darkest <= lab[..., 0]) & (lab[..., 0] <= brightest)


def along_path(lab: Floats, path: Sequence[Sequence[float]]) -> tuple[Floats, Floats]:
    """Each colour's maturity score, from 0 to 1, and its distance from the path."""
    scores = np.asarray(path)[:, 0]
    stages = _shadeless(np.asarray(path)[:, 1:])
    legs = np.diff(stages, axis=0)
    points = _shadeless(lab)
    lengths = (legs**2).sum(axis=1).clip(1e-9)
    ahead = points @ legs.T - (stages[:-1] * legs).sum(axis=1)
    along = (ahead / lengths).clip(0, 1)
    from_start = (points**2).sum(axis=-1)[..., None] - 2 * points @ stages[:-1].T + (stages[:-1] ** 2).sum(1)
    squares = from_start - along * (2 * ahead - along * lengths)
    nearest = squares.argmin(axis=-1)
    progress = np.take_along_axis(along, nearest[..., None], axis=-1)[..., 0]
    return scores[nearest] + progress * np.diff(scores)[nearest], np.sqrt(squares.min(axis=-1).clip(0))


def _shadeless(lab: Floats) -> Floats:
    """Shade scales L* + 16, a* and b* alike. So a* and b* are taken as they would be at an L* of 50."""
    lightness = lab[..., :1]
    return np.concatenate([_LIGHTNESS_WEIGHT * lightness, lab[..., 1:] * 66 / (lightness + 16)], axis=-1)
