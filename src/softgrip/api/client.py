"""What a robot's own program uses."""

import contextlib
import functools
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Self, Unpack

import grpc

from softgrip.api.follower import Follower
from softgrip.api.frame import Frame, messages_of
from softgrip.api.from_wire import from_wire
from softgrip.api.harvesting.arm import Arm
from softgrip.api.harvesting.row import Row
from softgrip.api.harvesting.station import Station
from softgrip.api.lease import Lease
from softgrip.api.local_gateway import override
from softgrip.api.options import PlanOptions, plan_request
from softgrip.api.results import FleetStop, GatewayStatus, Pick, Record, View, require_pick
from softgrip.errors import InputError, NotFoundError, RefusedError, SoftgripError, UnavailableError
from softgrip.rpc.channel import calling, open_channel
from softgrip.rules.stops import RESET_CALL_S, reset_request
from softgrip.settings import Settings, load_settings
from softgrip.v1 import picker_pb2 as pb
from softgrip.v1 import vision_pb2
from softgrip.v1.command_pb2 import Command, Reply, Signal
from softgrip.v1.common_pb2 import REASON_STOPPED
from softgrip.v1.picker_pb2_grpc import PickerServiceStub

_QUICK_S = 5.0
_STOP_AT_ONCE_S = 0.2
_READ_S = 15.0
_PLAN_S = 15.0
_PLAN_BYTES_S = 1e6
_POSITION_SD_MM = 2.0  # once the camera has been checked against the fingers, and with some wind


class Client:
    """One robot, through a picker. A refused fruit is a result; failures are `softgrip.errors`.

    >>> with Client() as robot:
    ...     for pick in robot.harvest(arm, crop="strawberry"):
    ...         print(pick.outcome, pick.detail)
    """

    def __init__(
        self, robot_id: str | None = None, address: str | None = None, settings: Settings | None = None
    ) -> None:
        """What is not given comes from the environment, and so from a bundle."""
        settings = settings or load_settings()
        self.robot_id = robot_id or settings.robot
        address = address or settings.picker_address
        self._peer = f"the picker at {address}"
        self._connect = functools.partial(
            open_channel, address, settings.on_loopback() if settings.fleet_address else settings
        )
        self._channel = self._connect()
        self._stub = PickerServiceStub(self._channel)
        # With credentials, only the robot that they name is on this machine; an operator's is not.
        own = not settings.token or ("robot" in settings.model_fields_set and settings.robot == self.robot_id)
        self._gateway_address = settings.gateway_address if own else None
        self._at_robot = own  # otherwise it acts as an operator
        self._fleet_stop_id: int | None = None  # its robot's, from this client's own `stop_fleet`
        self.open_lease: Lease | None = None  # during `lease` or `harvest`, for other threads

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def harvest(
        self,
        arm: Arm,
        *,
        crop: str = "",
        on_view: Callable[[View], None] = lambda view: None,
        reject: Callable[[Pick], bool] | None = None,
        **options: Unpack[PlanOptions],
    ) -> Iterator[Pick]:
        """Pick along the row until the arm says that it has ended. Yields each attempt as it ends.

        The crop is by default the robot's own. Fruit for which `reject` is true goes to the arm's reject bin.
        """
        if reject and arm.reject_pose_m is None:
            raise InputError("to reject fruit, the arm needs a reject_pose_m")
        self.status().require_released()
        ways = ["pull", "twist", "bend", *(["cut"] if arm.hand.cutter else [])]
        usual: PlanOptions = {"policy": "quick", "position_sd_mm": _POSITION_SD_MM, "detach": ways}
        with self.follow(**(usual | options)) as camera, self.lease() as lease:
            station = Station(
                arm,
                camera,
                crop,
                on_view=on_view,
                before_moving=self._require_running,
                raise_alarm=lease.raise_alarm,
            )
            yield from Row(station, lease, reject or (lambda pick: False)).harvest()

    def plan(
        self,
        frame: Frame | vision_pb2.Frame,
        *,
        timeout_s: float | None = None,
        **options: Unpack[PlanOptions],
    ) -> list[Pick]:
        """A pick for each fruit in `frame`, planned or refused. Nothing moves.

        By default it waits 15 s, and one more for each megabyte of the frame.
        """
        request = plan_request(self.robot_id, options)
        message, capture = messages_of(frame)
        request.frame.CopyFrom(message)
        request.capture.CopyFrom(capture)
        timeout_s = timeout_s or _PLAN_S + message.ByteSize() / _PLAN_BYTES_S
        with calling(self._peer):
            return [Pick.of(pick) for pick in self._stub.Plan(request, timeout=timeout_s).picks]

    def follow(self, **options: Unpack[PlanOptions]) -> contextlib.AbstractContextManager[Follower]:
        """`plan` for a moving camera: each fruit keeps one identity, and is offered until it is picked."""
        request = plan_request(self.robot_id, options)
        follower = Follower(self._connect, self._peer, request, self.skip)
        follower.reach = options.get("reach")
        return contextlib.closing(follower)

    def skip(self, pick: Pick, why: str = "") -> Pick:
        """Decline a planned fruit. Its record then says `skipped`, and why."""
        request = pb.SkipRequest(pick_id=require_pick(pick).pick_id, detail=str(why))
        with calling(self._peer):
            return Pick.of(self._stub.Skip(request, timeout=_QUICK_S).pick)

    @contextlib.contextmanager
    def lease(self, duration_s: float = 5.0) -> Iterator[Lease]:
        """Hold the right to grip, renewing it in the background. Leaving never opens the fingers.

        While this client's lease is still open after an outage, asking again gives that one back.
        """
        if self.open_lease and self.open_lease.interrupted:
            self.open_lease.restore()
            yield self.open_lease
            return
        request = pb.AcquireLeaseRequest(robot_id=self.robot_id, duration_s=duration_s)
        lease = Lease(self._stub, self._peer, request, self._at_the_robot)
        done = threading.Event()
        keeper = threading.Thread(target=lease.keep_renewed, args=[done], name="softgrip-lease", daemon=True)
        keeper.start()
        self.open_lease = lease
        try:
            yield lease
        finally:
            self.open_lease = None
            done.set()
            keeper.join()
            with contextlib.suppress(SoftgripError):  # it runs out by itself
                lease.renew(surrender=True)

    def stop(self) -> GatewayStatus:
        """Halt the fingers and refuse grips until `reset`. Safe to call from any thread.

        Unless the picker confirms at once, the stop also goes to this robot's gateway on this machine.
        """
        request = pb.StopRequest(robot_id=self.robot_id, stop_key=uuid.uuid4().hex)
        request.at_robot = self._at_robot
        call = self._stub.Stop.future(request, timeout=_QUICK_S)
        with contextlib.suppress(grpc.RpcError, grpc.FutureTimeoutError):
            return GatewayStatus.of(call.result(_STOP_AT_ONCE_S).status)
        if reply := self._at_the_robot(Command(stop=Signal(), stop_key=request.stop_key)):
            return GatewayStatus.of(reply.status)
        with calling(self._peer):
            return GatewayStatus.of(call.result().status)

    def stop_fleet(self, wait_s: float = 5.0) -> FleetStop:
        """Stop every robot, not only this one. Pickers keep trying those that do not confirm."""
        with calling(self._peer):
            answer = self._stub.StopFleet(pb.StopFleetRequest(wait_s=wait_s), timeout=wait_s + _READ_S)
        if self._at_robot and self.robot_id in answer.stopped:
            with contextlib.suppress(SoftgripError):
                self._fleet_stop_id = self.status().stop_id
        return from_wire(FleetStop, answer)

    def reset(self, stop_id: int | None = None) -> GatewayStatus:
        """Clear the stop with this number, or else the latest. A robot's program cannot clear its fleet's.

        It takes effect within 3 s of this call, or never.
        """
        request = reset_request(lambda: self.status().message, self.robot_id)
        if stop_id is not None:
            request.stop_id = stop_id
        request.at_robot = self._at_robot and request.stop_id != self._fleet_stop_id
        with calling(self._peer):
            return GatewayStatus.of(self._stub.Reset(request, timeout=RESET_CALL_S).status)

    def status(self) -> GatewayStatus:
        request = pb.GetStatusRequest(robot_id=self.robot_id)
        with calling(self._peer):
            return GatewayStatus.of(self._stub.GetStatus(request, timeout=_QUICK_S).status)

    def get_pick(self, pick_id: str) -> Pick:
        return self.get_record(pick_id, with_image=False).pick

    def get_record(self, pick_id: str, *, with_image: bool = True) -> Record:
        request = pb.GetPickRequest(pick_id=pick_id, with_image=with_image)
        with calling(self._peer):
            return Record.of(self._stub.GetPick(request, timeout=_READ_S))

    def _require_running(self) -> None:
        if self.status().stopped:
            raise RefusedError("stopped: the robot is stopped; reset it first", REASON_STOPPED)

    def _at_the_robot(self, command: Command) -> Reply | None:
        """None if this robot's gateway is not on this machine."""
        if not self._gateway_address:
            return None
        with contextlib.suppress(UnavailableError, NotFoundError):
            return override(self._gateway_address, command, self.robot_id)
        return None
