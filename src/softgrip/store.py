"""Versioned models in folders.

    ROOT/KIND/NAME/ACTIVE              the version in use
    ROOT/KIND/NAME/VERSION/            manifest.json, card.md and the model's own files

A version is a hash of its files, so it never changes and means the same on every machine.
"""

import functools
import hashlib
import re
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from softgrip.errors import InputError, SoftgripError

T = TypeVar("T")

SHIPPED = Path(__file__).parent / "shipped"


class Manifest(BaseModel):
    format_version: Literal[1] = 1
    sha256: dict[str, str]
    config: dict[str, Any]
    metrics: dict[str, Any]


@dataclass(frozen=True)
class Model:
    """One version of a model, read whole and verified."""

    ref: str  # KIND/NAME@VERSION
    folder: Path
    manifest: Manifest
    files: dict[str, bytes]


def require_name(what: str, name: str) -> str:
    """Return `name` if it is safe as a folder name and as part of a Redis key."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise InputError(
            f"{what} {name[:80]!r} must be 1 to 64 letters, digits, '.', '_' or '-', "
            "starting with a letter or digit"
        )
    return name


class ModelStore:
    """The models under `root`, and behind them the ones that softgrip ships."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def names(self, kind: str) -> list[str]:
        found = (root.glob(f"{kind}/*/ACTIVE") for root in (self.root, SHIPPED))
        return sorted({active.parent.name for paths in found for active in paths})

    def locate(self, kind: str, name: str) -> Path:
        """The folder of the active version. Cheap enough to ask for each request."""
        require_name("model name", name)
        for root in (self.root, SHIPPED):
            if (active := root / kind / name / "ACTIVE").is_file():
                return active.parent / active.read_text().strip()
        raise InputError(f"no {kind} model named {name!r}; known: {', '.join(self.names(kind))}")

    def load(self, kind: str, name: str) -> Model:
        return read_model(self.locate(kind, name))

    def publish(
        self,
        kind: str,
        name: str,
        files: Mapping[str, bytes],
        *,
        config: dict[str, Any],
        metrics: dict[str, Any],
        card: str,
    ) -> Model:
        """Add a version and make it the active one. Readers see all of it or none."""
        family = self.root / kind / require_name("model name", name)
        family.mkdir(parents=True, exist_ok=True)
        sums = {file: hashlib.sha256(data).hexdigest() for file, data in files.items()}
        manifest = Manifest(sha256=sums, config=config, metrics=metrics)
        described = manifest.model_dump_json(indent=2).encode() + b"\n"
        version = hashlib.sha256(described).hexdigest()[:12]
        contents = {**files, "manifest.json": described, "card.md": card.encode()}
        with tempfile.TemporaryDirectory(dir=family, prefix=".") as scratch:
            staged, active = Path(scratch, version), Path(scratch, "ACTIVE")
            staged.mkdir()
            for file, data in contents.items():
                (staged / file).write_bytes(data)
            if not (family / version).exists():
                staged.rename(family / version)
            active.write_text(version + "\n")
            active.replace(family / "ACTIVE")
        return read_model(family / version)


class LoadedModels(Generic[T]):
    """Models of one kind, ready to run. Follows the active version, and keeps the latest few."""

    def __init__(self, store: ModelStore, kind: str, build: Callable[[Model], T]) -> None:
        @functools.lru_cache(maxsize=4)
        def load(folder: Path) -> tuple[Model, T]:
            model = read_model(folder)
            return model, build(model)

        self._store, self._kind, self._load = store, kind, load

    def get(self, name: str) -> tuple[Model, T]:
        return self._load(self._store.locate(self._kind, name))


def read_model(folder: Path) -> Model:
    ref = f"{folder.parent.parent.name}/{folder.parent.name}@{folder.name}"
    try:
        manifest = Manifest.model_validate_json((folder / "manifest.json").read_bytes())
        files = {file: (folder / file).read_bytes() for file in manifest.sha256}
    except (OSError, ValidationError) as error:
        raise SoftgripError(f"model {ref} is damaged or from a newer softgrip: {error}") from error
    for file, data in files.items():
        if hashlib.sha256(data).hexdigest() != manifest.sha256[file]:
            raise SoftgripError(f"model {ref} is damaged: {file} fails its checksum")
    return Model(ref, folder, manifest, files)
