"""A folder of whole files, in the home or in an object store."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import fsspec
import orjson
from pydantic import BaseModel

from shortlist.errors import BadInputError, ShortlistError, UnavailableError
from shortlist.settings import Settings

FORMAT = 1  # Of all that a home stores: the archive, the live store, and the versions.


class Stamped(BaseModel):
    format: int = FORMAT


Model = TypeVar("Model", bound=Stamped)


class DamagedError(ShortlistError):
    """A stored file is missing, or is not what was written."""


class Folder:
    def __init__(self, settings: Settings, name: str) -> None:
        try:
            self.files, root = (
                fsspec.url_to_fs(settings.storage_url, use_listings_cache=False)
                if settings.storage_url
                else (fsspec.filesystem("file"), str(settings.home))
            )
        except (ImportError, ValueError) as error:
            raise BadInputError(f"Cannot use storage_url: {error}. S3 needs the `s3` extra.") from None
        self.root = f"{root}/{name}"
        self.local = Path(self.root) if "file" in self.files.protocol else None

    def address(self, name: str) -> str:
        return str(self.local / name if self.local else self.files.unstrip_protocol(f"{self.root}/{name}"))

    @contextmanager
    def using(self, name: str) -> Iterator[str]:
        try:
            yield f"{self.root}/{name}"
        except FileNotFoundError as error:
            raise DamagedError(f"{self.address(name)} is missing.") from error
        except Exception as error:  # Each of fsspec's back ends has its own.
            raise UnavailableError(f"Cannot use {self.address(name)}: {error}.") from error

    def names(self) -> list[str]:
        """All files, also those in folders."""
        with self.using(""):
            return [path.removeprefix(f"{self.root}/") for path in self.files.find(self.root)]

    def read(self, name: str) -> bytes:
        with self.using(name) as path:
            return bytes(self.files.cat_file(path))

    def load(self, name: str, model: type[Model]) -> Model | None:
        """A stamped JSON file, or None if there is none."""
        try:
            fields = orjson.loads(self.read(name))
            if fields["format"] > FORMAT:
                raise ShortlistError(f"{self.address(name)} was written by a newer Shortlist. Upgrade this one.")
            return model.model_validate(fields)
        except DamagedError:
            return None
        except (ValueError, KeyError, TypeError):
            raise DamagedError(f"{self.address(name)} is damaged. Put it back from a backup.") from None

    def save(self, name: str, model: Stamped) -> None:
        self.write(name, model.model_dump_json(indent=1).encode())

    def write(self, name: str, content: bytes) -> None:
        """Whole or not at all, and durable."""
        with self.using(name) as path:
            if self.local:
                write_locally(Path(path), content)
            else:
                self.files.pipe_file(path, content)

    def copy_to(self, other: "Folder") -> None:
        for name in self.names():
            other.write(name, self.read(name))

    def remove(self, name: str) -> None:
        with suppress(DamagedError), self.using(name) as path:
            self.files.rm_file(path)
        if self.local and "/" in name:
            with suppress(OSError):  # The folder goes with its last file.
                (self.local / name).parent.rmdir()


def write_locally(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    for folder in path.parent, path.parent.parent:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
