"""Lists follow the `objective` setting, and a bad rating is no wish for more."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from tests.helpers import START, Home, ids, shop


def browsing(users):
    """People glance often at `seen…` items, buy a `bought…` item now and then, and watch `long…` items for long."""
    random, rows = np.random.default_rng(0), []
    for user in range(users):
        events = [(f"seen{n}", "view", 1) for n in random.choice(12, 6, replace=False)]
        events += [(f"bought{random.integers(12)}", "purchase", 1), (f"long{random.integers(12)}", "view", 100)]
        minutes = random.choice(20_000, len(events), replace=False).tolist()
        rows += [(f"u{user}", *event, START + timedelta(minutes=m)) for event, m in zip(events, minutes, strict=True)]
    return pl.DataFrame(rows, ["user_id", "item_id", "event", "value", "timestamp"], orient="row")


@pytest.mark.parametrize(
    ("objective", "users", "leading"),
    [("clicks", 100, "seen"), ("purchases", 100, "bought"), ("value", 100, "long"), ("purchases", 400, "bought")],
)
def test_lists_follow_the_objective(tmp_path, objective, users, leading):
    home = Home(tmp_path, objective=objective)
    assert ("simple sources:" in home.train(browsing(users)).stdout) == (users == 100)
    with home.serve() as client:
        for body in {}, {"history": ["seen0", "seen1"]}:
            assert all(item.startswith(leading) for item in ids(client.post("/v1/recommend", json=body | {"k": 3})))


def test_a_one_star_rating_brings_neither_the_item_nor_its_like(tmp_path):
    events, items = shop(users=80, items=80, visits=6)
    home = Home(tmp_path)
    home.train(events.with_columns(rating=4 + pl.int_range(pl.len()) % 2), items)
    with home.serve() as client:
        for user, liked, disliked in ("a", 1, 2), ("b", 2, 1):
            stars = {liked: 5, disliked: 1, disliked + 8: 1}
            rated = [{"user_id": user, "item_id": f"i{n}", "event": "rating", "value": v} for n, v in stars.items()]
            assert client.post("/v1/events", json={"events": rated}).status_code == 200
            listed = [int(item[1:]) for item in ids(client.post("/v1/recommend", json={"user_id": user, "k": 80}))]
            assert {n % 8 for n in listed[:5]} == {liked}
            assert not set(stars) & set(listed)
