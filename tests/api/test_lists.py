from collections import Counter
from datetime import timedelta

import pytest

from shortlist.client import ApiError
from tests.api.talk import AT, SHOP, aisles, events_of, listed, pages
from tests.helpers import ids, shop

EVENTS, ITEMS = shop()


def test_a_known_user_gets_unseen_items_from_their_aisle(client):
    answer = client.recommend("u3", filter=SHOP)
    assert len(set(listed(answer))) == 10
    assert not set(listed(answer)) & set(EVENTS.filter(user_id="u3")["item_id"])
    assert aisles(answer).count(3) >= 5
    assert (scores := [item.score for item in answer.items]) == sorted(scores, reverse=True)
    assert answer.version == client.status().version and not answer.degraded


def test_an_unknown_user_gets_what_is_trending(client, name):
    assert listed(client.recommend(name, at=AT)) == listed(client.recommend(at=AT))
    assert len(client.recommend(name).items) == 10


def test_history_steers_the_list_and_is_not_stored(client, name):
    answer = client.recommend(name, history=["i5", "i13", "i21", "no-such-item"], filter=SHOP)
    assert aisles(answer).count(5) >= 6
    assert not {"i5", "i13", "i21"} & set(listed(answer))
    with pytest.raises(ApiError, match="404"):
        client.user(name)


def test_get_gives_what_post_gives(site):
    for path, fields in ("recommend", {"user_id": "u1", "at": AT.isoformat()}), ("similar", {"item_id": "i1"}):
        by_query = ids(site.get(f"/v1/{path}", params=fields | {"k": 4}))
        assert by_query == ids(site.post(f"/v1/{path}", json=fields | {"k": 4})) and len(by_query) == 4


def test_excluded_items_stay_out(client):
    first = listed(client.recommend("u2", k=3))
    assert not set(first) & set(listed(client.recommend("u2", k=500, exclude=[*first, "no-such-item"])))


def test_repeats_lets_the_users_own_items_back(client):
    own = {"item_id": EVENTS.filter(user_id="u4")["item_id"].to_list()}
    assert listed(client.recommend("u4", filter=own)) == []
    assert set(listed(client.recommend("u4", filter=own, repeats=True))) == set(own["item_id"])


def test_a_k_larger_than_the_catalogue_gives_all_that_qualify(client):
    for answer in client.recommend(k=500, filter=SHOP), client.recommend("u1", k=500, filter=SHOP, repeats=True):
        assert sorted(listed(answer)) == sorted(SHOP["item_id"]) and answer.cursor is None


def test_a_user_who_has_seen_nearly_all_gets_the_rest_and_then_nothing(client, name):
    everything = [item_id for page in pages(client, k=500) for item_id in listed(page)]
    client.add_events(events_of(name, everything[3:]))
    assert sorted(listed(client.recommend(name))) == sorted(everything[:3])
    client.add_events(events_of(name, everything[:3]))
    assert (listed(answer := client.recommend(name)), answer.cursor) == ([], None)


def test_a_user_with_50_000_events_still_has_the_first_ones_left_out(client, name):
    client.add_events(events_of(name, ["i7"], timestamp=AT - timedelta(days=1)))
    for _ in range(50):
        client.add_events(events_of(name, [f"{name}-gone"] * 990 + ["i15"] * 10))
    assert set(listed(client.recommend(name, k=500, filter=SHOP))) == set(SHOP["item_id"]) - {"i7", "i15"}
    assert len(client.user(name).events) == 50_001


def test_filters_hold_on_every_kind_of_attribute(client):
    written = {"brand": "brand1", "price": {"lte": 30}, "not": {"tags": {"in": ["tag0", "tag4"]}}}
    expected = [
        item["item_id"]
        for item in ITEMS.to_dicts()
        if item["brand"] == "brand1" and item["price"] <= 30 and not {"tag0", "tag4"} & set(item["tags"])
    ]
    assert sorted(listed(client.recommend(k=100, filter=written))) == sorted(expected) != []
    assert set(listed(client.similar("i0", k=100, filter=written))) == set(expected)


def test_diversity_spreads_a_list_over_more_aisles(client):
    plain, varied = (client.recommend("u6", filter=SHOP, diversity=amount, at=AT) for amount in (0, 0.9))
    assert len(set(aisles(varied))) > len(set(aisles(plain)))
    assert listed(varied)[0] == listed(plain)[0] and len(set(listed(varied))) == 10


def test_reasons_and_attributes_come_on_request(client):
    [plain] = client.recommend(history=["i2", "i10"], k=1, filter=SHOP).items
    answer = client.recommend(history=["i2", "i10"], k=1, filter=SHOP, explain=True, attributes=True)
    [item] = answer.items
    assert (plain.reason, plain.attributes) == (None, None)
    assert item.reason.sources and item.reason.items and set(item.reason.items) <= {"i2", "i10"}
    assert item.attributes["aisle"] == f"aisle{int(item.item_id[1:]) % 8}"
    assert {"store", "filter", "rank", "select"} <= set(answer.timings)


def test_similar_items_share_an_aisle_and_leave_out_the_item_itself(client):
    answer = client.similar("i4", exclude=["i12"], filter=SHOP, explain=True)
    assert aisles(answer).count(4) >= 7
    assert not {"i4", "i12"} & set(listed(answer))
    assert answer.items[0].reason.items == ["i4"]
    with pytest.raises(ApiError, match="404"):
        client.similar("no-such-item")


def test_rank_gives_exactly_those_items_with_the_unknown_last(client, name):
    client.add_events(events_of(name, ["i1", "i9", "i17"]) + events_of(name, ["i33"], event="not_interested"))
    answer = client.rank(["unknown-b", "i33", "i154", "i25", "unknown-a", "i25"], name, explain=True)
    assert listed(answer) == ["i25", "i154", "i33", "unknown-b", "unknown-a"]
    assert (scores := [item.score for item in answer.items]) == sorted(scores, reverse=True)
    assert listed(client.rank([])) == [] and listed(client.rank(["unknown"])) == ["unknown"]


def test_pages_have_no_repeat_and_no_gap_while_scores_move(client, name):
    given = []
    for number, page in enumerate(pages(client, name, k=16, filter=SHOP, repeats=True)):
        given += listed(page)
        client.add_events(events_of(name, [f"i{number * 7}"]))
    assert sorted(given) == sorted(SHOP["item_id"]) and number == 9


def test_an_item_hidden_during_paging_is_gone_from_every_list(client, stock, name):
    batch = stock(*(f"{name}-{n}" for n in range(6)))
    first = client.recommend(filter=batch, k=2)
    hidden, deleted, *rest = listed(client.recommend(filter=batch, cursor=first.cursor))
    client.update_items([{"item_id": hidden, "available": False}])
    client.delete_item(deleted)
    assert sorted(listed(client.recommend(filter=batch, cursor=first.cursor))) == sorted(rest)
    for answer in client.recommend(k=500), client.recommend("u1", k=500), client.similar(rest[0], k=500):
        assert rest[1] in listed(answer) and not {hidden, deleted} & set(listed(answer))


def test_a_scenario_gives_defaults_and_its_filter_always_holds(client):
    assert aisles(client.recommend("u2", scenario="small")) == [1, 1, 1]
    narrowed = client.recommend(scenario="small", k=100, filter={"brand": "brand1"}, exclude=["i41"])
    assert sorted(listed(narrowed)) == ["i121", "i81"]


def test_caps_hold_and_still_fill_the_list(client):
    for fields in {}, {"user_id": "u1"}, {"user_id": "u1", "diversity": 0.5}:
        answer = client.recommend(scenario="capped", k=12, filter=SHOP, attributes=True, **fields)
        assert Counter(item.attributes["brand"] for item in answer.items) == {f"brand{n}": 2 for n in range(5)}
    answer = client.recommend("u1", scenario="by-tag", filter=SHOP, attributes=True)
    assert len({tag for item in answer.items for tag in item.attributes["tags"]}) == 2 * len(answer.items) == 6


def test_boosts_lift_and_bury(client):
    answer = client.recommend("u8", scenario="boosted", filter=SHOP)
    assert listed(answer)[0] == "i159" and 0 not in aisles(answer)


def test_exploring_gives_slots_to_items_that_were_hardly_shown(client, stock, name):
    fresh = [f"{name}-{n}" for n in range(30)]
    stock(*fresh)
    assert not set(listed(client.recommend(k=10))) & set(fresh)
    answers = [listed(client.recommend(scenario="exploring")) for _ in range(20)]
    tried = [item_id for answer in answers for item_id in answer if item_id in fresh]
    assert all(len(set(answer)) == 10 and answer[0] not in fresh for answer in answers)
    assert 30 <= len(tried) <= 60 and len(set(tried)) > 10
