"""Immutable versions, and the pointer to the one that serves. A version exists once its manifest does."""

import hashlib
import logging
import secrets
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import Field

from shortlist.errors import BadInputError, ShortlistError
from shortlist.settings import Settings
from shortlist.store.folder import DamagedError, Folder, Stamped, write_locally

log = logging.getLogger(__name__)
MANIFEST, POINTER = "manifest.json", "serving.json"


class Version(Stamped):
    name: str = Field(default_factory=lambda: f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    position: int  # It was built from the log up to here, and a worker follows the log from here.
    report: dict[str, Any]
    refusals: list[str] = Field(default_factory=list)  # the checks that it failed
    forced: bool = False
    index_only: bool = False
    checksums: dict[str, str] = Field(default_factory=dict)


class Pointer(Stamped):
    promoted: list[str] = Field(default_factory=list)  # The last one serves.


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Versions:
    """Anyone may read. Whoever writes holds the store's `promotion` lock."""

    def __init__(self, settings: Settings) -> None:
        self.folder, self.cache = Folder(settings, "versions"), settings.home / "cache"

    def promoted(self) -> list[str]:
        with suppress(DamagedError):
            return (self.folder.load(POINTER, Pointer) or Pointer()).promoted
        return [version.name for version in reversed(self.all()) if version.forced or not version.refusals]

    def serving(self) -> str | None:
        return next(reversed(self.promoted()), None)

    def get(self, name: str) -> Version:
        if version := self.folder.load(f"{name}/{MANIFEST}", Version):
            return version
        raise DamagedError(f"Version {name} has no manifest.")

    def all(self) -> list[Version]:
        """Newest first."""
        versions = []
        for file in self.folder.names():
            if file.endswith(f"/{MANIFEST}"):
                with suppress(DamagedError):
                    versions.append(self.get(file.split("/")[0]))
        return sorted(versions, key=lambda version: version.created, reverse=True)

    def listing(self) -> list[dict[str, Any]]:
        serving = self.serving()
        shown = {"created", "refusals", "forced", "index_only"}
        return [
            {"version": version.name, "serving": version.name == serving}
            | version.model_dump(mode="json", include=shown)
            | version.report
            for version in self.all()
        ]

    def load(self) -> tuple[Version, Path]:
        """The promoted version and a local folder with its files, or the last good one if that is damaged."""
        promoted = self.promoted()
        if not promoted:
            raise ShortlistError("There is no version to serve yet. Run `shortlist train EVENTS` first.")
        for name in reversed(promoted):
            try:
                version = self.get(name)
                return version, self.fetch(version)
            except DamagedError as error:
                log.warning("%s", error)
        raise DamagedError("Every promoted version is damaged. Run `shortlist rebuild` to make a new one.")

    def fetch(self, version: Version) -> Path:
        """A local folder whose files have the right checksums."""
        if self.folder.local:
            return self.verified(version, self.folder.local / version.name)
        with FileLock(self.cache.with_suffix(".lock")):  # The workers of one machine share one copy.
            with suppress(DamagedError):
                return self.verified(version, self.cache / version.name)
            kept = self.promoted()[-2:]
            for copy in self.cache.glob("*"):
                if copy.name not in kept:
                    shutil.rmtree(copy)
            for file in version.checksums:
                write_locally(self.cache / version.name / file, self.folder.read(f"{version.name}/{file}"))
            return self.verified(version, self.cache / version.name)

    def verified(self, version: Version, folder: Path) -> Path:
        for file, expected in version.checksums.items():
            if not (folder / file).exists() or checksum(folder / file) != expected:
                raise DamagedError(f"Version {version.name} is damaged: {file} does not match its checksum.")
        return folder

    def publish(self, version: Version, built: Path) -> None:
        for file in sorted(built.iterdir()):
            version.checksums[file.name] = checksum(file)
            self.folder.write(f"{version.name}/{file.name}", file.read_bytes())
        self.folder.save(f"{version.name}/{MANIFEST}", version)

    def promote(self, name: str) -> None:
        """Going back to a version forgets those that served after it, so that rollbacks keep going back."""
        earlier = list(takewhile(lambda other: other != name, self.promoted()))
        # A damaged version would take the place of the last good one, which pruning spares.
        while earlier and not self.is_sound(earlier[-1]):
            earlier.pop()
        self.folder.save(POINTER, Pointer(promoted=[*earlier[-100:], name]))

    def is_sound(self, name: str) -> bool:
        with suppress(DamagedError):
            return bool(self.fetch(self.get(name)))
        return False

    def rollback(self, name: str | None) -> str:
        """Serve this version, or the one that served before. Returns its name."""
        promoted, kept = self.promoted(), {version.name: version for version in self.all()}
        if name is None:
            name = next((earlier for earlier in reversed(promoted[:-1]) if earlier in kept), None)
            if name is None:
                raise BadInputError("No version served before this one. `shortlist versions` lists those to name.")
        if name not in kept:
            raise BadInputError(f"There is no version {name}. `shortlist versions` lists them.")
        self.fetch(kept[name])
        self.promote(name)
        return name

    def prune(self, keep: int) -> list[Version]:
        """Remove old versions and what a killed rebuild left. Returns the versions that stay."""
        versions, needed = self.all(), self.promoted()[-2:]
        spare = [version.name for version in versions if version.name not in needed]
        # The newest stays even when there is no room, so that a refused version can be looked at.
        names = {*needed, *spare[: keep - len(needed)], *(version.name for version in versions[:1])}
        for file in sorted(self.folder.names(), key=lambda file: not file.endswith(MANIFEST)):
            if "/" in file and file.split("/")[0] not in names:
                self.folder.remove(file)
        return [version for version in versions if version.name in names]
