"""Views of the simulator's row with their true boxes, so that no test depends on a detector."""

import numpy as np

from softgrip.formats.frames import MATURITIES
from softgrip_app.wrist_camera import look_at
from softgrip_sim.row import Row
from softgrip_sim.scene import random_berry


def row_of(*berries, seed=1):
    """Each berry is x, y and maturity; all are 17 mm across and face the camera from 150 mm."""
    row, rng = Row(seed, clusters=0, sway_mm=0.3), np.random.default_rng(seed)
    for x_mm, y_mm, maturity in berries:
        berry = random_berry(rng, np.array([x_mm, y_mm, 150.0]), maturity, 17, 0.68)
        berry.axis[:] = 0, 0, 1
        row.hang(berry)
    return row


def look(row, x_mm=0.0, y_mm=0.0, z_mm=0.0, hide=()):
    seen = look_at(row, np.array([x_mm, y_mm, z_mm]), np.random.default_rng(round(1000 * row.time_s)))
    seen.frame.boxes.SetInParent()
    scene, size_px, numbers = seen.scene, np.array([640, 480]), []
    for number, berry, box_px, share in zip(
        seen.numbers, scene.berries, scene.boxes_px, scene.visible_share, strict=True
    ):
        if share > 0.5 and number not in hide:
            low, high = box_px.reshape(2, 2).clip(0, size_px) / size_px
            (x, y), (width, height) = (low + high) / 2, high - low
            maturity = MATURITIES[berry.maturity]
            seen.frame.boxes.boxes.add(maturity=maturity, centre_x=x, centre_y=y, width=width, height=height)
            numbers.append(number)
    return seen._replace(numbers=numbers)
