"""Reading a user's file, with an error that names it."""

from pathlib import Path

import charset_normalizer

from softgrip.errors import InputError

MAX_FILE_BYTES = 64 * 2**20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_bytes(path: Path, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > max_bytes:
        raise InputError(f"{path} is too large: the limit is {max_bytes / 2**20:g} MiB")
    return data


def read_text(path: Path, max_bytes: int = 2**20) -> str:
    data = read_bytes(path, max_bytes)
    text = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best()
    if text is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252")
    return str(text)
