"""A simulated gripper, with an arm that brings it a fruit for each grip and then pulls."""

import math
import random
import time
from collections import deque
from collections.abc import Callable

from softgrip.grippers import Move, Reading
from softgrip.v1 import command_pb2 as pb
from softgrip_sim.fruit import Fruit, crop_of, grow

_SPEED_MM_S = 100.0
_BUSY_LAG_S = 0.01
_STEP_S, _RESTING_STEP_S = 0.01, 0.05
_PULL_S = (0.3, 0.7)  # into the hold; the stem gives at the end
_CARRY_G = 0.3


class Rig:
    """Has a real gripper's faults: a force floor and gain error, coarse steps, overshoot, a noisy,
    offset and late sensor, and deafness while busy."""

    def __init__(
        self,
        profile: pb.GripperProfile,
        *,
        seed: int = 0,
        noise_n: float = 0.1,
        overshoot_mm: float = 0.0,
        sensor_delay_s: float = 0.0,
        clock: Callable[[], float] = time.monotonic,
        orchard: Callable[[pb.FruitTraits | str, float, random.Random], Fruit | None] = grow,
    ) -> None:
        self.profile = pb.GripperProfile(simulated=True)
        self.profile.MergeFrom(profile)
        self.fruit: Fruit | None = None
        self.noise_n, self._overshoot_mm, self._sensor_delay_s = noise_n, overshoot_mm, sensor_delay_s
        self._forces_n: deque[tuple[float, float]] = deque(
            [(-math.inf, 0.0)]
        )  # by time, on their way to the sensor
        self._clock, self._orchard = clock, orchard
        # Apart, so that the fruit does not depend on how often the sensor was read.
        self._rng, self._noise = random.Random(seed), random.Random(seed + 1)
        self._gain = 1 + self._rng.uniform(-1, 1) * profile.tolerance
        self._offset_n = self._rng.uniform(-0.8, 0.8)
        self._time_s = self._commanded_s = clock()
        self._width_mm = self._goal_mm = min(35.0, profile.stroke_mm)
        self._cap_n = profile.floor_n
        self._stalled = self._reaching = False
        self._held_s: float | None = None

    def observe(self, order: pb.GripOrder, state: pb.PickState.ValueType) -> None:
        """Play the arm's part."""
        self._catch_up()
        if state == pb.PICK_STATE_GRIPPING:
            self.fruit = self._orchard(crop_of(order), order.diameter_mm, self._rng)
            self._reaching = True
        self._held_s = self._time_s if state == pb.PICK_STATE_HOLDING else None

    async def read(self) -> Reading:
        return self.reading()

    async def move(self, move: Move) -> None:
        self.command(move)

    async def halt(self) -> None:
        self.freeze()

    def close(self) -> None:
        pass

    def freeze(self) -> None:
        self._catch_up()
        self._goal_mm = self._width_mm

    def reading(self) -> Reading:
        self._catch_up()
        forces_n: tuple[tuple[float, ...], ...] = ()
        if self.profile.has_force_sensor:
            true_n = self._forces_n[0][1]
            forces_n = ((round(true_n + self._noise.gauss(self._offset_n, self.noise_n), 1),),)
        busy = self._moving() and self._time_s > self._commanded_s + _BUSY_LAG_S
        return Reading(self._time_s, round(self._width_mm, 1), forces_n, busy, self._stalled)

    def command(self, move: Move) -> None:
        self._catch_up()
        if not self._moving():
            self._goal_mm, self._commanded_s = round(move.width_mm, 1), self._time_s
            self._cap_n = max(move.setting_n, self.profile.floor_n) * self._gain
            self._stalled = False
            if self._goal_mm > self._width_mm:  # over the punnet
                self._held_s = None

    def _moving(self) -> bool:
        return self._width_mm != self._goal_mm and not self._stalled

    def _catch_up(self) -> None:
        now_s = self._clock()
        self._time_s = max(self._time_s, now_s - 100)  # after a long idle spell, all is at rest
        while self._time_s < now_s:
            # Relaxation is exact over any step; only motion and the pull need short ones.
            settled = self._held_s is not None and self._time_s > self._held_s + _PULL_S[1]
            step_s = _STEP_S if self._moving() else 5 * _RESTING_STEP_S if settled else _RESTING_STEP_S
            until_s = min(now_s, self._time_s + step_s)
            dt_s, self._time_s = until_s - self._time_s, until_s
            self._drive(_SPEED_MM_S * dt_s)
            # This arm waits for the fingers to make room. The MuJoCo rig's does not.
            self._reaching &= self.fruit is not None and self._width_mm < self.fruit.diameter_mm
            if self.fruit and not self._reaching:
                self.fruit.advance(dt_s, self._width_mm, self._pull_n(self.fruit))
            self._forces_n.append((self._time_s, self.fruit.force_n if self.fruit else 0.0))
            while len(self._forces_n) > 1 and self._forces_n[1][0] <= self._time_s - self._sensor_delay_s:
                self._forces_n.popleft()

    def _drive(self, travel_mm: float) -> None:
        if self._goal_mm > self._width_mm:
            self._width_mm = min(self._goal_mm, self._width_mm + travel_mm)
        elif self._goal_mm < self._width_mm:
            # The motor keeps pushing after a stall, so the fruit creeps.
            stall_mm = self.fruit.width_at(self._cap_n) if self.fruit and not self._reaching else 0.0
            free_mm = max(self._goal_mm, self._width_mm - travel_mm)
            running, self._stalled = self._moving() and stall_mm < self._width_mm, stall_mm > free_mm
            self._width_mm = min(self._width_mm, max(free_mm, stall_mm))
            if running and not self._moving():
                self._width_mm = max(0.0, self._width_mm - self._overshoot_mm)
                self._goal_mm = min(self._goal_mm, self._width_mm)

    def _pull_n(self, fruit: Fruit) -> float:
        if self._held_s is None:
            return 0.0
        pulled = (self._time_s - self._held_s - _PULL_S[0]) / (_PULL_S[1] - _PULL_S[0])
        return fruit.weight_n(_CARRY_G) + (pulled * fruit.detachment_n if 0 < pulled < 1 else 0.0)
