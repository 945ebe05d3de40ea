"""The robot's end of a stream of frames."""

import copy
import threading
from collections.abc import Callable, Iterator

import grpc

from softgrip.captures import capture_at
from softgrip.errors import InputError, SoftgripError, UnavailableError
from softgrip.rpc.channel import calling
from softgrip.v1.picker_pb2 import FollowRequest, FollowResponse, PlanRequest
from softgrip.v1.picker_pb2_grpc import PickerServiceStub
from softgrip.v1.vision_pb2 import Capture, Frame

_ANSWER_S = 45.0


class Follower:
    """Owns one camera's stream. Neither frames nor answers queue: a newer one replaces any that waits.

    Get one from `Client.follow`. One thread may `send` while another calls `receive`.
    """

    def __init__(self, connect: Callable[[], grpc.Channel], peer: str, options: PlanRequest) -> None:
        self._peer, self._options, self._changed = peer, options, threading.Condition()
        self._unsent: FollowRequest | None = None
        self._answer: FollowResponse | None = None
        self._failure: SoftgripError | None = None
        self._sent = 0
        self._channel = connect()  # its own, so that no frame stands in front of a stop
        self._call = PickerServiceStub(self._channel).Follow(self._requests())
        self._reader = threading.Thread(target=self._read, name="softgrip-follow", daemon=True)
        self._reader.start()

    @property
    def ended(self) -> bool:
        """Its tracks are lost, and only a new stream will take frames."""
        return self._failure is not None

    def look(self, frame: Frame, capture: Capture | None = None) -> FollowResponse:
        """Send a frame, and wait for what it shows."""
        return self.receive(after=self.send(frame, capture) - 1)

    def send(self, frame: Frame, capture: Capture | None = None) -> int:
        """Returns at once, with the `number` that the frame's answer will carry."""
        request = FollowRequest(plan=self._options, capture=capture or capture_at())
        request.plan.frame.CopyFrom(frame)
        with self._changed:
            if self._failure:
                raise copy.copy(self._failure)
            request.number = self._sent = self._sent + 1
            self._unsent = request
            self._changed.notify_all()
        return request.number

    def receive(self, timeout_s: float = _ANSWER_S, *, after: int = 0) -> FollowResponse:
        """The newest answer not yet received. A frame that failed raises here, and the stream goes on."""
        if answer := self.poll(timeout_s, after=after):
            return answer
        raise UnavailableError(f"{self._peer} did not answer in time")

    def poll(self, timeout_s: float = 0, *, after: int = 0) -> FollowResponse | None:
        """As `receive`, but None if nothing comes."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._failure or (self._answer and self._answer.number > after), timeout_s
            )
            answer, self._answer = self._answer, None
        if answer is None or answer.number <= after:
            if self._failure:
                raise copy.copy(self._failure)
            return None
        if answer.bad_input:
            raise InputError(answer.bad_input)
        if answer.unavailable:
            raise UnavailableError(answer.unavailable)
        return answer

    def close(self) -> None:
        """Plans that it offered stay valid until they expire."""
        self._end(UnavailableError("the stream is closed"))
        self._call.cancel()
        self._reader.join()
        self._channel.close()

    def _requests(self) -> Iterator[FollowRequest]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unsent or self._failure)
                request, self._unsent = self._unsent, None
            if request is None or self._failure:
                return
            yield request

    def _read(self) -> None:
        try:
            with calling(self._peer):
                for answer in self._call:
                    with self._changed:
                        self._answer = answer
                        self._changed.notify_all()
        except SoftgripError as error:
            self._end(error)
        self._end(UnavailableError(f"{self._peer} ended the stream"))

    def _end(self, failure: SoftgripError) -> None:
        with self._changed:
            self._failure = self._failure or failure
            self._changed.notify_all()
