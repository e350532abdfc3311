"""Each kind of input changes the lists in the way that the data teaches."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from tests.helpers import START, Home, ids, shop

SHELVES, PER_SHELF = 6, 30


def recommend(client, **body):
    return ids(client.post("/v1/recommend", json=body))


def post(client, path, rows):
    assert client.post(f"/v1/{path}", json={path: rows}).status_code == 200


def shelves(item_ids):
    return [int(item[1:]) // PER_SHELF for item in item_ids]


def look(shelf, random):
    return (np.eye(12)[shelf] + 0.15 * random.standard_normal(12)).tolist()


def library():
    """A user's club decides the shelf, except on a television, which takes shelf 5. Only vectors describe items.

    Each click is on one of five items shown, and never on an item that the user has been shown before.
    """
    random, rows = np.random.default_rng(0), []
    for user in range(500):
        unshown = [list(shelf * PER_SHELF + random.permutation(PER_SHELF)) for shelf in range(SHELVES)]
        ignored = []
        for minute in np.sort(random.choice(40_000, 6, replace=False)):
            device, at = random.choice(["phone", "laptop", "television"]), START + timedelta(minutes=int(minute))
            shelf = unshown[5 if device == "television" else user % 5]
            clicked, *others = (shelf.pop() for _ in range(3))
            rows += [(f"u{user}", f"i{n}", at, "impression", device) for n in (clicked, *others, *ignored[-2:])]
            rows.append((f"u{user}", f"i{clicked}", at + timedelta(seconds=5), "click", device))
            ignored += others
    events = pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "event", "device"], orient="row")
    every = range(SHELVES * PER_SHELF)
    items = pl.DataFrame({"item_id": [f"i{n}" for n in every], "look": [look(n // PER_SHELF, random) for n in every]})
    users = pl.DataFrame({"user_id": [f"u{n}" for n in range(500)], "club": [f"club{n % 5}" for n in range(500)]})
    return events, items, users


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("library"))
    home.train(*library())
    with home.serve() as client:
        yield client


def test_the_context_steers_the_list(client):
    assert shelves(recommend(client, user_id="u2", k=5, context={"device": "television"})) == [5] * 5
    assert shelves(recommend(client, user_id="u2", k=5, context={"device": "phone"})) == [2] * 5


def test_a_newcomers_attributes_steer_the_list(client):
    post(client, "users", [{"user_id": f"new{club}", "club": f"club{club}"} for club in (1, 3)])
    for club in 1, 3:
        assert shelves(recommend(client, user_id=f"new{club}", k=5, context={"device": "phone"})) == [club] * 5


def test_an_item_that_was_shown_and_ignored_sinks(client):
    body = {"user_id": "bored", "history": ["i0"], "context": {"device": "phone"}}
    offered = recommend(client, **body)
    post(client, "events", [{"user_id": "bored", "item_id": offered[0], "event": "impression"}])
    assert ids(client.post("/v1/rank", json=body | {"item_ids": offered}))[-1] == offered[0]


def test_a_new_item_is_placed_by_its_vector_alone(client):
    random = np.random.default_rng(1)
    post(client, "items", [{"item_id": f"fresh{shelf}", "look": look(shelf, random)} for shelf in range(5)])
    for shelf in range(5):
        body = {"user_id": f"u{shelf}", "item_ids": [f"fresh{n}" for n in range(5)], "context": {"device": "phone"}}
        assert ids(client.post("/v1/rank", json=body))[0] == f"fresh{shelf}"


def test_a_click_today_on_old_data_leaves_other_lists_as_good(home_copy):
    def own_aisle():
        lists = {user: recommend(client, user_id=f"u{user}", k=5) for user in range(40)}
        return np.mean([int(item[1:]) % 8 == user % 8 for user, items in lists.items() for item in items])

    with home_copy.serve() as client:
        trending = recommend(client)
        assert own_aisle() > 0.9
        post(client, "events", [{"user_id": "today", "item_id": "i157"}])
        assert own_aisle() > 0.9
        assert len(set(recommend(client)) & set(trending)) >= 8
        post(client, "events", [{"user_id": f"today{n}", "item_id": f"i{n}"} for n in range(130, 150)])
        lists = {n: recommend(client, user_id=f"today{n}", k=3) for n in range(130, 150)}
        assert np.mean([int(item[1:]) % 8 == n % 8 for n, items in lists.items() for item in items]) > 0.9


def test_the_same_seed_gives_the_same_scores(trained_home, tmp_path):
    home = Home(tmp_path)
    home.train(*shop())
    body = {"user_id": "u1", "at": "2020-02-01T12:00:00Z"}
    with trained_home.serve() as first, home.serve() as second:
        answers = [client.post("/v1/recommend", json=body).json()["items"] for client in (first, second)]
    assert answers[0] == answers[1]
