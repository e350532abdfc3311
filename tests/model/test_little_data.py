import polars as pl
import pytest

from tests.helpers import Home, ids, shop


def recommend(client, **body):
    return ids(client.post("/v1/recommend", json=body))


def test_fifty_events_give_personal_lists_from_the_simple_sources(tmp_path):
    events, items = shop(users=10, items=80, visits=5)
    home = Home(tmp_path)
    assert "too little to train on (50 events" in home.train(events, items).stdout
    with home.serve() as client:
        lists = {user: recommend(client, user_id=f"u{user}", k=3) for user in range(10)}
        in_own_aisle = sum(int(item[1:]) % 8 == user % 8 for user, listed in lists.items() for item in listed)
        assert in_own_aisle >= 18, "of 30, where chance gives 4"
        assert not set(lists[3]) & set(events.filter(user_id="u3")["item_id"])
        counts = dict(events["item_id"].value_counts().rows())
        assert counts[recommend(client, user_id="stranger")[0]] > 1


@pytest.mark.parametrize(
    ("users", "items", "own_list", "strangers_list"),
    [
        (["a"] * 3, ["x", "y", "z"], [], {"x", "y", "z"}),
        (["a", "b", "c"], ["x"] * 3, [], {"x"}),
        (["a"], ["x"], [], {"x"}),
    ],
    ids=["one user", "one item", "one event"],
)
def test_the_smallest_logs_train_and_serve(tmp_path, users, items, own_list, strangers_list):
    home = Home(tmp_path)
    assert "simple sources" in home.train(pl.DataFrame({"user_id": users, "item_id": items})).stdout
    with home.serve() as client:
        assert recommend(client, user_id="a") == own_list
        assert set(recommend(client, user_id="stranger")) == strangers_list


def test_a_log_of_nothing_but_impressions_is_refused_with_the_reason(tmp_path):
    pl.DataFrame({"user_id": ["a"], "item_id": ["x"], "event": ["impression"]}).write_csv(tmp_path / "log.csv")
    assert "impressions" in Home(tmp_path / "home").run("train", tmp_path / "log.csv", status=2).stderr
