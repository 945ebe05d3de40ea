"""A viscoelastic fruit between two fingers. It can slip, drop and rupture."""

import math
import random
from dataclasses import dataclass, field

_GRAVITY_M_S2 = 9.81
_SLIP_MM_S = 200.0  # with no grip at all
_BURST_SHARE = 0.3  # of its stiffness, that a ruptured fruit keeps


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


def grow(crop: str, diameter_mm: float, rng: random.Random) -> Fruit:
    """A fruit of about that size. Its laws are the simulator's own, so a model can be wrong."""
    diameter_mm *= rng.gauss(1, 0.02)
    vary = rng.lognormvariate
    if crop == "tomato":  # the published Maxwell terms, with a modulus of 0.37 MPa
        terms = [(0.18 * vary(0, 0.12), 0.355 * vary(0, 0.15)), (0.22 * vary(0, 0.17), 8.7)]
        hertz_n, strength_n = 0.3 * math.sqrt(diameter_mm), 3.5 * math.sqrt(diameter_mm)
        detachment_n, shape_ratio = 0.0, 0.85
    else:
        terms = [(rng.uniform(0.08, 0.18), 0.4 * vary(0, 0.3)), (rng.uniform(0.1, 0.25), 6.0)]
        hertz_n, strength_n = 0.45 * math.sqrt(diameter_mm), 2.4 * math.sqrt(diameter_mm)
        detachment_n, shape_ratio = rng.uniform(0.5, 0.7), 0.75
    return Fruit(
        diameter_mm=diameter_mm,
        hertz_n=hertz_n * vary(0, 0.15),
        terms=terms,
        strength_n=strength_n * vary(0, 0.08),
        friction=rng.uniform(0.3, 0.6),
        detachment_n=detachment_n,
        mass_g=math.pi / 6 * shape_ratio * diameter_mm**3 / 1000,
    )
