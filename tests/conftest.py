import shutil

import pytest
from filelock import FileLock

from tests.helpers import Home, shop

# The longest folder starts first. The next two need no compiled code, so only one process compiles it.
FIRST = {"model": 0, "data": 1, "store": 2}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's tests share servers, so they stay in one process and in order."""
    items.sort(key=lambda item: FIRST.get(item.path.parent.name, len(FIRST)))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


@pytest.fixture(scope="session")
def trained_home(tmp_path_factory, worker_id):
    """A home with a two-stage model of `shop()`. Tests that change it use `home_copy`."""
    own = tmp_path_factory.getbasetemp()
    home = Home((own if worker_id == "master" else own.parent) / "trained")
    with FileLock(home.path.with_suffix(".lock")):
        if not home.path.exists():
            home.train(*shop())
    return home


@pytest.fixture
def home_copy(trained_home, tmp_path):
    return Home(shutil.copytree(trained_home.path, tmp_path / "home"))
