"""What each cell should say, and the price of saying something else."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from softgrip.formats.classes import STEM
from softgrip_vision.boxes import Detections, area
from softgrip_vision.detector import FRUIT_CHANNELS, STRIDE_PX
from softgrip_vision.training.photo import SAMPLE_PX, Sample

_CORE = 0.4  # of a fruit's radius: the cells that answer for it
_BLAME_CAP = 0.55
_STEM_WEIGHT = 0.25
_CELLS = SAMPLE_PX // STRIDE_PX
_MIDDLES = np.arange(_CELLS, dtype=np.float32) + 0.5
_POINTS = np.stack(np.meshgrid(_MIDDLES, _MIDDLES) * 2, axis=-1)


class _Targets(NamedTuple):
    core: Tensor  # whether the cell answers for a fruit
    weight: Tensor
    maturity: Tensor
    reach: Tensor  # to the left, top, right and bottom edges, in cells
    doubtful: Tensor  # whether an unlabelled fruit might be here


def detection_loss(cells: Tensor, samples: list[Sample], with_stems: bool) -> Tensor:
    """Quality focal loss for presence, IoU for the box, and cross-entropy for maturity."""
    cells = cells.permute(0, 2, 3, 1)
    fruit = _batch(samples, cells.device, stems=False)
    maturity = functional.cross_entropy(
        cells[fruit.core][:, 1:4], fruit.maturity[fruit.core], reduction="none", label_smoothing=0.02
    )
    loss = _box_loss(cells[..., 0], cells[..., 4:FRUIT_CHANNELS], fruit, 0.7 * maturity)
    if with_stems and cells.shape[-1] > FRUIT_CHANNELS:
        stems = _batch(samples, cells.device, stems=True)
        loss += _STEM_WEIGHT * _box_loss(cells[..., FRUIT_CHANNELS], cells[..., FRUIT_CHANNELS + 1 :], stems)
    return loss


def _box_loss(logit: Tensor, log_reach: Tensor, targets: _Targets, class_loss: Tensor | float = 0) -> Tensor:
    core, weight = targets.core, targets.weight
    reach, wanted = log_reach[core].clamp(max=5).exp(), targets.reach[core]
    shared = _area(torch.minimum(reach, wanted))
    overlap = shared / (_area(reach) + _area(wanted) - shared)

    quality = torch.zeros_like(weight).masked_scatter(core, overlap.detach().sqrt())
    error = (logit.sigmoid() - quality).abs()
    # Labellers miss fruit. Where a photo's "background" looks like one, the blame stops growing.
    error = torch.where(targets.doubtful & ~core, error.clamp(max=_BLAME_CAP), error)
    presence = functional.binary_cross_entropy_with_logits(logit, quality, reduction="none")
    found = (weight[core] * (class_loss - 1.5 * overlap.log())).sum()
    loss: Tensor = (2 * (weight * error**2 * presence).sum() + found) / weight[core].sum().clamp(min=8)
    return loss


def _batch(samples: list[Sample], device: torch.device, stems: bool) -> _Targets:
    each = [_targets(sample, sample.truth[(sample.truth.maturity == STEM) == stems]) for sample in samples]
    return _Targets(*(torch.stack(part).to(device) for part in zip(*each, strict=True)))


def _targets(sample: Sample, truth: Detections) -> _Targets:
    shape = _CELLS, _CELLS
    core, weight = np.zeros(shape, bool), np.ones(shape, np.float32)
    maturity, reach = np.zeros(shape, np.int64), np.ones((*shape, 4), np.float32)
    doubtful = ~sample.fully_labelled[STRIDE_PX // 2 :: STRIDE_PX, STRIDE_PX // 2 :: STRIDE_PX]
    truth = truth[np.argsort(-area(truth.boxes_px))]  # small fruit last, so that it keeps its cells
    low, high = np.split(truth.boxes_px.astype(np.float32) / STRIDE_PX, 2, axis=1)
    x, y = np.moveaxis((2 * _MIDDLES - (low + high)[..., None]) / (high - low)[..., None], 1, 0)
    for i, radius in enumerate(np.sqrt(x[:, None] ** 2 + y[..., None] ** 2)):
        body = (radius < 1) & ~core
        doubtful[body] = False
        if not truth.scores[i]:
            weight[body] = 0
            continue
        own = np.nonzero(radius <= max(_CORE, radius.min()))
        share = len(own[0]) ** -0.5  # large fruit has many cells, but is only one fruit
        weight[body] = np.minimum(share, np.maximum(0, radius[body] - _CORE) * (share / 0.35))
        core[own], weight[own], maturity[own] = True, share, truth.maturity[i]
        reach[own] = np.concatenate([low[i], high[i]])
    reach = np.maximum(0.05, (reach - _POINTS) * np.array([-1, -1, 1, 1], np.float32))
    return _Targets(*map(torch.from_numpy, (core, weight, maturity, reach, doubtful)))


def _area(reach: Tensor) -> Tensor:
    return (reach[:, 0] + reach[:, 2]) * (reach[:, 1] + reach[:, 3])
