"""Answers commands for one robot."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

import grpc

from softgrip.grippers import Gripper, GripperError
from softgrip.outcomes import Refusal, state_name
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.guard import Guard
from softgrip_gateway.hold import Hold
from softgrip_gateway.journal import Journal

log = logging.getLogger(__name__)

MAX_SPOOLED = 10_000  # about 2,500 picks

# Told of each change in a pick. The simulator's arm listens here.
Observer = Callable[[pb.GripOrder, pb.PickState.ValueType], None]


class Gateway:
    def __init__(
        self,
        robot_id: str,
        gripper: Gripper,
        journal: Journal,
        *,
        ceiling_n: float,
        relaxation: grpc.aio.Channel | None = None,
        observer: Observer | None = None,
    ) -> None:
        self.robot_id, self.journal = robot_id, journal
        self.news = asyncio.Event()  # set when the journal's spool changes
        self._gripper, self._relaxation, self._observer = gripper, relaxation, observer
        self._clock = asyncio.get_running_loop().time
        self._started_s = self._clock()
        epoch, stopped, stop_id = journal.latch()
        self._guard = Guard(gripper.profile, ceiling_n, epoch + 1, stopped, stop_id)
        self._save_latch()
        self._holds: asyncio.Queue[Hold] = asyncio.Queue()
        self._hold: Hold | None = None
        self._last_release = pb.Command()
        if entry := journal.active():
            self._begin(entry.command).resume(entry.result, entry.zero_n)

    async def run(self) -> None:
        """Run each pick's hold loop in turn. Cancelling leaves the fingers where they are."""
        while True:
            await (await self._holds.get()).run(self._relaxation)

    async def handle(self, command: pb.Command, *, local: bool = False) -> pb.Reply:
        """Each command is judged before the first await, so in order; none waits for another."""
        guard, now_s = self._guard, self._now_s()
        match action := command.WhichOneof("action"):
            case "status":
                return self._reply()
            case "stop":
                return await self._stop()
            case "reset_stop_id":
                refusal = guard.reset(command.reset_stop_id)
                self._save_latch()
            case "release":
                return await self._release(command, local)
            case "grip" if not local and 0 < len(command.pick_id) <= 64:
                return await self._grip(command)
            case "stored" if not local:
                self.journal.forget_events(command.stored.events)
                self.news.set()
                refusal = None
            case "acquire_s" if not local:
                refusal = guard.acquire(command.acquire_s, now_s)
                self._save_latch()
            case "renew" | "surrender" if not local:
                refusal = guard.renew(command.stamp, now_s, surrender=action == "surrender")
            case _:
                refusal = Refusal(why.REASON_MALFORMED, "the action is missing or not allowed here")
        return self._reply(refusal)

    def status(self) -> pb.GatewayStatus:
        guard, hold, now_s = self._guard, self._hold, self._now_s()
        alarm = hold.alarm if hold else ""
        if hold and not alarm and now_s >= guard.lease_expires_s:
            alarm = "holding a fruit, with no word from the robot's program"
        return pb.GatewayStatus(
            time_s=now_s,
            epoch=guard.epoch,
            lease_expires_s=guard.lease_expires_s,
            stopped=guard.stopped,
            stop_id=guard.stop_id,
            active_pick_id=hold.command.pick_id if hold else "",
            alarm=alarm,
            gripper=guard.profile,
            ceiling_n=guard.ceiling_n,
            spooled=self.journal.spooled(),
        )

    async def _grip(self, command: pb.Command) -> pb.Reply:
        if (seen := self.journal.find(command.pick_id)) and seen.first_reply:
            return seen.first_reply
        refusal = None
        if not seen and not self._holding(command.pick_id):
            if self.journal.spooled() >= MAX_SPOOLED:  # the one refusal that is not spooled itself
                full = Refusal(why.REASON_SPOOL_FULL, "the database has not taken this robot's events")
                return self._reply(full, full.result())
            refusal = self._guard.admit(command.stamp, self._now_s())
            refusal = refusal or self._guard.check_order(command.grip)
            if not refusal and self._hold:
                refusal = Refusal(why.REASON_BUSY, f"release {self._hold.command.pick_id} first")
            if refusal:
                self._record(command, refusal.result(), None, active=False)
            else:
                if self._observer:
                    self._observer(command.grip, pb.PICK_STATE_GRIPPING)
                # The first move only makes room, so it need not wait for the disk. A crash before
                # the pick is written there voids the lease, and with it any repeat of this command.
                await self._begin(command).tick()
        reply = self._reply(refusal, await self._settled(command.pick_id))
        self.journal.save_first_reply(command.pick_id, reply)
        return reply

    async def _release(self, command: pb.Command, local: bool) -> pb.Reply:
        if local and not self._hold:
            return self._reply()
        pick_id = self._hold.command.pick_id if local and self._hold else command.pick_id
        hold, last = self._holding(pick_id), self._last_release
        if not hold and not self.journal.find(pick_id):
            return self._reply(Refusal(why.REASON_UNKNOWN_PICK, "that pick was never gripped"))
        if local or (last.pick_id, last.stamp) != (pick_id, command.stamp):
            if not local and (refusal := self._guard.admit(command.stamp, self._now_s(), opening=True)):
                return self._reply(refusal)
            self._last_release = command
            if hold and (refusal := await hold.release()):
                return self._reply(refusal, hold.result)
        result = await self._settled(pick_id)
        if hold and not hold.controller.opened:
            return self._reply(Refusal(why.REASON_GRIPPER_FAULT, hold.alarm), result)
        return self._reply(None, result)

    async def _stop(self) -> pb.Reply:
        self._guard.stop()
        refusal = None
        try:
            if not self._hold or self._hold.freeze():
                await self._gripper.halt()
        except GripperError as error:
            refusal = Refusal(why.REASON_GRIPPER_FAULT, f"latched, but could not halt: {error}")
        self._save_latch()
        return self._reply(refusal)

    def _begin(self, command: pb.Command) -> Hold:
        self._hold = Hold(command, self._gripper, self._guard, self._report)
        self._holds.put_nowait(self._hold)
        return self._hold

    def _holding(self, pick_id: str) -> Hold | None:
        return self._hold if self._hold and self._hold.command.pick_id == pick_id else None

    async def _settled(self, pick_id: str) -> pb.PickResult:
        if hold := self._holding(pick_id):
            await hold.settled()
            return hold.controller.result
        entry = self.journal.find(pick_id)
        assert entry is not None
        return entry.result

    def _report(self) -> None:
        assert self._hold is not None
        command, controller = self._hold.command, self._hold.controller
        self._record(command, controller.result, controller.checkpoint(), active=not controller.opened)
        if self._observer and controller.result.state != pb.PICK_STATE_GRIPPING:
            self._observer(command.grip, controller.result.state)
        if controller.opened:
            self._hold = None

    def _record(self, command: pb.Command, result: pb.PickResult, zero_n: Any, *, active: bool) -> None:
        log.info("pick %s: %s %s", command.pick_id, state_name(result.state), result.detail)
        event = pb.Event(robot_id=self.robot_id, pick_id=command.pick_id, result=result, kind=_kind(result))
        self.journal.save(command, event, zero_n, active=active)
        self.news.set()

    def _reply(self, refusal: Refusal | None = None, result: pb.PickResult | None = None) -> pb.Reply:
        reply = pb.Reply(status=self.status(), result=result)
        if refusal:
            reply.refusal, reply.detail = refusal
        return reply

    def _save_latch(self) -> None:
        self.journal.save_latch(self._guard.epoch, self._guard.stopped, self._guard.stop_id)

    def _now_s(self) -> float:
        return self._clock() - self._started_s


def _kind(result: pb.PickResult) -> pb.EventKind.ValueType:
    if result.state == pb.PICK_STATE_GRIPPING:
        return pb.EVENT_KIND_APPLIED if result.HasField("applied_s") else pb.EVENT_KIND_ACCEPTED
    return pb.EVENT_KIND_HOLDING if result.state == pb.PICK_STATE_HOLDING else pb.EVENT_KIND_ENDED
