"""A viscoelastic fruit between two fingers. It can slip, drop and rupture."""

import functools
import math
import random
from dataclasses import dataclass, field

from softgrip.crops import shipped_crop
from softgrip.limits import STIFFNESS_AT_N
from softgrip.v1.command_pb2 import FruitTraits, GripOrder

_GRAVITY_M_S2 = 9.81
_SLIP_MM_S = 200.0  # with no grip at all
_BURST_SHARE = 0.3  # of its stiffness, that a ruptured fruit keeps
_USUAL_STIFFNESS = 1.43  # over the crop's reference, which is that of its softest sound fruit


@dataclass
class Fruit:
    """Hertz contact, relaxed by a Prony series (quasi-linear viscoelasticity)."""

    diameter_mm: float
    hertz_n: float  # the force at an instant squeeze of 1 mm
    terms: list[tuple[float, float]]  # the share of the force that relaxes, and its time in s
    strength_n: float
    friction: float
    detachment_n: float
    mass_g: float

    ruptured: bool = False
    slip_mm: float = 0.0
    force_n: float = 0.0
    peak_force_n: float = 0.0
    _elastic_n: float = 0.0
    _relaxed_n: list[float] = field(init=False)

    def __post_init__(self) -> None:
        self._relaxed_n = [0.0] * len(self.terms)

    @property
    def dropped(self) -> bool:
        return self.slip_mm >= self.diameter_mm / 2

    def weight_n(self, acceleration_g: float) -> float:
        return self.mass_g / 1000 * _GRAVITY_M_S2 * (1 + acceleration_g)

    def width_at(self, force_n: float) -> float:
        """The width at which the fruit would push back with `force_n` just now."""
        if self.dropped:
            return 0.0
        return self._chord_mm() - math.pow((force_n + sum(self._relaxed_n)) / self.hertz_n, 2 / 3)

    def advance(self, dt_s: float, width_mm: float, pull_n: float) -> None:
        self._elastic_n = self.hertz_n * max(0.0, self._chord_mm() - width_mm) ** 1.5
        self.peak_force_n = max(self.peak_force_n, instant_n := self._elastic_n - sum(self._relaxed_n))
        if instant_n > self.strength_n and not self.ruptured:
            self.ruptured = True
            self.hertz_n *= _BURST_SHARE
            self._elastic_n *= _BURST_SHARE
            self._relaxed_n = [_BURST_SHARE * relaxed_n for relaxed_n in self._relaxed_n]
        for i, (share, time_s) in enumerate(self.terms):
            self._relaxed_n[i] -= (share * self._elastic_n - self._relaxed_n[i]) * math.expm1(-dt_s / time_s)
        self.force_n = max(0.0, self._elastic_n - sum(self._relaxed_n))
        if pull_n > (grip_n := 2 * self.friction * self.force_n):
            self.slip_mm += _SLIP_MM_S * (1 - grip_n / pull_n) * dt_s

    def _chord_mm(self) -> float:
        """Once it slips, the fingers hold the fruit away from its equator."""
        return math.sqrt(max(0.0, self.diameter_mm**2 - (2 * self.slip_mm) ** 2))


def crop_of(order: GripOrder) -> str | FruitTraits:
    return order.traits if order.HasField("traits") else order.crop


def grow(crop: str | FruitTraits, diameter_mm: float, rng: random.Random) -> Fruit:
    """A fruit of about that size, from a crop's traits or a shipped crop's name.

    The laws and the scatter are the simulator's own, so a plan can be wrong.
    """
    traits = _shipped_traits(crop) if isinstance(crop, str) else crop
    diameter_mm *= rng.gauss(1, 0.02)
    vary, size = rng.lognormvariate, math.sqrt(diameter_mm / traits.typical_diameter_mm)
    terms = [
        (share * rng.uniform(0.6, 1.4), time_s * (1 if i else vary(0, 0.3)))
        for i, (share, time_s) in enumerate(
            zip(traits.relaxation_shares, traits.relaxation_times_s, strict=True)
        )
    ]
    detachment_n = traits.detachment_n * rng.uniform(5 / 7, 1)
    hertz_n = (_USUAL_STIFFNESS * traits.stiffness_n_mm / 1.5) ** 1.5 / math.sqrt(STIFFNESS_AT_N)
    return Fruit(
        diameter_mm=diameter_mm,
        hertz_n=hertz_n * size * vary(0, 0.15),
        terms=terms,
        strength_n=traits.rupture_n * size * vary(0, 0.08),
        friction=traits.friction * rng.uniform(1, 2),
        detachment_n=detachment_n,
        mass_g=math.pi / 6 * traits.shape_ratio * traits.density_g_cm3 * diameter_mm**3 / 1000,
    )


@functools.cache
def _shipped_traits(name: str) -> FruitTraits:
    return shipped_crop(name).traits()
