"""Many exports at once. One that cannot be read does not stop the rest."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from softgrip.errors import InputError
from softgrip.formats.curves.exports import Reading, read_export
from softgrip.formats.curves.recording import Recording

MAX_EXPORTS = 5000
MANIFESTS = ("manifest.csv", "manifest.xlsx", "index.csv")
_SUFFIXES = {".csv", ".txt", ".tab", ".tsv", ".tra", ".dat", ".xlsx", ".xlsm", ".xls"}


class Unreadable(NamedTuple):
    path: Path
    detail: str


def tables_in(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES and path.is_file() and not path.name.startswith((".", "~$"))
    )


def manifest_of(paths: Sequence[Path]) -> Path | None:
    """The manifest of a batch that is one folder."""
    beside = sorted(paths[0].iterdir()) if len(paths) == 1 and paths[0].is_dir() else []
    return next((path for path in beside if path.name.lower() in MANIFESTS), None)


def find_exports(paths: Sequence[Path], others: Collection[Path | None] = ()) -> list[Path]:
    """Files as given, and each folder's tables, but for its manifest and the `others` in use."""
    skipped, exports = {path.resolve() for path in others if path}, list[Path]()
    for path in paths:
        if not path.exists():
            raise InputError(f"cannot read {path}: No such file or directory")
        inside = (
            p for p in tables_in(path) if p.name.lower() not in MANIFESTS and p.resolve() not in skipped
        )
        exports += inside if path.is_dir() else [path]
    if not 0 < len(exports := list(dict.fromkeys(exports))) <= MAX_EXPORTS:
        raise InputError(f"found {len(exports):,} exports; give from 1 to {MAX_EXPORTS:,} at a time")
    return exports


def read_exports(
    paths: Sequence[Path],
    reading: Reading,
    progress: Callable[[float], None] = lambda share: None,
    *,
    need_time: bool = True,
) -> Iterator[Recording | Unreadable]:
    """In order, one file in memory at a time. If none can be read, that is an error."""
    stems, seen, failures = Counter(path.stem for path in paths), set[str](), []
    for done, path in enumerate(paths):
        progress(done / len(paths))
        try:
            recordings = read_export(path, reading, need_time=need_time)
        except InputError as error:
            failures.append(str(error))
            yield Unreadable(path, str(error))
            continue
        for recording in recordings:
            # Bluehill numbers the files of every folder from 1, and workbooks reuse the names of sheets.
            if stems[path.stem] > 1 or recording.sample in seen:
                where = path.resolve().parent.name if stems[path.stem] > 1 else path.stem
                recording = replace(recording, ids=(f"{where}/{recording.sample}",))
            seen.add(recording.sample)
            yield recording
    if len(failures) == len(paths):
        more = [f"None of the other {len(failures) - 1} files can be read either."] * (len(failures) > 1)
        raise InputError("\n".join([failures[0], *more]))
