"""A simulated gripper's motor and sensors in a world, and their driver on any clock."""

import asyncio
import random
import threading
from collections.abc import Callable, Mapping

from softgrip.grippers import GripperError, Move, Reading
from softgrip.v1.command_pb2 import GripperProfile
from softgrip_sim.physics.parts import Fingertips, Motor
from softgrip_sim.physics.world import World

# In longer steps a rolling berry sinks into a pad unfelt, and the fingers run on past their stall.
STEP_S = 0.002
TICK_S = 0.02  # of an arm's controller
_IN_CONTACT_S = 0.006  # between two looks at the world, while the fingers are still
_TIMEOUT_S = 0.1
_IDLE_S = 3.0  # nobody has asked for this long, so all is at rest


class Mechanism:
    """Owns a gripper's motor and sensors, and steps their world. `tick` moves everything else."""

    def __init__(
        self,
        profile: GripperProfile,
        drawn: Mapping[str, float],
        rng: random.Random,
        step_s: float,
        tick: Callable[[], None],
    ) -> None:
        self.profile = profile
        self.drawn = drawn
        self.motor = Motor(profile, drawn, random.Random(rng.random()))
        self.world: World | None = None
        self._fingertips = Fingertips(drawn, random.Random(rng.random()))
        self._step_s = step_s
        self._tick = tick
        self._steps = 0
        self._owed_s = 0.0

    @property
    def time_s(self) -> float:
        return self._steps * self._step_s

    def fingertips_n(self) -> tuple[tuple[float, ...], ...]:
        """As the gripper's sensors give them."""
        return self._fingertips.read(self.time_s) if self.profile.has_force_sensor else ()

    def advance(self, seconds: float) -> None:
        self._owed_s += seconds
        world = self.world
        motor = self.motor
        tick_steps = round(TICK_S / self._step_s)
        while (due := int(self._owed_s / self._step_s + 1e-6)) > 0:
            into_tick = self._steps % tick_steps
            if not into_tick:
                self._tick()
            count = min(due, tick_steps - into_tick)
            if world and motor.moving and not motor.opening:
                count = 1
            elif world and world.in_contact:
                count = min(count, int(_IN_CONTACT_S / self._step_s))
            duration_s = count * self._step_s
            motor.advance(duration_s, world.squeeze_n if world else 0.0)
            if world:
                world.step(count, motor.gap_mm)
            self._steps += count
            self._owed_s -= duration_s
            self._fingertips.feel(self.time_s, duration_s, world.fingertips_n if world else [0.0] * 6)


class Driver:
    """Brings the mechanism up to the clock's time whenever any thread uses it."""

    def __init__(self, mechanism: Mechanism, clock: Callable[[], float]) -> None:
        self.profile = mechanism.profile
        self.mechanism = mechanism
        self.motor = mechanism.motor
        self.lock = threading.RLock()
        self._clock = clock
        self._noise = random.Random(mechanism.drawn["round_trip_s"])
        self._time_s: float | None = None

    def catch_up(self) -> None:
        with self.lock:
            now_s = self._clock()
            if self._time_s is not None:
                self.mechanism.advance(min(now_s - self._time_s, _IDLE_S))
            self._time_s = now_s

    async def read(self) -> Reading:
        if self._noise.random() < self.mechanism.drawn["lost_reads"]:
            await asyncio.sleep(_TIMEOUT_S)
            raise GripperError("the simulated gripper did not answer")
        await self._cross_bus()
        motor = self.motor
        with self.lock:
            state = motor.reported_mm, self.mechanism.fingertips_n(), motor.busy, motor.stalled
        await self._cross_bus()
        return Reading(self._clock(), *state)

    async def move(self, move: Move) -> None:
        await self._cross_bus()
        with self.lock:
            self._command(move)
        await self._cross_bus()

    async def halt(self) -> None:
        await self._cross_bus()
        with self.lock:
            self.motor.halt()

    def close(self) -> None:
        pass

    def _command(self, move: Move) -> None:
        self.motor.command(move)

    async def _cross_bus(self) -> None:
        await asyncio.sleep(self.mechanism.drawn["round_trip_s"] / 2 * self._noise.uniform(0.8, 1.2))
        self.catch_up()
