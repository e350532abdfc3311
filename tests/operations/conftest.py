import logging
import os
import shutil
import sys
from subprocess import CompletedProcess

import pytest

from shortlist.cli import main
from tests.helpers import Home, shop
from tests.servers import RedisServer


@pytest.fixture(scope="package")
def small_home(tmp_path_factory):
    """Too small to train on, so a rebuild takes a moment."""
    home = Home(tmp_path_factory.mktemp("small"))
    home.train(*shop(users=16, items=40, visits=4))
    return home


@pytest.fixture
def home(small_home, tmp_path):
    return Home(shutil.copytree(small_home.path, tmp_path / "a copied home"))


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def cli(capsys):
    """Like `Home.run`, but in this process, which spares each command its imports."""

    def run(home, *words, status=0):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", ["shortlist", *map(str, words)])
            patch.setattr(logging.getLogger("shortlist"), "handlers", [])
            for name in {*os.environ, *home.env}:
                if name.startswith(("SHORTLIST_", "AWS_")):
                    patch.setenv(name, home.env.get(name, ""))
            done = CompletedProcess(words, main(), *capsys.readouterr())
        assert done.returncode == status, done.stderr
        return done

    return run
