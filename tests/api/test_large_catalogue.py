"""A catalogue that is too large for exact search."""

import shutil

import faiss
import polars as pl
import pytest

from shortlist.client import Client
from tests.api.talk import listed, pages
from tests.helpers import Home, shop

RARE = [f"i{8 * n + 4}" for n in range(2000, 2007)]


@pytest.fixture(scope="module")
def client(trained_home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    home = Home(shutil.copytree(trained_home.path, folder / "home"))
    items = shop(users=1, items=24_000)[1].with_columns(rare=pl.col("item_id").is_in(RARE))
    items.write_parquet(folder / "items.parquet")
    home.run("import", "--items", folder / "items.parquet")
    home.run("rebuild", "--index-only", "--force")
    with home.serve() as http, Client(str(http.base_url)) as client:
        index = faiss.read_index(str(next(home.path.rglob(f"{client.status().version}/index.faiss"))))
        assert not isinstance(index, faiss.IndexFlat)
        yield client


def test_a_filter_finds_all_seven_items_far_from_the_users_taste(client):
    assert sorted(listed(client.recommend("u1", filter={"rare": True}))) == RARE
    assert sorted(listed(client.similar("i1", filter={"rare": True}))) == RARE


@pytest.mark.parametrize("user_id", ["u1", None])
def test_paging_goes_past_the_first_candidates_and_ends_at_1000_items(client, user_id):
    given = [listed(page) for page in pages(client, user_id, k=90)]
    assert [len(page) for page in given] == [90] * 11 + [10]
    assert len({item_id for page in given for item_id in page}) == 1000
