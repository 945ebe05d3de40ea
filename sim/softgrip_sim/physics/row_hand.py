"""The MuJoCo rig as the hand that goes into a row: it grips whatever is really between its fingers."""

import asyncio
import random
from collections.abc import Callable

import numpy as np

from softgrip.v1 import command_pb2 as pb
from softgrip_sim.fruit import grow
from softgrip_sim.physics.conditions import MODERATE
from softgrip_sim.physics.rig import PhysicsRig
from softgrip_sim.row import Hand, Row, width_along

_CONDITIONS = MODERATE.but(finger_offset_mm=(0, 0), pull_mm_s=(25, 35))  # a commissioned gripper
_SHOVE_MM = 2.0  # by which a finger that meets a neighbour moves the whole cluster


class RowHand(PhysicsRig):
    """Owns the berry of the present attempt, and the fate of each earlier one."""

    def __init__(self, profile: pb.GripperProfile, row: Row, seed: int) -> None:
        super().__init__(profile, _CONDITIONS, seed)
        self.profile.pads_mm_n = 2 / self.drawn["pad_n_mm"]
        self._row, self._seed = row, seed
        self._loop: asyncio.AbstractEventLoop | None = None
        self._meet: Callable[[], None] | None = None
        self._number: int | None = None
        self._carried = False
        self.fates: list[tuple[int | None, str]] = []  # for each attempt, the berry's number in the row

    def enter(self, hand: Hand) -> bool:
        """Says whether the fingers touched a neighbour or a leaf."""
        self._number = number = self._row.between(hand)
        neighbours, leaf = self._row.touched(hand, number)
        self._meet, self._carried = self.leave, False
        if number is not None:
            berry, own = self._row.now()[number], random.Random(f"{self._seed} {number}")
            # A berry's flesh, stem and skin are the same at every attempt.
            fruit, drawn = grow("blueberry", berry.diameter_mm, own), _CONDITIONS.draw(own)
            fruit.diameter_mm = width_along(berry, hand.closing)
            miss_mm = float(np.linalg.norm(berry.centre_mm - hand.centre_mm)) + _SHOVE_MM * bool(neighbours)
            exactly = {name: drawn[name] for name in ("stem", "friction", "branch_n_mm")}
            exactly |= {"miss_mm": miss_mm, "neighbours": min(2, neighbours), "leaf": leaf}
            self._meet = lambda: self.present(fruit, **exactly)
        return bool(neighbours or leaf)

    def observe(self, order: pb.GripOrder, state: pb.PickState.ValueType) -> None:
        if state == pb.PICK_STATE_GRIPPING and self._meet:
            self._loop = asyncio.get_running_loop()
            self._meet()

    def from_thread(self, act: Callable[[], object]) -> None:
        """The rig belongs to the gateway's event loop."""

        async def run() -> None:
            act()

        assert self._loop is not None
        asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    def carry(self) -> None:
        self._carried = True
        self.arm.carry()

    def settle(self) -> None:
        """After the release: a berry that came off leaves the row, and the hand leaves the plant."""
        attempted, world, self._meet = self._meet, self.world, None
        if not attempted:
            return
        self.leave()
        fate = self.truth.fate if world else "nothing"
        self.fates.append((self._number, "dropped" if fate == "picked" and not self._carried else fate))
        if world and self._number is not None and not world.truth.attached:
            del self._row.berries[self._number]
