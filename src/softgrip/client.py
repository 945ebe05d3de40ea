"""What a robot's own program uses."""

import contextlib
import functools
import threading
import uuid
from collections.abc import Iterator
from typing import Literal, Self

import grpc

from softgrip.errors import InputError, NotFoundError, SoftgripError, UnavailableError
from softgrip.follower import Follower
from softgrip.lease import Lease
from softgrip.local_gateway import override
from softgrip.rpc.channel import calling, open_channel
from softgrip.settings import Settings, load_settings
from softgrip.v1 import picker_pb2 as pb
from softgrip.v1.command_pb2 import Command, GatewayStatus, Reply, Signal
from softgrip.v1.picker_pb2_grpc import PickerServiceStub
from softgrip.v1.vision_pb2 import Frame

_POLICIES = {"gentle": pb.POLICY_GENTLE, "firm": pb.POLICY_FIRM}
_QUICK_S = 5.0
_STOP_AT_ONCE_S = 0.2
_READ_S, _PLAN_S, _PLAN_BYTES_S = 15.0, 15.0, 1e6


class Client:
    """One robot, through a picker. A refused fruit is a result; failures are `softgrip.errors`.

    >>> with Client() as robot, robot.lease() as lease:
    ...     for pick in robot.plan(load_frame("bush.jpg", mm_per_px=0.2)):
    ...         if pick.result.state == PICK_STATE_PLANNED:
    ...             lease.grip(pick)
    ...             lease.release(pick)
    """

    def __init__(
        self, robot_id: str | None = None, address: str | None = None, settings: Settings | None = None
    ) -> None:
        """What is not given comes from the environment, and so from a bundle."""
        settings = settings or load_settings()
        self.robot_id, address = robot_id or settings.robot, address or settings.picker_address
        self._peer = f"the picker at {address}"
        self._connect = functools.partial(
            open_channel, address, settings.on_loopback() if settings.fleet_address else settings
        )
        self._channel = self._connect()
        self._stub = PickerServiceStub(self._channel)
        # With credentials, only the robot that they name is on this machine; an operator's is not.
        own = not settings.token or ("robot" in settings.model_fields_set and settings.robot == self.robot_id)
        self._gateway_address = settings.gateway_address if own else None
        self._lease: Lease | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def plan(
        self,
        frame: Frame,
        *,
        policy: Literal["gentle", "firm"] = "gentle",
        hold_s: float | None = None,
        valid_s: float | None = None,
        hardness_model: str = "",
        maturity_range: tuple[float, float] | None = None,
        fixed_width: bool = False,
        timeout_s: float | None = None,
    ) -> list[pb.Pick]:
        """A pick for each fruit in `frame`, planned or refused. Nothing moves.

        By default it waits 15 s, and one more for each megabyte of the frame.
        """
        request = self._plan_request(policy, hold_s, valid_s, hardness_model, maturity_range, fixed_width)
        request.frame.CopyFrom(frame)
        timeout_s = timeout_s or _PLAN_S + frame.ByteSize() / _PLAN_BYTES_S
        with calling(self._peer):
            return list(self._stub.Plan(request, timeout=timeout_s).picks)

    def follow(
        self,
        *,
        policy: Literal["gentle", "firm"] = "gentle",
        hold_s: float | None = None,
        valid_s: float | None = None,
        hardness_model: str = "",
        maturity_range: tuple[float, float] | None = None,
        fixed_width: bool = False,
    ) -> contextlib.AbstractContextManager[Follower]:
        """`plan` for a moving camera: each fruit keeps one identity, and is offered until it is picked."""
        request = self._plan_request(policy, hold_s, valid_s, hardness_model, maturity_range, fixed_width)
        return contextlib.closing(Follower(self._connect, self._peer, request))

    @contextlib.contextmanager
    def lease(self, duration_s: float = 5.0) -> Iterator[Lease]:
        """Hold the right to grip, renewing it in the background. Leaving never opens the fingers.

        While this client's lease is still open after an outage, asking again gives that one back.
        """
        if self._lease and self._lease.interrupted:
            self._lease.restore()
            yield self._lease
            return
        request = pb.AcquireLeaseRequest(robot_id=self.robot_id, duration_s=duration_s)
        lease, done = Lease(self._stub, self._peer, request, self._at_the_robot), threading.Event()
        keeper = threading.Thread(target=lease.keep_renewed, args=[done], name="softgrip-lease", daemon=True)
        keeper.start()
        self._lease = lease
        try:
            yield lease
        finally:
            self._lease = None
            done.set()
            keeper.join()
            with contextlib.suppress(SoftgripError):  # it runs out by itself
                lease.renew(surrender=True)

    def stop(self) -> GatewayStatus:
        """Halt the fingers and refuse grips until `reset`. Safe to call from any thread.

        Unless the picker confirms at once, the stop also goes to this robot's gateway on this machine.
        """
        request = pb.StopRequest(robot_id=self.robot_id, stop_key=uuid.uuid4().hex)
        call = self._stub.Stop.future(request, timeout=_QUICK_S)
        with contextlib.suppress(grpc.RpcError, grpc.FutureTimeoutError):
            return call.result(_STOP_AT_ONCE_S).status
        if reply := self._at_the_robot(Command(stop=Signal(), stop_key=request.stop_key)):
            return reply.status
        with calling(self._peer):
            return call.result().status

    def stop_fleet(self, wait_s: float = 5.0) -> pb.StopFleetResponse:
        """Stop every robot, not only this one. Pickers keep trying those that do not confirm."""
        with calling(self._peer):
            return self._stub.StopFleet(pb.StopFleetRequest(wait_s=wait_s), timeout=wait_s + _READ_S)

    def reset(self, stop_id: int) -> GatewayStatus:
        request = pb.ResetRequest(robot_id=self.robot_id, stop_id=stop_id)
        with calling(self._peer):
            return self._stub.Reset(request, timeout=_QUICK_S).status

    def status(self) -> GatewayStatus:
        request = pb.GetStatusRequest(robot_id=self.robot_id)
        with calling(self._peer):
            return self._stub.GetStatus(request, timeout=_QUICK_S).status

    def get_pick(self, pick_id: str) -> pb.Pick:
        return self.get_record(pick_id, with_image=False).pick

    def get_record(self, pick_id: str, *, with_image: bool = True) -> pb.GetPickResponse:
        with calling(self._peer):
            return self._stub.GetPick(
                pb.GetPickRequest(pick_id=pick_id, with_image=with_image), timeout=_READ_S
            )

    def _plan_request(
        self,
        policy: str,
        hold_s: float | None,
        valid_s: float | None,
        hardness_model: str,
        maturity_range: tuple[float, float] | None,
        fixed_width: bool,
    ) -> pb.PlanRequest:
        if policy not in _POLICIES:
            raise InputError(f"the policy must be gentle or firm, not {policy!r}")
        request = pb.PlanRequest(
            robot_id=self.robot_id,
            policy=_POLICIES[policy],
            hold_s=hold_s,
            valid_s=valid_s,
            hardness_model=hardness_model,
            fixed_width=fixed_width,
        )
        if maturity_range:
            request.maturity_range.SetInParent()
            request.maturity_range.low, request.maturity_range.high = maturity_range
        return request

    def _at_the_robot(self, command: Command) -> Reply | None:
        """None if this robot's gateway is not on this machine."""
        if not self._gateway_address:
            return None
        with contextlib.suppress(UnavailableError, NotFoundError):
            return override(self._gateway_address, command, self.robot_id)
        return None
