"""Which stem is whose. The detector finds stems and fruit apart."""

import numpy as np

from softgrip_vision.boxes import Floats, area

_MOST_GAP = 0.25  # between the two boxes, in sizes of the fruit


def pair_stems(fruits_px: Floats, stems_px: Floats) -> list[tuple[int, int]]:
    """Pairs of indices, the nearest first, with each fruit and each stem in one at most."""
    sizes_px, middles_px = (
        np.sqrt(area(fruits_px))[:, None],
        (fruits_px[:, None, :2] + fruits_px[:, None, 2:]) / 2,
    )
    gaps_px = np.maximum(stems_px[:, :2] - fruits_px[:, None, 2:], fruits_px[:, None, :2] - stems_px[:, 2:])
    touching = gaps_px.max(axis=-1) < _MOST_GAP * sizes_px
    distance = np.linalg.norm((stems_px[:, :2] + stems_px[:, 2:]) / 2 - middles_px, axis=-1) / sizes_px
    pairs: dict[int, int] = {}
    for fruit, stem in np.argwhere(touching)[distance[touching].argsort()].tolist():
        if fruit not in pairs and stem not in pairs.values():
            pairs[fruit] = stem
    return list(pairs.items())
