"""The picker's gRPC face. It keeps nothing between calls, so any replica serves any call."""

import asyncio
import contextlib
import logging
from datetime import UTC, datetime

import grpc

from softgrip.auth.access import caller, require_own
from softgrip.errors import InputError, RefusedError, UnavailableError, require_between
from softgrip.link import Link, SilentError, silent_gateway
from softgrip.names import require_name
from softgrip.outcomes import Refusal, reason_name, state_name
from softgrip.v1 import picker_pb2 as pb
from softgrip.v1 import picker_pb2_grpc
from softgrip.v1.command_pb2 import (
    PICK_STATE_GRIPPING,
    PICK_STATE_REFUSED,
    Command,
    GatewayStatus,
    Reply,
    Signal,
)
from softgrip.v1.common_pb2 import REASON_UNKNOWN_PICK
from softgrip_picker.fleet import Fleet
from softgrip_picker.frames import Frames
from softgrip_picker.planner import Planner
from softgrip_picker.recorder import void_grip
from softgrip_picker.records import Records

log = logging.getLogger(__name__)

_QUICK_S = 2.0
_MOTION_S = 25.0  # longer than the gateway allows a grip to take
_REPEAT_S = 1.5
_DEFAULT_LEASE_S = 5.0


class PickerServicer(picker_pb2_grpc.PickerServiceServicer):
    full_name = "softgrip.v1.PickerService"

    def __init__(self, planner: Planner, link: Link, records: Records, fleet: Fleet, frames: Frames) -> None:
        self._planner, self._link, self._records = planner, link, records
        self._fleet, self._frames = fleet, frames

    def add_to(self, server: grpc.aio.Server) -> None:
        picker_pb2_grpc.add_PickerServiceServicer_to_server(self, server)

    async def Plan(self, request: pb.PlanRequest, context: object) -> pb.PlanResponse:
        robot = await self._ask(request.robot_id, Command(status=Signal()))
        picks = await self._planner.plan(request, robot)
        await self._fleet.enrol(request.robot_id)
        await asyncio.to_thread(self._records.add, picks)
        for pick in picks:
            _log(pick)
        if picks:
            self._frames.keep(picks[0].frame_id, request.frame.image)
        return pb.PlanResponse(picks=picks)

    async def Grip(self, request: pb.GripRequest, context: object) -> pb.GripResponse:
        if not (request.stamp.epoch and request.stamp.sequence):
            raise InputError("a Grip needs a stamp: the lease's epoch, a sequence and a deadline")
        pick, refusal = await asyncio.to_thread(
            self._records.claim, request.pick_id, request.stamp, datetime.now(UTC)
        )
        _raise_if(refusal)
        if pick.result.state != PICK_STATE_REFUSED:
            await self._fleet.settle(pick.robot_id)
            command = Command(pick_id=pick.pick_id, stamp=request.stamp, grip=pick.order)
            await self._move(pick, command)  # a refused grip is a result
        return pb.GripResponse(pick=pick)

    async def Release(self, request: pb.ReleaseRequest, context: object) -> pb.ReleaseResponse:
        try:
            pick = await asyncio.to_thread(self._records.get, request.pick_id)
        except UnavailableError:
            if not request.robot_id:
                raise
            pick = pb.Pick(
                pick_id=request.pick_id, robot_id=require_own(require_name("robot_id", request.robot_id))
            )
        if pick.result.state != PICK_STATE_REFUSED:
            refusal = await self._move(
                pick, Command(pick_id=pick.pick_id, stamp=request.stamp, release=Signal())
            )
            if refusal.reason == REASON_UNKNOWN_PICK and pick.result.state == PICK_STATE_GRIPPING:
                await self._move(pick, void_grip(pick.pick_id))  # its Grip was lost on the way
            else:
                _raise_if(refusal)
        return pb.ReleaseResponse(pick=pick)

    async def Stop(self, request: pb.StopRequest, context: object) -> pb.StopResponse:
        return pb.StopResponse(status=await self._ask(request.robot_id, Command(stop=Signal())))

    async def StopFleet(self, request: pb.StopFleetRequest, context: object) -> pb.StopFleetResponse:
        wait_s = require_between("wait_s", request.wait_s, 0, 30) if request.HasField("wait_s") else 5.0
        stopped, unconfirmed = await self._fleet.stop_all(wait_s)
        return pb.StopFleetResponse(stopped=stopped, unconfirmed=unconfirmed)

    async def Reset(self, request: pb.ResetRequest, context: object) -> pb.ResetResponse:
        command = Command(reset_stop_id=request.stop_id)
        return pb.ResetResponse(status=await self._ask(request.robot_id, command))

    async def AcquireLease(self, request: pb.AcquireLeaseRequest, context: object) -> pb.AcquireLeaseResponse:
        duration_s = request.duration_s if request.HasField("duration_s") else _DEFAULT_LEASE_S
        command = Command(acquire_s=require_between("duration_s", duration_s, 0.5, 60))
        status = await self._ask(request.robot_id, command)
        with contextlib.suppress(UnavailableError):  # a release must not need the database
            await self._fleet.enrol(request.robot_id)
        return pb.AcquireLeaseResponse(status=status)

    async def RenewLease(self, request: pb.RenewLeaseRequest, context: object) -> pb.RenewLeaseResponse:
        command = Command(stamp=request.stamp)
        (command.surrender if request.surrender else command.renew).SetInParent()
        return pb.RenewLeaseResponse(status=await self._ask(request.robot_id, command))

    async def GetStatus(self, request: pb.GetStatusRequest, context: object) -> pb.GetStatusResponse:
        command = Command(status=Signal())
        return pb.GetStatusResponse(status=await self._ask(request.robot_id, command))

    async def GetPick(self, request: pb.GetPickRequest, context: object) -> pb.GetPickResponse:
        pick = await asyncio.to_thread(self._records.get, request.pick_id)
        image = await self._frames.find(pick.frame_id) if request.with_image else None
        return pb.GetPickResponse(pick=pick, image=image)

    async def ListRobots(self, request: pb.ListRobotsRequest, context: object) -> pb.ListRobotsResponse:
        return pb.ListRobotsResponse(robots=await self._fleet.survey())

    async def Preview(self, request: pb.PreviewRequest, context: object) -> pb.PreviewResponse:
        return pb.PreviewResponse(picks=await self._planner.preview(request.plan, request.gripper))

    async def Identify(self, request: pb.IdentifyRequest, context: object) -> pb.IdentifyResponse:
        who = caller.get()
        return pb.IdentifyResponse(name=who.name, role=who.role) if who else pb.IdentifyResponse()

    async def _ask(self, robot_id: str, command: Command) -> GatewayStatus:
        reply = await self._link.send(require_own(require_name("robot_id", robot_id)), command, _QUICK_S)
        self._fleet.contacts.note(robot_id)
        _raise_if(Refusal(reply.refusal, reply.detail))
        return reply.status

    async def _move(self, pick: pb.Pick, command: Command) -> Refusal:
        """Send a grip or a release, and note its result on `pick` and in the records."""
        reply = await self._insist(pick.robot_id, command)
        if reply.HasField("result"):
            pick.result.CopyFrom(reply.result)
            _log(pick)
            with contextlib.suppress(UnavailableError):  # the gateway keeps it until it is stored
                await asyncio.to_thread(self._records.advance, pick.robot_id, pick.pick_id, reply.result)
        return Refusal(reply.refusal, reply.detail)

    async def _insist(self, robot_id: str, command: Command) -> Reply:
        """Ask again and again: a repeat gets the first result, also from a gateway that has restarted."""
        for _ in range(round(_MOTION_S / _REPEAT_S)):
            with contextlib.suppress(SilentError):
                return await self._link.send(robot_id, command, _REPEAT_S)
        raise silent_gateway(robot_id, _MOTION_S)


def _log(pick: pb.Pick) -> None:
    log.info(
        "pick %s of %s: %s %s", pick.pick_id, pick.robot_id, state_name(pick.result.state), pick.result.detail
    )


def _raise_if(refusal: Refusal | None) -> None:
    if refusal and refusal.reason:
        raise RefusedError(f"{reason_name(refusal.reason)}: {refusal.detail}")
