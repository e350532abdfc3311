import shutil

import pytest

from tests.helpers import Home, shop


@pytest.fixture(scope="session")
def trained_home(tmp_path_factory):
    """A home with a two-stage model of `shop()`. Tests that change it use `home_copy`."""
    home = Home(tmp_path_factory.mktemp("trained"))
    home.train(*shop())
    return home


@pytest.fixture
def home_copy(trained_home, tmp_path):
    return Home(shutil.copytree(trained_home.path, tmp_path / "home"))
