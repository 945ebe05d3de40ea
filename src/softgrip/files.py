"""Reading a user's file, with an error that names it."""

from pathlib import Path

from softgrip.errors import InputError

MAX_FILE_BYTES = 64 * 2**20


def read_bytes(path: Path, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > max_bytes:
        raise InputError(f"{path} is too large: the limit is {max_bytes / 2**20:g} MiB")
    return data


def read_text(path: Path) -> str:
    """A small UTF-8 file."""
    return read_bytes(path, 2**20).decode("utf-8-sig", errors="replace")
