"""The rules for inspections that their readers and their store share."""

from softgrip.errors import InputError
from softgrip.formats.labels import plain_label

MAX_INSPECTIONS = 20_000  # in one import


def cultivar_name(text: str) -> str:
    """'Duke', as horticulture writes it, and DUKE are one cultivar."""
    name = plain_label(text)
    if len(name) > 64 or not name.isprintable():
        raise InputError(f"a cultivar's name is up to 64 printable characters, not {text[:70]!r}")
    return name
