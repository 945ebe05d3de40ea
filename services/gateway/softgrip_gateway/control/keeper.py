"""Keeps a sensed hold inside its window, as the fruit relaxes and the arm pulls."""

import math
from typing import TYPE_CHECKING

from softgrip.v1 import command_pb2 as pb
from softgrip_gateway.control import squeeze
from softgrip_gateway.control.fingers import MIN_STEP_MM, Script

if TYPE_CHECKING:
    from softgrip_gateway.control.sensing import SensingGrasp

_PAUSE_S = 0.2  # after a squeeze, before relaxation is judged again
_THINK_S = 0.1
_DEADBAND = 1.03  # of the least force, when there is no forecast
_DUE = 0.94  # the same for a forecast's lower end, which already allows for the noise
_LASTS_S = 0.4  # a re-squeeze that lasts longer must be harder
_AFTER_SLIP = 1.3
_LAST_RESORT = 0.83  # of hold_min_n: the window's margin against slip is all but gone


class Keeper:
    """Owns the least force that this fruit is now thought to need. It moves one step at a time."""

    def __init__(self, grasp: "SensingGrasp") -> None:
        self._grasp, self._fingers, self._window = grasp, grasp.fingers, grasp.window
        self._needed_n = grasp.window.hold_min_n
        self._slipped_s = -math.inf

    def keep(self, *, last_resort: bool) -> Script[None]:
        """With `last_resort`, nothing moves until the fruit is about to fall."""
        grasp, fingers, watch = self._grasp, self._fingers, self._grasp.watch
        think_s, stepped = fingers.time_s + _PAUSE_S, False
        while watch:
            if not stepped:  # a step ends on a fresh reading, and a growing pull will not wait
                yield None
            stepped, fixed = False, grasp.order.fixed_width
            highest_n = watch.level_n if fixed else grasp.highest_n()
            pull_needs_n = min(grasp.stem.needed_n(highest_n), highest_n)
            waiting = last_resort and watch.level_n > _LAST_RESORT * self._window.hold_min_n
            if fixed or waiting or not watch.sees_fruit:
                continue
            if pull_needs_n > self._needed_n:
                stepped = yield from self._meet_pull(pull_needs_n)
            if not stepped and fingers.time_s >= think_s:
                think_s = fingers.time_s + _THINK_S
                stepped = yield from self._make_up_relaxation(watch.level_n)
            if stepped:
                grasp.result.resqueezes += 1
                think_s, last_resort = fingers.time_s + _PAUSE_S, False

    def _meet_pull(self, goal_n: float) -> Script[bool]:
        """There is no time to let the sensor catch up, so the steps that it may not show yet count."""
        grasp, fingers = self._grasp, self._fingers
        force_n, unseen_mm = fingers.sensor.mean_n(fingers.sensor.enough(0.2)), fingers.unseen_mm()
        if grasp.contact.travel_mm(force_n, goal_n) - unseen_mm / 2 < MIN_STEP_MM + fingers.overshoot_mm / 2:
            return False
        grasp.loaded_n = max(grasp.loaded_n, goal_n)
        return (yield from grasp.step(force_n, goal_n, unseen_mm, hurried=True))

    def _make_up_relaxation(self, level_n: float) -> Script[bool]:
        grasp, sensor = self._grasp, self._fingers.sensor
        force_n = sensor.mean_n(2 * sensor.span)
        goal_n = self._goal_n(force_n, level_n)
        if goal_n is None or force_n > 0.95 * grasp.highest_n():
            return False
        grasp.loaded_n += max(0.0, goal_n - force_n)
        return (yield from grasp.step(force_n, goal_n, self._fingers.unseen_mm(), hurried=False))

    def _goal_n(self, force_n: float, level_n: float) -> float | None:
        """The force to squeeze to, if a squeeze is due."""
        grasp, window, time_s = self._grasp, self._window, self._fingers.time_s
        if (forecast := grasp.fresh_forecast()) is None:
            fading = force_n < _DEADBAND * self._needed_n
            return window.target_n * self._needed_n / window.hold_min_n if fading else None
        if forecast.fell and time_s > self._slipped_s + 1:  # friction is lower than was assumed
            self._slipped_s = time_s
            self._needed_n = _AFTER_SLIP * max(self._needed_n, min(level_n, window.target_n))
            grasp.stem.tell(pb.HOLD_EVENT_KIND_SLIPPED)
        # A forecast can bring a squeeze forward, but is not trusted to overrule the sensor.
        if min(forecast.low_n[0] / _DUE, 1.05 * force_n) >= self._needed_n:
            return None
        if grasp.order.firm:
            return window.target_n
        left_n = min(force_n, forecast.low_at(_LASTS_S))
        return squeeze.lasting_force_n(force_n, grasp.loaded_n, left_n, self._needed_n)
