"""What the pull says of a held fruit's stem, and what the robot's program is told of it."""

import math
from collections import deque
from collections.abc import Iterable

from softgrip.outcomes import Refusal
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control import pull as pulls
from softgrip_gateway.control.fingers import Failure, Fingers

MAX_EVENTS = 100

_FRICTION = 0.3
_MARGIN = 1.25
_LEAST_N, _LEAST_NOISES = 0.3, 4.5
_WEIGHT_N_MM3 = 1.7 * 9.81e-6 * math.pi / 6  # of a ball of water, shaken
_CLEAR = 1.4  # times the least pull: a pull that noise or sway cannot have been
_HINT = 0.75  # the same: one that is worth a squeeze
_DIP = 0.75  # of the peak
_AFTER_SLIP = 0.8  # of the friction
_LEAD_S = 0.25  # from a pull's growing to the fingers' answering it
_TREND_S = 0.1
_SHOWS_S = 0.15  # how long the fingers may take to show a loss that the wrist has felt
_STALE_S = 1.0
_WRIST_REST = 5  # readings that give a wrist's zero
_GOES_ON = (pb.HOLD_EVENT_KIND_SLIPPED,)


class Stem:
    """Owns one hold's pull, its events and its `detached`. A wrist outranks the fingertips."""

    def __init__(self, order: pb.GripOrder, result: pb.PickResult, fingers: Fingers) -> None:
        self._result, self._fingers = result, fingers
        self._friction = order.friction or _FRICTION
        self._weight_n = _WEIGHT_N_MM3 * order.diameter_mm**3
        self._pull: pulls.Pull | None = None
        self._felt_s = -math.inf  # in the pick's time
        self._recent: deque[tuple[float, float]] = deque(maxlen=200)  # in the source's own
        self._wrist_rest: list[pulls.Vector] = []
        self._wrist_zero_n: pulls.Vector = ()
        self._fall: tuple[float, pulls.Fall] | None = None  # and when the fingers can say what it was
        self._broke_at_n = 0.0
        self._unexplained = False  # a clear pull has ended, and no break was seen
        self._taut_s, self._dip_n = -math.inf, math.inf

    @property
    def undecided(self) -> bool:
        """The pull has just fallen, and the next readings will say why."""
        return self._fall is not None or (self._pull is not None and self._pull.falling and self._fresh)

    def resume(self) -> None:
        self._broke_at_n = self._result.peak_pull_n if self._result.detached else 0.0
        self._unexplained = self._result.HasField("peak_pull_n") and not self._result.detached

    def feel_fingertips(self) -> None:
        fingers, sensor = self._fingers, self._fingers.sensor
        if sensor.side_n and not self._wrist_rest:
            self._pull = self._pull or self._new_pull(sensor.side_noise_n, fingers.sensor_delay_s)
            self._feel(fingers.time_s, sensor.side_n, 0.0)

    def feel_wrist(self, samples: Iterable[tuple[float, pulls.Vector]]) -> None:
        for time_s, force_n in samples:
            rest = self._wrist_rest
            if rest and len(force_n) != len(rest[0]):
                continue
            if len(rest) < _WRIST_REST:
                rest.append(tuple(force_n))
                if len(rest) == _WRIST_REST:
                    self._wrist_zero_n, noise_n = pulls.at_rest(rest)
                    self._pull = self._new_pull(noise_n, 0.0)
                    self._recent.clear()
            elif not self._recent or time_s > self._recent[-1][0]:
                tared_n = [f - zero for f, zero in zip(force_n, self._wrist_zero_n, strict=True)]
                self._feel(time_s, tared_n, _SHOWS_S)

    def update(self, *, held: bool) -> None:
        """With each reading of the hold. A pull that ends while the fruit stays held did not lose it."""
        if self._fall is None or self._fingers.time_s < self._fall[0]:
            return
        fall, self._fall = self._fall[1], None
        if held and fall.sudden:
            if not self._result.detached:
                self._result.detached = True
                self.tell(pb.HOLD_EVENT_KIND_DETACHED)
            self._broke_at_n, self._unexplained = max(self._broke_at_n, fall.peak_n), False
        elif not self._result.detached and self._pull and fall.peak_n > _CLEAR * self._pull.least_n:
            self._unexplained = True

    def needed_n(self, highest_n: float) -> float:
        """The squeeze for the pull that is about to be. It warns once if `highest_n` cannot hold it."""
        pull = self._pull
        if pull is None or self._result.detached or not self._fresh or pull.falling:
            return 0.0
        if pull.now_n < _HINT * pull.least_n:
            return 0.0
        if pull.now_n > 2 * self._friction * highest_n and not self._told(pb.HOLD_EVENT_KIND_PULL_LIMIT):
            self.tell(pb.HOLD_EVENT_KIND_PULL_LIMIT)
        now_s, now_n = self._recent[-1]
        then_s, then_n = next(
            (each for each in reversed(self._recent) if each[0] <= now_s - _TREND_S), (-math.inf, 0)
        )
        coming_n = now_n + _LEAD_S * max(0.0, (now_n - then_n) / (now_s - then_s))
        return _MARGIN * coming_n / (2 * self._friction * (_AFTER_SLIP if self._result.slips else 1))

    def at_release(self) -> pb.PickResult:
        """The outcome of a fruit that is held to the end."""
        pull, detached = self._pull, self._result.detached
        if pull and self._taut and self._fresh and not detached:
            detail = f"the stem still pulled with {pull.now_n:.1f} N at the release"
            return _still_attached(detail)
        if pull and self._taut and pull.now_n > pulls.PULLED_AGAIN * self._broke_at_n:
            doubt = "something gave way, but the pull came back" if detached else "the wrist's readings ended"
        elif self._unexplained and not detached:
            doubt = "the pull ended, and the stem was not seen to break"
        else:
            return pb.PickResult(state=pb.PICK_STATE_PICKED)
        return Refusal(why.REASON_STILL_ATTACHED, doubt).result(pb.PICK_STATE_UNKNOWN)

    def at_loss(self, loss: Failure, fell_s: float) -> pb.PickResult:
        """The outcome of a fruit that the watch has lost."""
        if not self._result.detached and self._taut_s > fell_s - _STALE_S / 2:
            if loss.state == pb.PICK_STATE_DROPPED or loss.fingers_ran:
                return _still_attached(f"it slid out under a pull of {self._result.peak_pull_n:.1f} N")
            doubt = Refusal(loss.refusal.reason, f"{loss.refusal.detail}, while the stem pulled")
            return doubt.result(pb.PICK_STATE_UNKNOWN)  # a fruit at the pads' edge feels like a burst one
        return loss.refusal.result(loss.state)

    def tell(self, kind: pb.HoldEventKind.ValueType) -> None:
        result = self._result
        result.slips += kind == pb.HOLD_EVENT_KIND_SLIPPED
        if len(result.events) < MAX_EVENTS or kind not in _GOES_ON:
            stop = kind not in _GOES_ON
            result.events.add(
                kind=kind, time_s=self._fingers.time_s, pull_n=result.peak_pull_n, stop_pulling=stop
            )

    @property
    def _fresh(self) -> bool:
        return self._fingers.time_s < self._felt_s + _STALE_S

    @property
    def _taut(self) -> bool:
        """Two readings in a row show a pull, or a clear one has not fallen yet."""
        pull = self._pull
        if pull is None or len(self._recent) < 2:
            return False
        return min(pull.now_n, self._recent[-2][1]) >= pull.least_n or pull.peak_n > _CLEAR * pull.least_n

    def _new_pull(self, noise_n: float, delay_s: float) -> pulls.Pull:
        least_n = max(_LEAST_N, _LEAST_NOISES * noise_n) + self._weight_n
        return pulls.Pull(least_n, pulls.SUDDEN_S + delay_s / 2)

    def _feel(self, time_s: float, force_n: pulls.Vector, shows_s: float) -> None:
        pull, result = self._pull, self._result
        assert pull is not None
        fall, self._felt_s = pull.add(time_s, force_n), self._fingers.time_s
        self._recent.append((time_s, pull.now_n))
        if pull.now_n >= pull.least_n:
            self._taut_s = self._felt_s
        if (peak_n := fall.peak_n if fall else pull.peak_n) >= pull.least_n:
            result.peak_pull_n = max(result.peak_pull_n, peak_n)
        self._note_dip(pull, fall)
        if fall and not self._fall:
            self._fall = self._felt_s + shows_s, fall

    def _note_dip(self, pull: pulls.Pull, fall: pulls.Fall | None) -> None:
        """A pull that gives a little and then builds again is a fruit that slid and caught."""
        if fall or pull.falling or self._result.detached:
            self._dip_n = math.inf
        elif pull.now_n < _DIP * pull.peak_n - pull.least_n / 4 and pull.peak_n > 2 * pull.least_n:
            self._dip_n = min(self._dip_n, pull.now_n)
        elif pull.now_n > self._dip_n + pull.least_n / 2:
            self._dip_n = math.inf
            self.tell(pb.HOLD_EVENT_KIND_SLIPPED)

    def _told(self, kind: pb.HoldEventKind.ValueType) -> bool:
        return any(event.kind == kind for event in self._result.events)


def _still_attached(detail: str) -> pb.PickResult:
    result = Refusal(why.REASON_STILL_ATTACHED, detail).result(pb.PICK_STATE_MISSED)
    result.detached = False
    return result
