"""The right to grip with one robot, and the calls that need it."""

import contextlib
import copy
import itertools
import threading
import time
from collections.abc import Callable

from softgrip.errors import RefusedError, SoftgripError, UnavailableError
from softgrip.rpc.channel import calling
from softgrip.v1 import common_pb2 as why
from softgrip.v1 import picker_pb2 as pb
from softgrip.v1.command_pb2 import Command, GatewayStatus, PickResult, Reply, Signal, Stamp
from softgrip.v1.picker_pb2_grpc import PickerServiceStub

_RENEW_S, _ACQUIRE_S = 3.0, 5.0
_TRY_S, _TRIES = 4.0, 6  # together, longer than the gateway allows a grip to take
_COMMAND_LIFE_S = 2.0  # a command that takes longer to reach the gateway is void
_RENEWAL_LIFE_S = 10.0
_CLOCK_SLEW_S = 0.05
_STALE = (why.REASON_NO_LEASE, why.REASON_EXPIRED, why.REASON_TOO_DISTANT, why.REASON_OUT_OF_ORDER)


class Lease:
    """Numbers and dates the commands of one lease, and takes it back after an outage or a restart.

    Get one from `Client.lease`.
    """

    def __init__(
        self,
        stub: PickerServiceStub,
        peer: str,
        request: pb.AcquireLeaseRequest,
        at_the_robot: Callable[[Command], Reply | None],
    ) -> None:
        self._stub, self._peer, self._request, self._at_the_robot = stub, peer, request, at_the_robot
        self._sequence, self._restoring = itertools.count(1), threading.Lock()
        self.interrupted = False  # whether any of its calls has ever failed
        self._in_doubt = False  # whether the last one did
        self._epoch, self._clock_offset_s = 0, 0.0
        self._acquire()

    def grip(self, pick: pb.Pick) -> pb.Pick:
        """Close on the fruit; returns once it is held, or the attempt is over."""
        if self._in_doubt:
            self.restore()
        request = pb.GripRequest(pick_id=pick.pick_id, stamp=self._stamp(next(self._sequence)))

        def send() -> pb.Pick:
            with calling(self._peer):
                return self._stub.Grip(request, timeout=_TRY_S).pick

        # One stamp never moves the fingers twice, so another try is safe, and learns what happened.
        for _ in range(_TRIES - 1):
            with contextlib.suppress(UnavailableError):
                gripped = send()
                break
            self.restore()  # which raises if the robot is away, and not merely slow
        else:
            gripped = send()
        if gripped.result.reason in _STALE:
            self._doubt()
        return gripped

    def release(self, pick: pb.Pick) -> pb.Pick:
        """Open the fingers; returns the outcome with its force trace. Call it after every grip."""
        local = Command(pick_id=pick.pick_id, release=Signal(), plan=pick.SerializeToString())
        for _ in range(_TRIES):
            if self._in_doubt:
                if reply := self._at_the_robot(local):
                    return _with_result(pick, reply.result)
                self.restore()
            stamp = self._stamp(next(self._sequence))
            request = pb.ReleaseRequest(pick_id=pick.pick_id, stamp=stamp, robot_id=self._request.robot_id)
            try:
                with calling(self._peer):
                    return _with_result(pick, self._stub.Release(request, timeout=_TRY_S).pick.result)
            except SoftgripError as error:
                if isinstance(error, RefusedError) and error.reason not in _STALE:
                    raise
                failure = error
                self._doubt()
        raise failure

    def renew(self, *, surrender: bool = False) -> None:
        stamp = self._stamp(0, _RENEWAL_LIFE_S)
        request = pb.RenewLeaseRequest(robot_id=self._request.robot_id, stamp=stamp, surrender=surrender)
        try:
            with calling(self._peer):
                status = self._stub.RenewLease(request, timeout=_RENEW_S).status
        except SoftgripError:
            self._doubt()
            raise
        if status.epoch == self._epoch:
            # A slow answer makes the offset lag, so it may only fall slowly.
            self._clock_offset_s = max(_offset_s(status), self._clock_offset_s - _CLOCK_SLEW_S)
            self._in_doubt = False

    def restore(self) -> None:
        """Renew the lease or, if the gateway has forgotten it, take a new one."""
        with self._restoring:
            try:
                self.renew()
            except RefusedError:
                self._acquire()

    def keep_renewed(self, done: threading.Event) -> None:
        while not done.wait(self._request.duration_s / 4):
            with contextlib.suppress(SoftgripError):  # the next grip or release restores it
                self.renew()

    def _acquire(self) -> None:
        with calling(self._peer):
            status = self._stub.AcquireLease(self._request, timeout=_ACQUIRE_S).status
        self._epoch, self._clock_offset_s, self._in_doubt = status.epoch, _offset_s(status), False

    def _doubt(self) -> None:
        self._in_doubt = self.interrupted = True

    def _stamp(self, sequence: int, life_s: float = _COMMAND_LIFE_S) -> Stamp:
        deadline_s = time.monotonic() + self._clock_offset_s + life_s
        return Stamp(epoch=self._epoch, sequence=sequence, deadline_s=deadline_s)


def _with_result(pick: pb.Pick, result: PickResult) -> pb.Pick:
    pick = copy.deepcopy(pick)
    pick.result.CopyFrom(result)
    return pick


def _offset_s(status: GatewayStatus) -> float:
    """The reply's travel time makes this lag, so deadlines err on the early side."""
    return status.time_s - time.monotonic()
