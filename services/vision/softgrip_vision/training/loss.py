"""What each cell should say, and the price of saying something else."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from softgrip_vision.boxes import area
from softgrip_vision.detector import STRIDE_PX
from softgrip_vision.training.augment import CROP_PX, Crop

_CORE = 0.4  # of a fruit's radius: the cells that answer for it
_BLAME_CAP = 0.55


class Targets(NamedTuple):
    core: Tensor  # whether the cell answers for a fruit
    weight: Tensor
    maturity: Tensor
    reach: Tensor  # to the left, top, right and bottom edges, in cells
    doubtful: Tensor  # whether an unlabelled fruit might be here


def targets_for(crop: Crop) -> Targets:
    cells = CROP_PX // STRIDE_PX
    points = np.stack(np.meshgrid(np.arange(cells), np.arange(cells)), axis=-1) + 0.5
    core, weight = np.zeros((cells, cells), bool), np.ones((cells, cells), np.float32)
    maturity, reach = np.zeros((cells, cells), np.int64), np.ones((cells, cells, 4), np.float32)
    doubtful = ~crop.fully_labelled[STRIDE_PX // 2 :: STRIDE_PX, STRIDE_PX // 2 :: STRIDE_PX]
    for i in np.argsort(-area(crop.truth.boxes_px)):  # small fruit last, so that it keeps its cells
        low, high = crop.truth.boxes_px[i].reshape(2, 2) / STRIDE_PX
        radius = np.linalg.norm((2 * points - low - high) / (high - low), axis=-1)
        body = (radius < 1) & ~core
        doubtful &= ~body
        if not crop.truth.scores[i]:
            weight[body] = 0
            continue
        own = radius <= max(_CORE, radius.min())
        share = own.sum() ** -0.5  # large fruit has many cells, but is only one fruit
        weight[body] = share * np.clip((radius[body] - _CORE) / 0.35, 0, 1)
        core[own], weight[own], maturity[own] = True, share, crop.truth.maturity[i]
        reach[own] = np.concatenate([points - low, high - points], axis=-1)[own].clip(0.05)
    return Targets(*map(torch.from_numpy, (core, weight, maturity, reach, doubtful)))


def detection_loss(cells: Tensor, targets: Targets) -> Tensor:
    """Quality focal loss for presence, cross-entropy for maturity, and IoU for the box."""
    cells = cells.permute(0, 2, 3, 1)
    core, weight = targets.core, targets.weight
    reach, wanted = cells[core][:, 4:].clamp(max=5).exp(), targets.reach[core]
    shared = _area(torch.minimum(reach, wanted))
    overlap = shared / (_area(reach) + _area(wanted) - shared)

    quality = torch.zeros_like(weight).masked_scatter(core, overlap.detach().sqrt())
    error = (cells[..., 0].sigmoid() - quality).abs()
    # Labellers miss fruit. Where a photo's "background" looks like one, the blame stops growing.
    error = torch.where(targets.doubtful & ~core, error.clamp(max=_BLAME_CAP), error)
    presence = functional.binary_cross_entropy_with_logits(cells[..., 0], quality, reduction="none")
    maturity = functional.cross_entropy(
        cells[core][:, 1:4], targets.maturity[core], reduction="none", label_smoothing=0.02
    )
    fruit = (weight[core] * (0.5 * maturity - 1.5 * overlap.log())).sum()
    return (2 * (weight * error**2 * presence).sum() + fruit) / weight[core].sum().clamp(min=8)


def _area(reach: Tensor) -> Tensor:
    return (reach[:, 0] + reach[:, 2]) * (reach[:, 1] + reach[:, 3])
