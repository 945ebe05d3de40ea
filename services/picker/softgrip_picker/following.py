"""Serves one camera's stream: each frame through vision and the planner, and always the newest."""

import asyncio
import contextlib
import functools
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable

from softgrip.auth.access import require_own
from softgrip.errors import InputError, RefusedError, UnavailableError
from softgrip.names import require_name
from softgrip.v1.command_pb2 import Command, Signal
from softgrip.v1.picker_pb2 import FollowRequest, FollowResponse
from softgrip.v1.vision_pb2 import TrackRequest
from softgrip_picker.cases import Cases
from softgrip_picker.commands import Commands
from softgrip_picker.live_plans import LivePlans
from softgrip_picker.placement import Plans
from softgrip_picker.planner import Planner, check_request, settle_hand
from softgrip_picker.vision_stream import VisionStream

IDLE_S = 3600.0


class Following:
    """Owns nothing between streams. A stream's tracks and live plans end with it."""

    def __init__(self, planner: Planner, commands: Commands, plans: Plans, cases: Cases) -> None:
        self._planner = planner
        self._commands = commands
        self._plans = plans
        self._cases = cases

    async def serve(
        self, requests: AsyncIterator[FollowRequest], write: Callable[[FollowResponse], Awaitable[None]]
    ) -> None:
        robot_id = ""
        live = None
        track = self._planner.open_tracking()
        async with contextlib.aclosing(track), contextlib.aclosing(newest(requests)) as frames:
            async for request, skipped in frames:
                if live is None:
                    robot_id = require_own(require_name("robot_id", request.plan.robot_id))
                    live = LivePlans(self._plans, functools.partial(self._commands.find, robot_id))
                request.plan.robot_id = robot_id
                # One bad frame, or a gateway that is away for a moment, must not cost the tracks.
                try:
                    response = await self._look(request, track, live)
                except InputError as error:
                    response = FollowResponse(bad_input=str(error))
                except (UnavailableError, RefusedError) as error:
                    if track.broken:
                        raise
                    response = FollowResponse(unavailable=str(error))
                response.number = request.number
                response.skipped = skipped
                response.capture.CopyFrom(request.capture)
                await write(response)

    async def _look(self, request: FollowRequest, track: VisionStream, live: LivePlans) -> FollowResponse:
        plan = request.plan
        plan.capture.CopyFrom(request.capture)
        check_request(plan)
        await self._planner.settle_crop(plan)
        robot = await self._commands.ask(plan.robot_id, Command(status=Signal()))
        settle_hand(plan, robot)
        await live.note_attempts(robot)
        await live.note_skips(request.skips, plan.grasping.reach)
        seen = await track.send(
            TrackRequest(
                frame=plan.frame,
                capture=request.capture,
                grasp_unripe=plan.HasField("maturity_range"),
                grasping=plan.grasping,
                passed_over=live.passed_over(),
                tough=live.tough(),
                gone=live.gone(),
                offered=live.offered,
                holding=bool(robot.active_pick_id),
                questions=request.questions,
            )
        )
        fresh = await self._planner.judge.picks_for(plan, robot, seen.fruits, seen.model)
        response, recorded = await live.update(fresh)
        response.findings.CopyFrom(seen.findings)
        self._cases.planned(plan, robot, recorded, seen.tracked)
        return response


async def newest(requests: AsyncIterator[FollowRequest]) -> AsyncGenerator[tuple[FollowRequest, int], None]:
    """Each time the latest to have arrived, with how many were passed over for it."""
    waiting: deque[FollowRequest] = deque(maxlen=1)
    news = asyncio.Event()
    arrived = 0

    async def read() -> None:
        nonlocal arrived
        async for request in requests:
            waiting.append(request)
            arrived += 1
            news.set()

    reader = asyncio.create_task(read())
    reader.add_done_callback(lambda _: news.set())
    try:
        while waiting or not reader.done():
            if waiting:
                skipped = arrived - 1
                arrived = 0
                yield waiting.pop(), skipped
                continue
            news.clear()
            async with asyncio.timeout(IDLE_S):
                await news.wait()
        reader.result()
    finally:
        reader.cancel()
