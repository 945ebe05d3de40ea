"""Films a simulated row: the robot, the hand, the wrist's view and the force."""

import io
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw

from softgrip import Pick, View
from softgrip_app.reports import page
from softgrip_app.row.simulated_arm import SimulatedArm
from softgrip_sim.canvas import Canvas
from softgrip_sim.cell.onlooker import Moment, Onlooker
from softgrip_sim.physics.driver import TICK_S
from softgrip_vision.lab.annotate import annotate_pixels

_TICKS = 5  # in each frame
_LOOK_MS = 400
_OUTCOME_MS = 500
_END_MS = 3000
_OUTSIDE_PX = (280, 300)
_WRIST_PX = (400, 300)
_SIZE_PX = (960, 420)
_CAPTION_PX = 30
_CHART_PX = (46, 340, 950, 412)
_CHART_S = 10.0
_CHART_N = 8.0


class _Frame(NamedTuple):
    moment: Moment
    caption: str
    limit_n: float | None
    duration_ms: int
    seen: bytes | None = None  # softgrip's own drawing of the wrist's view


class Film:
    """Keeps moments while the row is picked, and draws them afterwards."""

    def __init__(self, arm: SimulatedArm) -> None:
        self._arm = arm
        self._cell = arm.cell
        self._frames: list[_Frame] = []
        self._forces_n: list[float] = []  # at each tick
        self._captioned = 0  # frames
        self._attempts = 0
        self._cell.on_tick = self._tick
        doubled_px = (2 * _OUTSIDE_PX[0], 2 * _OUTSIDE_PX[1])
        self._onlookers = Onlooker.of_robot(arm.cell, doubled_px), Onlooker.of_hand(arm.cell, doubled_px)

    def see(self, view: View) -> None:
        assert self._arm.last_shot
        fruits = [pick.fruit.message for pick in (*view.picks, *view.others)]
        seen = io.BytesIO()
        annotate_pixels(self._arm.last_shot.rgb, fruits, single=False).save(seen, "JPEG", quality=90)
        self._keep(_LOOK_MS, f"Look: {len(view.picks)} fruit on offer", seen.getvalue())

    def add(self, pick: Pick) -> None:
        """Only now is it known which fruit the frames since the last attempt were for."""
        self._attempts += 1
        name = f"Pick {self._attempts}"  # as the table numbers them
        detach = pick.fruit.grasp and pick.fruit.grasp.detach
        caption = f"{name}: reach, grip, {detach.method if detach else 'pull'} and place"
        limit_n = pick.order.window.limit_n if pick.order else None
        for number, frame in enumerate(self._frames[self._captioned :], self._captioned):
            self._frames[number] = frame._replace(caption=frame.caption or caption, limit_n=limit_n)
        reason = f", {_spelt(str(pick.reason))}" if pick.reason else ""
        self._keep(_OUTCOME_MS, f"{name}: {pick.outcome}{reason}")
        self._captioned = len(self._frames)

    def webp(self, left: Counter[str]) -> bytes:
        """It ends at the last look or outcome."""
        while not self._frames[-1].caption:
            self._frames.pop()
        caption = f"Ripe fruit left: {left_in_words(left)}" if left else "No ripe fruit is left"
        self._frames.append(self._frames[-1]._replace(caption=caption, duration_ms=_END_MS))
        saved = io.BytesIO()
        durations_ms = [frame.duration_ms for frame in self._frames]
        reel = _Reel(len(self._frames), self._draw)
        reel.save(saved, "WEBP", save_all=True, duration=durations_ms, quality=40, method=3, kmax=0)
        return saved.getvalue()

    def _tick(self) -> None:
        if not len(self._forces_n) % _TICKS:
            self._keep(round(1000 * _TICKS * TICK_S))
        self._forces_n.append(max(0.0, self._cell.squeeze_n))

    def _keep(self, duration_ms: int, caption: str = "", seen: bytes | None = None) -> None:
        self._frames.append(_Frame(Moment.of(self._cell), caption, None, duration_ms, seen))

    def _draw(self, number: int) -> Image.Image:
        frame = self._frames[number]
        cell = self._cell
        frame.moment.restore(cell)
        if frame.seen:
            wrist = Image.open(io.BytesIO(frame.seen)).resize(_WRIST_PX, Image.Resampling.LANCZOS)
        else:
            wrist = _shrunk(cell.camera.view(), _WRIST_PX)
        image = Image.new("RGB", _SIZE_PX, "white")
        draw = ImageDraw.Draw(image)
        left_px = 0
        for pane in (*(_shrunk(each.view(), _OUTSIDE_PX) for each in self._onlookers), wrist):
            image.paste(pane, (left_px, _CAPTION_PX))
            draw.line((left_px - 1, 0, left_px - 1, _CAPTION_PX + pane.height), "white", 2)
            left_px += pane.width
        draw.rectangle((0, 0, _SIZE_PX[0], _CAPTION_PX), page.INK)
        draw.text((10, _CAPTION_PX / 2), frame.caption or "Look for more", "white", anchor="lm", font_size=17)
        score = "Simulated. In the punnet: {in_punnet} of {ripe} ripe".format(**cell.tally())
        draw.text((_SIZE_PX[0] - 10, _CAPTION_PX / 2), score, "white", anchor="rm", font_size=17)
        self._draw_force(draw, frame)
        return image

    def _draw_force(self, draw: ImageDraw.ImageDraw, frame: _Frame) -> None:
        """The pen sweeps across, and then begins again."""
        left, top, right, bottom = _CHART_PX

        def height_px(force_n: float) -> float:
            return bottom - (bottom - top) * min(1, force_n / _CHART_N)

        for force_n in (0, _CHART_N / 2, _CHART_N):
            draw.line((left, height_px(force_n), right, height_px(force_n)), "#dddddd")
            draw.text((left - 8, height_px(force_n)), f"{force_n:g} N", "dimgrey", anchor="rm", font_size=13)
        draw.text((left + 4, top + 2), f"The true squeeze, over {_CHART_S:g} s", "dimgrey", font_size=13)
        if frame.limit_n:
            limit_px = height_px(frame.limit_n)
            draw.line((left, limit_px, right, limit_px), page.DANGER)
            draw.text((right, limit_px - 2), "this fruit's limit", page.DANGER, anchor="rd", font_size=13)
        across = round(_CHART_S / TICK_S)
        now = round(frame.moment.time_s / TICK_S)
        forces_n = self._forces_n[now - now % across : now + 1]
        points = [(left + (right - left) * n / across, height_px(each)) for n, each in enumerate(forces_n)]
        draw.line(points, page.INK, 2)


class _Reel(Image.Image):
    """An animation whose frames are drawn as they are asked for, since all would fill the memory."""

    def __init__(self, count: int, draw: Callable[[int], Image.Image]) -> None:
        super().__init__()
        self.n_frames = count
        self._draw = draw
        self.seek(0)

    def seek(self, frame: int) -> None:
        drawn = self._draw(frame)
        self.im = drawn.im
        self._mode = drawn.mode
        self._size = drawn.size


def left_in_words(left: Counter[str]) -> str:
    return ", ".join(f"{count} {_spelt(reason)}" for reason, count in left.most_common())


def _spelt(reason: str) -> str:
    return reason.replace("_", " ")


def _shrunk(canvas: Canvas, size_px: tuple[int, int]) -> Image.Image:
    rgba = cv2.resize(canvas.rgba, size_px, interpolation=cv2.INTER_AREA)
    return Image.fromarray(np.ascontiguousarray(rgba[..., :3]))
