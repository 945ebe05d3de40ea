"""The hold loop: read the gripper, ask the controller, let the guard veto, move."""

import asyncio
import logging
from collections.abc import Callable

import grpc

from softgrip.grippers import Gripper, GripperError
from softgrip.loops import cancel_until_done
from softgrip.outcomes import Refusal
from softgrip.v1.command_pb2 import PICK_STATE_GRIPPING, Command
from softgrip.v1.common_pb2 import REASON_GRIPPER_FAULT
from softgrip_gateway.control.controller import Controller
from softgrip_gateway.forecasts import Forecasts
from softgrip_gateway.guard import Guard

log = logging.getLogger(__name__)

TICK_S = 0.02


class Hold:
    """One pick, from its Grip command until the fingers are clear again."""

    def __init__(self, command: Command, gripper: Gripper, guard: Guard, changed: Callable[[], None]) -> None:
        """`changed` is called whenever the pick has come a step further."""
        self.command, self._gripper, self._guard, self._changed = command, gripper, guard, changed
        self.controller = Controller(command.grip, gripper.profile)
        self._ticking, self._ticked = asyncio.Lock(), asyncio.Event()
        self._reported: object = None
        # A plan may allow more than this robot does.
        window = self.controller.grasp.order.window
        window.limit_n = min(window.limit_n, guard.ceiling_n)

    async def run(self, relaxation: grpc.aio.Channel | None) -> None:
        controller, clock = self.controller, asyncio.get_running_loop().time
        sensed = self._gripper.profile.has_force_sensor
        forecasts = Forecasts(relaxation, controller, self.command.pick_id) if relaxation and sensed else None
        streaming = asyncio.create_task(forecasts.run()) if forecasts else None
        try:
            while not controller.opened:
                tick_ends_s = clock() + TICK_S
                await self.tick()
                if forecasts and controller.sample:
                    forecasts.add(*controller.sample)
                await asyncio.sleep(tick_ends_s - clock())
        finally:
            if streaming:
                cancel_until_done(streaming)

    async def tick(self) -> None:
        """A command calls this too, so that it does not wait for the loop to come round."""
        controller = self.controller
        async with self._ticking:
            if controller.opened:
                return
            try:
                await self._step()
            except GripperError as error:
                controller.interrupt(Refusal(REASON_GRIPPER_FAULT, str(error)))
            progress = controller.result.state, controller.result.HasField("applied_s"), controller.opened
            if progress != self._reported:
                self._reported = progress
                self._changed()
            self._ticked.set()
            self._ticked.clear()

    async def settled(self) -> None:
        """Wait until the fingers are neither closing on the fruit nor letting go of it."""
        while self.controller.result.state == PICK_STATE_GRIPPING or self.controller.releasing:
            await self._ticked.wait()

    async def _step(self) -> None:
        reading = await self._gripper.read()
        if (move := self.controller.step(reading)) is None:
            return
        if veto := self._guard.check_move(self.command.grip, move, reading):
            log.error("pick %s: the guard vetoed %s: %s", self.command.pick_id, move, veto.detail)
            self.controller.abandon(veto)
        else:
            await self._gripper.move(move)
