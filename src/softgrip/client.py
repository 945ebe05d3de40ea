"""What a robot's own program uses."""

import contextlib
import copy
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from typing import Literal, Self

from softgrip.errors import InputError, SoftgripError, UnavailableError
from softgrip.rpc import MAX_DEADLINE_S
from softgrip.rpc.channel import calling, open_channel
from softgrip.settings import Settings, load_settings
from softgrip.v1 import picker_pb2 as pb
from softgrip.v1.command_pb2 import GatewayStatus, Stamp
from softgrip.v1.picker_pb2_grpc import PickerServiceStub
from softgrip.v1.vision_pb2 import Frame

_POLICIES = {"gentle": pb.POLICY_GENTLE, "firm": pb.POLICY_FIRM}
_QUICK_S = 5.0
_COMMAND_LIFE_S = 2.0  # a command that takes longer to reach the gateway is void


class Client:
    """One robot, through a picker. A refused fruit is a result; failures are `softgrip.errors`.

    >>> with Client("robot-1") as robot, robot.lease() as lease:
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
        self._channel = open_channel(address, settings)
        self._stub = PickerServiceStub(self._channel)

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
    ) -> list[pb.Pick]:
        """A pick for each fruit in `frame`, planned or refused. Nothing moves."""
        if policy not in _POLICIES:
            raise InputError(f"the policy must be gentle or firm, not {policy!r}")
        request = pb.PlanRequest(
            robot_id=self.robot_id,
            frame=frame,
            policy=_POLICIES[policy],
            hold_s=hold_s,
            valid_s=valid_s,
            hardness_model=hardness_model,
            fixed_width=fixed_width,
        )
        if maturity_range:
            request.maturity_range.SetInParent()
            request.maturity_range.low, request.maturity_range.high = maturity_range
        with calling(self._peer):
            return list(self._stub.Plan(request, timeout=MAX_DEADLINE_S).picks)

    @contextlib.contextmanager
    def lease(self, duration_s: float = 5.0) -> Iterator["Lease"]:
        """Hold the right to grip, renewing it in the background. Leaving never opens the fingers."""
        request = pb.AcquireLeaseRequest(robot_id=self.robot_id, duration_s=duration_s)
        with calling(self._peer):
            status = self._stub.AcquireLease(request, timeout=_QUICK_S).status
        lease, done = Lease(self._stub, self._peer, self.robot_id, status), threading.Event()

        def keep() -> None:
            while not done.wait(duration_s / 4):
                with contextlib.suppress(SoftgripError):  # the next grip reports a lost lease
                    lease.renew()

        keeper = threading.Thread(target=keep, name="softgrip-lease", daemon=True)
        keeper.start()
        try:
            yield lease
        finally:
            done.set()
            keeper.join()
            with contextlib.suppress(SoftgripError):  # it runs out by itself
                lease.renew(surrender=True)

    def stop(self) -> GatewayStatus:
        """Halt the fingers and refuse grips until `reset`. Safe to call from any thread."""
        with calling(self._peer):
            return self._stub.Stop(pb.StopRequest(robot_id=self.robot_id), timeout=_QUICK_S).status

    def stop_fleet(self, wait_s: float = 5.0) -> pb.StopFleetResponse:
        """Stop every robot, not only this one. Pickers keep trying those that do not confirm."""
        with calling(self._peer):
            return self._stub.StopFleet(pb.StopFleetRequest(wait_s=wait_s), timeout=MAX_DEADLINE_S)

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
                pb.GetPickRequest(pick_id=pick_id, with_image=with_image), timeout=MAX_DEADLINE_S
            )


class Lease:
    """Numbers and dates the commands of one lease. Get one from `Client.lease`."""

    def __init__(self, stub: PickerServiceStub, peer: str, robot_id: str, status: GatewayStatus) -> None:
        self._stub, self._peer, self._robot_id = stub, peer, robot_id
        self._epoch = status.epoch
        self._sequence = itertools.count(1)
        self._synchronise(status)

    def grip(self, pick: pb.Pick) -> pb.Pick:
        """Close on the fruit; returns once it is held, or the attempt is over."""
        request = pb.GripRequest(pick_id=pick.pick_id, stamp=self._stamp(next(self._sequence)))
        return self._twice(lambda: self._stub.Grip(request, timeout=MAX_DEADLINE_S).pick)

    def release(self, pick: pb.Pick) -> pb.Pick:
        """Open the fingers; returns the outcome with its force trace."""
        stamp = self._stamp(next(self._sequence))
        request = pb.ReleaseRequest(pick_id=pick.pick_id, stamp=stamp, robot_id=self._robot_id)
        released = copy.deepcopy(pick)  # a picker without its database can send only the result
        released.result.CopyFrom(
            self._twice(lambda: self._stub.Release(request, timeout=MAX_DEADLINE_S).pick).result
        )
        return released

    def _twice(self, call: Callable[[], pb.Pick]) -> pb.Pick:
        """One stamp never moves the fingers twice, so another try is safe, and learns what happened."""
        with contextlib.suppress(UnavailableError), calling(self._peer):
            return call()
        with calling(self._peer):
            return call()

    def renew(self, *, surrender: bool = False) -> None:
        request = pb.RenewLeaseRequest(robot_id=self._robot_id, stamp=self._stamp(0), surrender=surrender)
        with calling(self._peer):
            self._synchronise(self._stub.RenewLease(request, timeout=_QUICK_S).status)

    def _synchronise(self, status: GatewayStatus) -> None:
        # The reply's travel time makes this lag, so deadlines err on the early side.
        self._clock_offset_s = status.time_s - time.monotonic()

    def _stamp(self, sequence: int) -> Stamp:
        deadline_s = time.monotonic() + self._clock_offset_s + _COMMAND_LIFE_S
        return Stamp(epoch=self._epoch, sequence=sequence, deadline_s=deadline_s)
