"""The motor, the fingertip sensors and the arm, each with its imperfections."""

import copy
import math
import random
from collections import deque
from collections.abc import Mapping, Sequence

from softgrip.grippers import Move
from softgrip.v1.command_pb2 import GripperProfile

_SPEEDS_MM_S = (38.0, 127.0)  # an RG2's, at its weakest and strongest settings
_START_S = 0.01
_CREEP_MM_S = 3.0
_GAUGING_S = 0.002
_ARM_MM_S2 = 500.0
_CARRY_MM_S = 300.0


class Motor:
    """Goes to a width in whole steps, and past it; stalls at its setting, and then pushes on."""

    def __init__(self, profile: GripperProfile, drawn: Mapping[str, float], rng: random.Random) -> None:
        self._profile, self._drawn, self._rng = profile, drawn, rng
        self._gain = 1 + rng.uniform(-1, 1) * profile.tolerance
        self._motor_mm = self._goal_mm = self._finger_mm = profile.stroke_mm
        self._cap_n = self._speed_mm_s = self._waiting_s = self._slack_s = self._overshoot_mm = 0.0
        self._coast_mm: float | None = None  # where it will stop, once it has felt its setting
        self.stalled = False

    @property
    def moving(self) -> bool:
        return self._motor_mm != self._goal_mm and not self.stalled

    @property
    def busy(self) -> bool:
        return self.moving and self._waiting_s <= 0

    @property
    def opening(self) -> bool:
        return self._goal_mm > self._motor_mm

    @property
    def reported_mm(self) -> float:
        return self._whole_mm(self._motor_mm)

    @property
    def gap_mm(self) -> float:
        return max(0.0, self._finger_mm + self._drawn["finger_offset_mm"])

    def command(self, move: Move) -> None:
        if self.moving:
            return
        profile, goal_mm = self._profile, self._whole_mm(move.width_mm)
        setting_n = max(move.setting_n, profile.floor_n)
        slow, fast = _SPEEDS_MM_S
        self._speed_mm_s = slow + (fast - slow) * (setting_n - profile.floor_n) / profile.max_n
        self._overshoot_mm = self._drawn["overshoot_mm"] * self._rng.uniform(0.5, 1)
        self._goal_mm = goal_mm - min(self._overshoot_mm, max(0.0, self._motor_mm - goal_mm))
        self._cap_n, self._waiting_s = setting_n * self._gain, _START_S
        self._coast_mm, self.stalled = None, False

    def halt(self) -> None:
        self._goal_mm = self._motor_mm

    def advance(self, dt_s: float, force_n: float) -> None:
        self._waiting_s -= dt_s
        if self._waiting_s > 0 or self._motor_mm == self._goal_mm:
            return
        if self.opening:
            self._motor_mm = min(self._goal_mm, self._motor_mm + self._speed_mm_s * dt_s)
        else:
            self._motor_mm = max(self._goal_mm, self._closed_mm(dt_s, force_n))
            self.stalled &= self._motor_mm > self._goal_mm
        self._finger_mm = min(
            max(self._finger_mm, self._motor_mm), self._motor_mm + self._drawn["backlash_mm"]
        )

    def stalls_n(self, count: int) -> list[float]:
        """What its sensors read when it closes on a rigid gauge at its floor. This motor does not move."""
        motor = copy.deepcopy(self)
        open_mm = motor.reported_mm
        forces_n = []
        for _ in range(count):
            motor.command(Move(0, 0))
            force_n = 0.0
            while motor.moving:
                motor.advance(_GAUGING_S, force_n)
                force_n = max(0.0, open_mm / 2 - motor.gap_mm) * self._drawn["pad_n_mm"] / 2
            forces_n.append(motor._rng.gauss(force_n, self._drawn["noise_n"] / 3))
            motor.command(Move(open_mm, 0))
            while motor.moving:
                motor.advance(_GAUGING_S, 0)
        return forces_n

    def _closed_mm(self, dt_s: float, force_n: float) -> float:
        # From a stall it takes as long to start as from rest, so a shorter dip in the force does not free it.
        self._slack_s = self._slack_s + dt_s if force_n <= self._cap_n / 2 else 0.0
        if self.stalled and self._slack_s <= _START_S:
            return self._motor_mm - _CREEP_MM_S * dt_s * (force_n < self._cap_n)
        if self.stalled:
            self._coast_mm, self.stalled = None, False
        if self._coast_mm is None and force_n >= self._cap_n:
            self._coast_mm = self._motor_mm - self._overshoot_mm
        free_mm = self._motor_mm - self._speed_mm_s * dt_s
        if self._coast_mm is None or free_mm > self._coast_mm:
            return free_mm
        self.stalled = True
        return self._coast_mm

    def _whole_mm(self, width_mm: float) -> float:
        step_mm = self._drawn["width_step_mm"]
        return round(round(width_mm / step_mm) * step_mm, 3)


class Fingertips:
    """Two three-axis sensors, each mounted any way round: late, offset, drifting and noisy."""

    def __init__(self, drawn: Mapping[str, float], rng: random.Random) -> None:
        self._drawn, self._rng = drawn, rng
        self._mounts = [rng.sample(range(3), 3) for _ in range(2)]
        self._gains = [rng.choice((-1, 1)) * rng.uniform(0.98, 1.02) for _ in range(6)]
        self._offsets_n = [rng.uniform(-1, 1) for _ in range(6)]
        self._drifts_n_s = [drawn["drift_n_s"] * rng.uniform(-1, 1) for _ in range(6)]
        self._filtered_n = [0.0] * 6
        self._past: deque[tuple[float, list[float]]] = deque([(-math.inf, self._filtered_n)])

    def feel(self, time_s: float, dt_s: float, forces_n: Sequence[float]) -> None:
        """A third of the delay is a filter's, and the rest is dead time."""
        share = -math.expm1(-3 * dt_s / max(1e-9, self._drawn["sensor_delay_s"]))
        self._filtered_n = [
            old + share * (new - old) for old, new in zip(self._filtered_n, forces_n, strict=True)
        ]
        self._past.append((time_s, self._filtered_n))
        while len(self._past) > 1 and self._past[1][0] <= time_s - 2 / 3 * self._drawn["sensor_delay_s"]:
            self._past.popleft()

    def read(self, time_s: float) -> tuple[tuple[float, ...], ...]:
        true_n, drawn = self._past[0][1], self._drawn
        wander_s = 100 * math.sin(time_s / 100)  # a drift turns round in the end

        def axis_n(finger: int, axis: int) -> float:
            n = 3 * finger + axis
            felt_n = true_n[n] + (drawn["crosstalk"] * true_n[3 * finger] if axis else 0)
            zero_n = self._offsets_n[n] + self._drifts_n_s[n] * wander_s
            noise_n = drawn["noise_n"] / (3 if axis else 1)
            return round(self._gains[n] * felt_n + self._rng.gauss(zero_n, noise_n), 1)

        return tuple(
            tuple(axis_n(finger, axis) for axis in mount) for finger, mount in enumerate(self._mounts)
        )


class PullingArm:
    """Draws the hand straight back from the plant, and shakes it up and down meanwhile."""

    def __init__(self, drawn: Mapping[str, float], rng: random.Random) -> None:
        self._drawn, self._rate = drawn, 2 * math.pi * rng.uniform(3, 8)
        self.retreat_mm = self._speed_mm_s = self._wanted_mm_s = self._moving_s = 0.0
        self._furthest_mm = drawn["retreat_mm"]

    @property
    def shake_g(self) -> float:
        return self._drawn["shake_g"] * math.sin(self._rate * self._moving_s)

    @property
    def spent(self) -> bool:
        """It has pulled as far as it will."""
        return self.retreat_mm >= self._furthest_mm

    def pull(self) -> None:
        self._wanted_mm_s = self._drawn["pull_mm_s"]

    def give_up(self) -> float:
        """Stop, or go back to where the pull began. Returns how many seconds that takes."""
        self._wanted_mm_s, self._furthest_mm = -self._drawn["return_mm_s"], math.inf
        return self.retreat_mm / -self._wanted_mm_s if self._wanted_mm_s else 0.0

    def carry(self) -> None:
        self._wanted_mm_s, self._furthest_mm = _CARRY_MM_S, math.inf

    def advance(self, dt_s: float) -> None:
        change_mm_s = (0.0 if self.spent else self._wanted_mm_s) - self._speed_mm_s
        self._speed_mm_s += max(-_ARM_MM_S2 * dt_s, min(_ARM_MM_S2 * dt_s, change_mm_s))
        self.retreat_mm = max(0.0, self.retreat_mm + self._speed_mm_s * dt_s)
        self._moving_s += dt_s * (self.retreat_mm > 0)
