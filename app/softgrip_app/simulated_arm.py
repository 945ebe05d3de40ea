"""An arm with a wrist camera and a MuJoCo hand, before the simulator's row."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator

import numpy as np

from softgrip.grippers import load_profile
from softgrip.v1.vision_pb2 import Capture, Frame, Grasp
from softgrip_app.wrist_camera import Look, look_at
from softgrip_sim.physics.row_hand import RowHand
from softgrip_sim.row import Hand, Row

_STEP_MM, _MARGIN_MM = 22.0, 25.0
_ARM_SD_MM = 0.5  # by which it misses where it is sent
_CARRY_S = 0.3


class SimulatedArm:
    """Owns the camera's place along the row, and the true fate of each berry."""

    def __init__(self, row: Row, seed: int) -> None:
        self.row, self._rng = row, np.random.default_rng(seed)
        self.gripper = RowHand(load_profile("rg2-ft"), row, seed)
        self._x_mm, self._stations = -_MARGIN_MM, 0
        self._ripe = {n for n, berry in row.berries.items() if berry.maturity == 2}
        self.last_look: Look | None = None
        self.hands: list[Hand] = []  # one for each grip
        self._touches = 0

    @property
    def in_row(self) -> bool:
        return self._x_mm <= self.row.length_mm + _MARGIN_MM

    def move_along(self) -> None:
        self._x_mm, self._stations = self._x_mm + _STEP_MM, self._stations + 1

    def look(self) -> tuple[Frame, Capture]:
        """It weaves up and down as it goes, which shows each cluster from more sides."""
        self.gripper.settle()
        place_mm = np.array([self._x_mm, 20.0 * (self._stations % 3 - 1), 0])
        self.last_look = look = look_at(self.row, place_mm, self._rng)
        return look.frame, look.capture

    def approach(self, grasp: Grasp) -> None:
        assert self.last_look is not None
        hand = self.last_look.hand_at(grasp)
        self.hands.append(hand._replace(centre_mm=hand.centre_mm + self._rng.normal(0, _ARM_SD_MM, 3)))
        self.row.time_s += 1  # the wind does not wait

    def enter(self) -> None:
        self._touches += self.gripper.enter(self.hands[-1])

    @contextlib.contextmanager
    def pulling(self, grasp: Grasp) -> Iterator[None]:
        """The rig pulls straight back, which is what a blueberry's grasp asks for."""
        self.gripper.from_thread(self.gripper.pull)
        yield
        self.gripper.from_thread(self.gripper.arm.give_up)

    def carry_to_punnet(self) -> None:
        self.gripper.from_thread(self.gripper.carry)
        time.sleep(_CARRY_S)

    def tally(self) -> dict[str, int]:
        self.gripper.settle()
        fates = Counter(fate for n, fate in self.gripper.fates if n in self._ripe)
        return {
            "ripe": len(self._ripe),
            "grips": len(self.hands),
            "in_punnet": fates["picked"],
            "dropped": fates["dropped"],
            "ruptured": fates["ruptured"],
            "unripe_gripped": sum(n is not None and n not in self._ripe for n, _ in self.gripper.fates),
            "touches": self._touches,
        }
