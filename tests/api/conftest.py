"""Servers that the tests share. Each test brings its own users and items, so their order does not matter."""

import shutil
import uuid
from contextlib import ExitStack

import pytest

from shortlist.client import Client
from tests.helpers import Home, shop
from tests.servers import RedisServer

SETTINGS = """
[scenarios.small]
k = 3
filter = { aisle = "aisle1" }
exclude = ["i1"]

[scenarios.capped]
caps = { brand = 2 }

[scenarios.by-tag]
caps = { tags = 1 }

[scenarios.boosted]
boosts = [{ filter = { item_id = "i159" }, factor = 1e12 }, { filter = { aisle = "aisle0" }, factor = 1e-12 }]

[scenarios.exploring]
explore = 0.3

[scenarios.front]

[experiments.worth-it]
scenario = "front"
goal = ["purchase"]
min_users = 50
arms = { control = { trending = true }, small = { scenario = "small" } }
"""


@pytest.fixture(scope="package", params=["sqlite", "redis"])
def site(request, trained_home, tmp_path_factory):
    """An HTTP client of two workers that serve the made-up shop."""
    folder = tmp_path_factory.mktemp("site")
    with ExitStack() as stack:
        settings = {}
        if request.param == "redis":
            settings["redis_url"] = stack.enter_context(RedisServer(folder / "redis")).url
        home = Home(shutil.copytree(trained_home.path, folder / "home"), **settings)
        (home.path / "shortlist.toml").write_text(SETTINGS)
        yield stack.enter_context(home.serve(workers=2))


@pytest.fixture
def client(site):
    """It keeps one connection, and so one worker."""
    with Client(str(site.base_url), retries=0) as client:
        yield client


@pytest.fixture
def name():
    """For a user, or for a `batch` of items, that no other test knows."""
    return uuid.uuid4().hex[:12]


@pytest.fixture
def stock(client, name):
    """Adds items to this test's batch, and deletes them afterwards."""
    added = []

    def add(*items):
        rows = [{"batch": name, **(item if isinstance(item, dict) else {"item_id": item})} for item in items]
        client.update_items(rows)
        added.extend(row["item_id"] for row in rows)
        return {"batch": name}

    yield add
    client.update_items([{"item_id": item_id, "available": False} for item_id in added])


@pytest.fixture(scope="package")
def small_home(tmp_path_factory):
    """Too few events for a model, so that a rebuild takes a moment. It was never given items."""
    home = Home(tmp_path_factory.mktemp("small"))
    home.train(shop(users=40, items=40, visits=5)[0])
    return home


@pytest.fixture
def copy_of_small(small_home, tmp_path):
    """Makes a copy with these settings."""
    return lambda **settings: Home(shutil.copytree(small_home.path, tmp_path / "home"), **settings)
