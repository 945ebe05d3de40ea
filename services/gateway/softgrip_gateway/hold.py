"""The hold loop: read the gripper, ask the controller, let the guard veto, move."""

import asyncio
import logging
from collections.abc import Callable

import grpc

from softgrip.grippers import Gripper, GripperError
from softgrip.outcomes import Refusal
from softgrip.v1.command_pb2 import PICK_STATE_GRIPPING, Command
from softgrip.v1.common_pb2 import REASON_GRIPPER_FAULT
from softgrip_gateway.controller import Controller
from softgrip_gateway.forecasts import Forecasts
from softgrip_gateway.guard import Guard

log = logging.getLogger(__name__)

TICK_S = 0.02


class Hold:
    """One pick, from its Grip command until the fingers are clear again."""

    def __init__(self, command: Command, gripper: Gripper, guard: Guard) -> None:
        self.command, self._gripper, self._guard = command, gripper, guard
        self.controller = Controller(command.grip, gripper.profile)
        self._ticked = asyncio.Event()

    async def run(self, relaxation: grpc.aio.Channel | None, changed: Callable[[], None]) -> None:
        """Calls `changed` whenever the pick's state has."""
        controller = self.controller
        sensed = self._gripper.profile.has_force_sensor
        forecasts = Forecasts(relaxation, controller) if relaxation and sensed else None
        streaming = asyncio.create_task(forecasts.run()) if forecasts else None
        reported = PICK_STATE_GRIPPING, False
        try:
            while not controller.opened:
                tick_ends = asyncio.get_running_loop().time() + TICK_S
                await self._tick()
                if forecasts and controller.sample:
                    forecasts.add(controller.sample)
                if reported != (now := (controller.result.state, controller.opened)):
                    reported = now
                    changed()
                self._ticked.set()
                self._ticked.clear()
                await asyncio.sleep(tick_ends - asyncio.get_running_loop().time())
        finally:
            if streaming:
                streaming.cancel()

    async def settled(self) -> None:
        """Wait until the fingers are neither closing on the fruit nor letting go of it."""
        controller = self.controller
        while controller.result.state == PICK_STATE_GRIPPING or controller.releasing:
            await self._ticked.wait()

    async def _tick(self) -> None:
        try:
            reading = await self._gripper.read()
            if (move := self.controller.step(reading)) is None:
                return
            if veto := self._guard.check_move(self.command.grip, move, reading):
                log.error("pick %s: the guard vetoed %s: %s", self.command.pick_id, move, veto.detail)
                self.controller.abandon(veto)
            else:
                await self._gripper.move(move)
        except GripperError as error:
            self.controller.freeze(Refusal(REASON_GRIPPER_FAULT, str(error)))
