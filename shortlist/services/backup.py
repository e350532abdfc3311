"""`shortlist backup`: a copy that is itself a home, with its live state in SQLite and its files on disk."""

import argparse
import shutil
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from shortlist.data.options import FILE as READING_CHOICES
from shortlist.errors import BadInputError
from shortlist.settings import Settings
from shortlist.store.archive import Archive
from shortlist.store.opening import copy_log, fill, new_store, open_store
from shortlist.store.versions import Versions


def backup_command(settings: Settings, arguments: argparse.Namespace) -> None:
    target: Path = arguments.target.absolute()
    if target.exists():
        raise BadInputError(f"{target} exists. Name a new folder.")
    if not Archive(settings).exists:
        raise BadInputError(f"{settings.home} holds nothing to back up. Check --home.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f"{target.name}.partial-", dir=target.parent) as partial:
        copy = settings.model_copy(update={"home": Path(partial, "home"), "redis_url": None, "storage_url": None})
        copy_home(settings, copy)
        copy.home.rename(target)
    print(f"{target} is a home that can serve as it is.")


def copy_home(settings: Settings, copy: Settings) -> None:
    with closing(open_store(settings)) as store, store.backend.lock("archive"), store.backend.lock("promotion"):
        store.archive.reload()
        store.archive.folder.copy_to(Archive(copy).folder)
        Versions(settings).folder.copy_to(Versions(copy).folder)
        archive = Archive(copy)
        archive.state.redis_prefix = None
        with closing(new_store(copy, archive)) as copied:
            copy_log(store, copied)
            fill(copied)
    for name in "shortlist.toml", READING_CHOICES:
        if (settings.home / name).exists():
            shutil.copy(settings.home / name, copy.home)
