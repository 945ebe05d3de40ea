"""A table or a folder as a zip archive in the store, named by its hash."""

import hashlib
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from softgrip.errors import InputError
from softgrip.storage.blobs import Blobs
from softgrip.storage.room import require_room
from softgrip.v1.tuner_pb2 import UploadDatasetRequest

MAX_BYTES = 2 * 2**30
TRAINED_SHARE = 0.8  # of photos that state no split: the first by name
_MAX_FILES = 200_000
_CHUNK_BYTES = 2**20


def pack(source: Path, archive: Path) -> None:
    """The same files give the same archive, whenever they were saved."""
    if not source.exists():
        raise InputError(f"there is no {source}")
    top = source.resolve().name
    files = [source] if source.is_file() else sorted(path for path in source.rglob("*") if path.is_file())
    with zipfile.ZipFile(archive, "w") as packed:
        for path in files:
            if not any(part.startswith(".") for part in path.relative_to(source).parts):
                entry = zipfile.ZipInfo(Path(top, path.relative_to(source)).as_posix())
                packed.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED, 1)


def chunks(archive: IO[bytes]) -> Iterator[UploadDatasetRequest]:
    while chunk := archive.read(_CHUNK_BYTES):
        yield UploadDatasetRequest(chunk=chunk)


def put(blobs: Blobs, archive: Path) -> str:
    try:
        with zipfile.ZipFile(archive) as packed:
            members = packed.infolist()
    except zipfile.BadZipFile as error:
        raise InputError("a dataset must be a zip archive") from error
    if any(member.flag_bits & 1 for member in members):
        raise InputError("a dataset's archive must have no password")
    if not 0 < len(members) <= _MAX_FILES or sum(member.file_size for member in members) > 2 * MAX_BYTES:
        raise InputError(
            f"a dataset holds 1 to {_MAX_FILES:,} files and unpacks to {MAX_BYTES >> 29} GiB at most"
        )
    with archive.open("rb") as file:
        dataset_id = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    blobs.put(_key(dataset_id), archive)
    return dataset_id


def require(blobs: Blobs, dataset_id: str) -> None:
    if not (re.fullmatch("[0-9a-f]{32}", dataset_id) and blobs.exists(_key(dataset_id))):
        raise InputError(f"there is no dataset {dataset_id[:40]!r}; upload it first")


def fetch(blobs: Blobs, dataset_id: str, cache: Path) -> Path:
    """The table or folder, unpacked under `cache`."""
    if not (folder := cache / dataset_id).exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            stored = (blob for blob in blobs.listing("datasets") if blob.key == _key(dataset_id))
            require_room(cache, sum(blob.size for blob in stored), blobs.root)
            blobs.download(_key(dataset_id), archive := Path(scratch, "dataset.zip"))
            with zipfile.ZipFile(archive) as packed:
                require_room(cache, sum(member.file_size for member in packed.infolist()), blobs.root)
            shutil.unpack_archive(archive, unpacked := Path(scratch, "data"))  # skips paths that escape
            try:
                unpacked.rename(folder)
            except OSError:
                if not folder.exists():  # or else another worker was quicker
                    raise
    inside = [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX"))]
    return inside[0] if len(inside) == 1 else folder


def _key(dataset_id: str) -> str:
    return f"datasets/{dataset_id}.zip"
