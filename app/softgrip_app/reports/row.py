"""The report of a simulated row: an animation of what the wrist camera saw, and each attempt."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from softgrip.v1.picker_pb2 import FollowResponse, Pick
from softgrip_app.reports import page
from softgrip_app.reports.picks import pick_parts
from softgrip_app.simulated_arm import SimulatedArm
from softgrip_sim.row import FOCAL_PX, SIZE_PX
from softgrip_vision.annotate import annotate_pixels

_MOVING_MS, _CHOOSING_MS, _APPROACHING_MS = 450, 1100, 110
_APPROACH_SHARES = (0.12, 0.24, 0.36, 0.48)  # of the way from the camera to the fruit


class Film:
    """Owns the pictures of one run, and the count of the fruit in them."""

    def __init__(self, arm: SimulatedArm) -> None:
        self._arm, self._frames, self._ids = arm, 0, set[int]()
        self.stills: list[tuple[Image.Image, int]] = []

    def counts(self) -> dict[str, int]:
        return {"frames": self._frames, "fruit": len(self._ids)}

    def add(self, view: FollowResponse) -> None:
        look, fruits = self._arm.last_look, [pick.fruit for pick in [*view.picks, *view.others]]
        assert look is not None
        self._frames += 1
        self._ids |= {fruit.track_id for fruit in fruits}
        seen = annotate_pixels(look.scene.rgb, fruits, single=False)
        if not view.picks:
            self._show(seen, "Nothing to pick: move along", _MOVING_MS)
            return
        chosen = view.picks[0].fruit
        self._show(seen, f"Choose fruit {chosen.track_id}", _CHOOSING_MS)
        hand, rng = look.hand_at(chosen.grasp), np.random.default_rng(0)
        (width_mm, thickness_mm, _), across = hand.finger_mm, np.cross(hand.approach, hand.closing)
        for share in _APPROACH_SHARES:
            origin_mm = look.origin_mm + share * (hand.centre_mm - look.origin_mm)
            nearer = Image.fromarray(self._arm.row.view(rng, origin_mm, look.turn)[0].rgb)
            for side in (-1, 1):
                outs_mm = side * (hand.opening_mm / 2 + thickness_mm * np.array([0, 0, 1, 1]))
                corners_mm = np.outer(outs_mm, hand.closing) + np.outer([-1, 1, 1, -1], across) * width_mm / 2
                x, y, z = ((corners_mm + hand.centre_mm - origin_mm) @ look.turn).T
                corners_px = np.column_stack([x / z, y / z]) * FOCAL_PX + np.divide(SIZE_PX, 2)
                ImageDraw.Draw(nearer).polygon(corners_px.ravel().tolist(), "#e08a1e", "black")
            self._show(nearer, "Approach, grip, pull and place", _APPROACHING_MS)

    def _show(self, image: Image.Image, caption: str, duration_ms: int) -> None:
        image = image.resize(SIZE_PX, Image.Resampling.LANCZOS)
        draw = ImageDraw.Draw(image)
        draw.rectangle((0, 0, SIZE_PX[0], 26), "black")
        draw.text((8, 13), caption, "white", anchor="lm", font_size=16)
        in_punnet = sum(fate == "picked" for _, fate in self._arm.gripper.fates)
        draw.text((SIZE_PX[0] - 8, 13), f"In the punnet: {in_punnet}", "white", anchor="rm", font_size=16)
        self.stills.append((image, duration_ms))


def write_row(path: Path, film: Film, picks: Sequence[Pick], summary: str) -> None:
    (first, *rest), durations_ms = zip(*film.stills, strict=True)
    first.save(
        webp := io.BytesIO(), "WEBP", append_images=rest, duration=durations_ms, save_all=True, quality=65
    )
    animation = page.picture(webp.getvalue(), "webp", "What the wrist camera saw along the row")
    key = "Each fruit keeps its number. Orange boxes are the open fingers; turns give the order."
    page.write_page(path, "A simulated row", [summary, animation, key, *pick_parts(picks)])
