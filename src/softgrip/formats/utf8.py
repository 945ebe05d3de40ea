"""softgrip's own text formats are UTF-8, and no other encoding is guessed."""

from pathlib import Path

from softgrip.errors import InputError
from softgrip.formats.files import read_bytes


def read_utf8(path: Path) -> str:
    try:
        return read_bytes(path, 2**20).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 at byte {error.start}; save it as UTF-8") from None
