"""Holding a fruit with no sensor: the fingers stall on it, and push on at their setting."""

from softgrip.grippers import Reading
from softgrip.limits import MAX_STEP_MM
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control.fingers import Failure, Script
from softgrip_gateway.control.grasp import Grasp
from softgrip_gateway.control.watch import StallWatch, Watch

_WORTHWHILE = 1.1  # a smaller rise of the setting is lost in its tolerance


class PushingGrasp(Grasp):
    """Takes its setting for the force. Pushing on makes up relaxation by itself."""

    def __init__(self, order: pb.GripOrder, profile: pb.GripperProfile, result: pb.PickResult) -> None:
        super().__init__(order, profile, result)
        self.force_source = pb.FORCE_SOURCE_ESTIMATED if profile.set_in_percent else pb.FORCE_SOURCE_COMMANDED
        self.fingers.setting_n = order.window.setting_n

    @property
    def _deepest_mm(self) -> float:
        give_mm = self.profile.pads_mm_n * self.fingers.setting_n * (1 + self.profile.tolerance)
        return max(0.0, self.order.diameter_mm - self.order.max_squeeze_mm - give_mm)

    def force_n(self, reading: Reading) -> float:
        return self.fingers.setting_n if reading.stalled else 0.0

    def prepare(self) -> Script[None]:
        yield from self.fingers.move(self.clear_mm)

    def take(self) -> Script[None]:
        fingers, order = self.fingers, self.order
        # Contact shows only once the setting has pressed some way in.
        yield from self._approach(
            min(self._deepest_mm, order.diameter_mm - order.diameter_tolerance_mm), MAX_STEP_MM
        )
        yield from fingers.move(min(fingers.goal_mm, self._deepest_mm))
        if not fingers.reading.stalled:
            raise Failure(why.REASON_TOO_SOFT, "the fruit gave way to the deepest squeeze")
        self.watch = self._new_watch(fingers.setting_n, fingers.width_mm)

    def keep(self, *, last_resort: bool = False) -> Script[None]:
        fingers, watch, weakest = self.fingers, self.watch, 1 - self.profile.tolerance
        while watch and not last_resort:
            yield None
            highest_n = fingers.setting_n if self.order.fixed_width else self.highest_n()
            wanted_n = min(highest_n, self.stem.needed_n(highest_n) / weakest)
            if watch.sees_fruit and wanted_n > _WORTHWHILE * fingers.setting_n:
                fingers.setting_n = wanted_n
                yield from fingers.move(min(fingers.goal_mm, self._deepest_mm))
                self.result.resqueezes += 1
                if fingers.reading.stalled:  # it has sunk in, as a harder push explains
                    watch.width_mm = fingers.width_mm

    def shows_opening(self) -> bool:
        return True

    def resume(self, held: list[float] | None) -> None:
        super().resume(held)
        if held:
            self.fingers.setting_n = max(self.fingers.setting_n, held[0])

    def _new_watch(self, level_n: float, width_mm: float) -> Watch:
        return StallWatch(self.fingers, level_n, width_mm, self.order.diameter_mm)

    def _touching(self) -> Script[bool]:
        yield from ()
        return self.fingers.reading.stalled

    def _pressed(self) -> bool:
        return self.fingers.reading.stalled
