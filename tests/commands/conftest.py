import shutil

import pytest

from tests.helpers import Home

KEY = "a-key-for-tests"
SETTINGS = """
[scenarios.odd]
k = 20
filter = { aisle = "odd" }
record_impressions = true

[experiments.worth-it]
arms = { control = { trending = true }, personal = {} }
"""


@pytest.fixture(scope="package")
def home(trained_home, tmp_path_factory):
    home = Home(shutil.copytree(trained_home.path, tmp_path_factory.mktemp("commands") / "home"), api_key=KEY)
    (home.path / "shortlist.toml").write_text(SETTINGS)
    return home


@pytest.fixture(scope="package")
def site(home):
    with home.serve() as client:
        client.headers["Authorization"] = f"Bearer {KEY}"
        yield client
