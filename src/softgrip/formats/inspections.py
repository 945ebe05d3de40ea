"""The rules for inspections that their readers and their store share."""

import unicodedata

from softgrip.errors import InputError

MAX_INSPECTIONS = 20_000  # in one import


def cultivar_name(text: str) -> str:
    """'Duke', as horticulture writes it, and DUKE are one cultivar."""
    name = " ".join(unicodedata.normalize("NFKC", text).split()).strip(".'\"\u2018\u2019 ").lower()
    if len(name) > 64 or not name.isprintable():
        raise InputError(f"a cultivar's name is up to 64 printable characters, not {text[:70]!r}")
    return name
