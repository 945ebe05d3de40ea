"""Headers such as `Diameter (mm)` or `hardness_n`, and the units in them."""

import functools
import re
import unicodedata
from typing import NamedTuple

_GF_N = 0.00980665

# For each of softgrip's own units, how many of it another unit holds. Texture analysers write
# g and kg for the force of that mass.
UNITS: dict[str, dict[str, float]] = {
    "mm": {"mm": 1, "cm": 10, "m": 1000, "um": 0.001, "in": 25.4, "inch": 25.4},
    "n": {
        **{"n": 1, "newton": 1, "newtons": 1, "mn": 0.001, "cn": 0.01, "dan": 10, "kn": 1000},
        **{"gf": _GF_N, "g": _GF_N, "kgf": 1000 * _GF_N, "kg": 1000 * _GF_N},
        **dict.fromkeys(("lbf", "lb", "lbs"), 4.448222),
    },
    "g": {"g": 1, "mg": 0.001, "kg": 1000},
    "s": {"s": 1, "sec": 1, "secs": 1, "seconds": 1, "ms": 0.001, "min": 60},
    "n_mm": {"n_mm": 1, "n_m": 0.001, "kn_mm": 1000, "gf_mm": _GF_N, "g_mm": _GF_N, "kgf_mm": 1000 * _GF_N},
    "percent": {"percent": 1},
    "c": {"c": 1, "degc": 1},
}
# Other spellings, which count only in brackets or in a row of units.
_SPELLINGS = {
    "s": "second sek seg 秒 сек \u0441",
    "ms": "msec 毫秒 мс",
    "mm": "毫米 мм",
    "um": "micron microns 微米 мкм",
    "n": "牛 牛顿 \u043d",
    "kn": "千牛 кн",
    "g": "gram grams 克 \u0433",
}
_SPELT = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_KNOWN = sorted({unit for units in UNITS.values() for unit in units}, key=len, reverse=True)


class Heading(NamedTuple):
    name: str
    unit: str  # empty if none is stated

    def __str__(self) -> str:
        return "_".join(filter(None, self))


def slug(text: str) -> str:
    text = text.casefold().replace("\u03bc", "u")
    text = text.replace("³", "3").replace("²", "2").replace("%", "percent")
    return re.sub(r"[\W_]+", "_", text).strip("_")


def parse_unit(text: str) -> str:
    return _SPELT.get(slug(text), slug(text))


@functools.lru_cache(maxsize=4096)
def parse_heading(text: str) -> Heading:
    text = unicodedata.normalize("NFKC", text).strip()[:300]  # East Asian brackets become plain ones
    if bracketed := re.fullmatch(r"(.*)[(\[](.+)[)\]]\W*", text, re.DOTALL):
        return Heading(slug(bracketed[1]), parse_unit(bracketed[2]))
    name = slug(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text))
    for unit in _KNOWN:
        if name.endswith(f"_{unit}"):
            return Heading(name.removesuffix(f"_{unit}").removesuffix("_in"), unit)
    return Heading(name, "")


def split_unit(cell: str) -> tuple[str, str]:
    """17.8 mm as its number and its unit. Any other cell is given back whole, with no unit."""
    found = re.fullmatch(r"(.*\d)\s*([^\W\d_]+)", cell)
    return (found[1], parse_unit(found[2])) if found and is_unit(found[2]) else (cell, "")


def is_unit(cell: str) -> bool:
    return parse_unit(cell) in _KNOWN
