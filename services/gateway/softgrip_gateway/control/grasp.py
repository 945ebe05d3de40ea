"""What every way of taking hold of a fruit shares: its order, its limit and the approach."""

import copy
from abc import ABC, abstractmethod

from softgrip import limits
from softgrip.grippers import Reading
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control.fingers import MIN_STEP_MM, Failure, Fingers, Script
from softgrip_gateway.control.squeeze import Forecast
from softgrip_gateway.control.stem import Stem
from softgrip_gateway.control.watch import Watch


def opening_mm(order: pb.GripOrder, profile: pb.GripperProfile) -> float:
    """How far the fingers open to get round this fruit, and to let go of it."""
    widest_mm = order.diameter_mm + order.diameter_tolerance_mm
    wanted_mm = order.opening_mm or widest_mm + order.diameter_tolerance_mm + 3
    return min(profile.stroke_mm, max(widest_mm, wanted_mm))


class Grasp(ABC):
    """Owns the order as it stands now, with any lowered limit, and what was felt of the fruit.

    There is a subclass for each thing that a gripper can sense, so no other code asks.
    """

    force_source: pb.ForceSource.ValueType
    uses_forecasts = False

    def __init__(self, order: pb.GripOrder, profile: pb.GripperProfile, result: pb.PickResult) -> None:
        self.order, self.profile, self.result = copy.deepcopy(order), profile, result
        self.window = self.order.window
        self.fingers = Fingers(profile)
        self.stem = Stem(order, result, self.fingers)
        self.watch: Watch | None = None  # from the hold on
        self.forecast: Forecast | None = None
        self.clear_mm = opening_mm(order, profile)

    @property
    def limit_n(self) -> float:
        return self.window.limit_n

    @property
    def holding(self) -> bool:
        return self.result.state == pb.PICK_STATE_HOLDING

    @abstractmethod
    def force_n(self, reading: Reading) -> float | None:
        """The squeeze that a reading shows, or None before it can show one."""

    @abstractmethod
    def prepare(self) -> Script[None]:
        """Whatever can be done before the fruit is between the fingers."""

    @abstractmethod
    def take(self) -> Script[None]:
        """Close on the fruit, and begin the watch."""

    @abstractmethod
    def keep(self, *, last_resort: bool = False) -> Script[None]:
        """Squeeze again when the fruit relaxes or the pull grows."""

    @abstractmethod
    def shows_opening(self) -> bool:
        """Whether what watched the fruit has followed the fingers open, and so was working."""

    @abstractmethod
    def _new_watch(self, level_n: float, width_mm: float) -> Watch: ...

    @abstractmethod
    def _touching(self) -> Script[bool]: ...

    def resume(self, held: list[float] | None) -> None:
        """Recover what a restart has lost. `held` is the force and the width last seen of the hold."""
        if held:
            self.watch = self._new_watch(*held)
            self.watch.miss_reading()
            self.watch.outside_load = any(a.reason == why.REASON_OUTSIDE_LOAD for a in self.result.alarms)
        self.stem.resume()

    def highest_n(self, limit_n: float | None = None) -> float:
        limit_n = self.limit_n if limit_n is None else limit_n
        return limits.highest_setting_n(self.profile, limit_n, self.stiffest_n_mm)

    @property
    def stiffest_n_mm(self) -> float:
        return limits.stiffest_n_mm(self.order, self.result.stiffness_n_mm)

    def _approach(self, narrowest_mm: float, step_mm: float) -> Script[None]:
        """Close at once to where the fruit may begin, and then in steps until the fingers touch."""
        fingers, order = self.fingers, self.order
        widest_mm = order.diameter_mm + order.diameter_tolerance_mm
        near_mm = limits.near_mm(order, self.profile, self.limit_n, fingers.setting_n)
        if near_mm < widest_mm:
            yield from fingers.move(near_mm - step_mm)
            if (yield from self._touching()) and not self._pressed():
                return
        if near_mm >= widest_mm or self._pressed():  # larger than it was measured: begin further out
            yield from fingers.move(widest_mm)
            if fingers.reading.stalled or (yield from self._touching()):
                found = (
                    f"the fingers met something at {fingers.width_mm:.1f} mm, not {order.diameter_mm:.1f} mm"
                )
                raise Failure(why.REASON_SIZE_MISMATCH, found)
        while min(fingers.goal_mm, fingers.width_mm) - MIN_STEP_MM > narrowest_mm:
            yield from fingers.close_by(step_mm, narrowest_mm)
            if (yield from self._touching()):
                return
        raise self._no_contact()

    def _no_contact(self) -> Failure:
        closed_mm, planned_mm = self.fingers.width_mm, self.order.diameter_mm
        detail = f"the fingers closed to {closed_mm:.1f} mm and found no {planned_mm:.1f} mm fruit"
        return Failure(why.REASON_NO_CONTACT, detail)

    def _pressed(self) -> bool:
        return self.fingers.reading.stalled or self.fingers.sensor.mean_n() > self.window.hold_min_n
