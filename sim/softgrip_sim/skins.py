"""The colours and shading of rendered fruit."""

import cv2
import numpy as np

from softgrip.crops import Crop
from softgrip_sim.bodies import Berry, Vector
from softgrip_sim.foliage import Pixels

_SEPALS = np.array([70, 120, 50])


def skins_of(crop: Crop) -> list[Vector]:
    """For each maturity, sRGB colours to mix: the crop's own, or else ones along its ripening path."""
    if crop.skins_srgb:
        return [np.array(skins) for skins in crop.skins_srgb]
    scores, *stages = np.transpose(crop.ripening_lab)
    places = np.array([[0, 0.1, 0.2], [0.3, 0.4, 0.5], [0.9, 0.95, 1]])
    lab = np.stack([np.interp(places, scores, channel) for channel in stages], axis=-1)
    return list(255 * cv2.cvtColor(lab.astype(np.float32), cv2.COLOR_Lab2RGB).astype(float))


def shade(
    rng: np.random.Generator, berry: Berry, skins: list[Vector], normals: Vector, light: Vector, bloom: Pixels
) -> Vector:
    skin = rng.dirichlet([0.5] * len(skins[berry.maturity])) @ skins[berry.maturity]
    colour = skin + rng.uniform(2, 13) * bloom[:, None]
    if berry.maturity == 1:  # the stem end turns last
        pale = np.clip(-(normals @ berry.axis) - rng.uniform(0, 1), 0, 1)[:, None]
        colour += pale * (skins[0][1] - colour)
    sideways = np.cross(berry.axis, light)
    around = np.arctan2(normals @ sideways, normals @ np.cross(berry.axis, sideways))
    from_tip, lobes = np.arccos(np.clip(normals @ berry.axis, -1, 1)), np.cos(5 * around)
    if berry.taper:  # sepals at the stem, and seeds
        colour += np.clip(bloom - 1, 0, 0.5)[:, None] * (skins[0][1] - colour)
        colour[np.pi - from_tip < rng.uniform(0.35, 0.6) * (1 + 0.4 * lobes)] = _SEPALS * rng.uniform(
            0.7, 1.4
        )
    else:  # a calyx at the tip
        calyx = from_tip / rng.uniform(0.17, 0.3) / (1 + 0.15 * lobes)
        colour *= np.interp(calyx, [0, 0.3, 0.8, 1, 1.25], [0.6, 0.25, 0.35, 1.15, 1])[:, None]
    ambient = rng.uniform(0.3, 0.7)
    colour *= (ambient + (1.1 - ambient) * np.clip(normals @ light, 0, 1))[:, None]
    halfway = light - [0, 0, 1]
    glare = np.clip(normals @ halfway / np.linalg.norm(halfway), 0, 1) ** rng.uniform(15, 120)
    lit: Vector = colour * rng.uniform(0.7, 1.1) + rng.uniform(0, 80) * glare[:, None]
    return lit
