import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from shortlist.client import ApiError, Item, NewEvent
from tests.api.talk import AT, SHOP, aisles, events_of, listed
from tests.helpers import ids, shop
from tests.servers import eventually


def times(client, user_id):
    return {event["item_id"]: datetime.fromisoformat(event["timestamp"]) for event in client.user(user_id).events}


def test_an_event_changes_the_very_next_list_on_any_worker(client, site, name):
    for item_id in "i6", "i14", "i22", "i30", "i38", "i46":
        client.add_events([NewEvent(user_id=name, item_id=item_id)])
        anew = {"Connection": "close"}
        assert item_id not in ids(site.get("/v1/recommend", params={"user_id": name, "k": 500}, headers=anew))
    assert aisles(client.recommend(name, filter=SHOP)).count(6) >= 6


def test_item_changes_reach_every_worker(site, stock, name):
    batch = stock(name)

    def everywhere():
        asked = {"json": {"filter": batch}, "headers": {"Connection": "close"}}
        return all(name in site.post("/v1/recommend", **asked).text for _ in range(20))

    eventually(everywhere, patience=10)


def test_awkward_ids_work_in_every_call_and_come_back_unchanged(client, stock, name):
    awkward = ["007", "7", "a/b", "ü 1?&#%", " padded ", "a+b", "nul\0", "😀" * 256]
    batch = stock(*awkward)
    assert sorted(listed(client.recommend(filter=batch))) == sorted(listed(client.rank(awkward))) == sorted(awkward)
    for text in awkward:
        others = set(awkward) - {text}
        client.add_events(events_of(text, [text]))
        client.update_users([{"user_id": text, "note": text}])
        assert client.item(text) == {"item_id": text, "batch": name}
        assert set(listed(client.recommend(text, filter=batch))) == others
        assert set(listed(client.similar(text, filter=batch))) == others
        held = client.user(text)
        assert (held.user_id, held.attributes, held.events[0]["item_id"]) == (text, {"note": text}, text)
    assert set(listed(client.recommend(7, history=[7], exclude=[7], filter=batch))) == set(awkward) - {"7"}
    for text in awkward:
        client.delete_item(text)
    assert listed(client.recommend(filter=batch)) == []
    client.delete_user("ü 1?&#%")
    client.merge_users("a/b", "007")
    assert (len(client.user("007").events), len(client.user("7").events)) == (2, 1)
    with pytest.raises(ApiError, match="404"):
        client.user("ü 1?&#%")


def test_events_out_of_order_give_the_same_list(client, name):
    item_ids = ["i1", "i9", "i17", "i2", "i10", "i18"]
    rows = [{"item_id": item_id, "timestamp": AT - timedelta(hours=9 - n)} for n, item_id in enumerate(item_ids)]
    client.add_events([row | {"user_id": name} for row in rows])
    for row in random.Random(0).sample(rows, len(rows)):
        client.add_events([row | {"user_id": f"{name}-shuffled"}])
    assert client.recommend(name, at=AT).items == client.recommend(f"{name}-shuffled", at=AT).items


def test_events_from_the_future_get_the_servers_time_and_keep_their_visits(client, name):
    before = datetime.now(UTC) - timedelta(milliseconds=1)
    ahead = before + timedelta(days=365)
    later = events_of(name, ["i3"], timestamp=ahead + timedelta(hours=1))
    client.add_events(later + events_of(name, ["i1", "i2"], timestamp=ahead))
    stored = times(client, name)
    assert before <= stored["i1"] == stored["i2"] < stored["i3"] <= datetime.now(UTC)


def test_events_without_a_time_keep_their_row_order(client, name):
    client.add_events(events_of(name, ["i9", "i1", "i5"]))
    stored = times(client, name)
    assert stored["i1"] - stored["i9"] == stored["i5"] - stored["i1"] == timedelta(microseconds=1)


def test_an_event_comes_back_as_given_with_its_context_as_text(client, name):
    fields = {"event": "purchase", "value": 2.5, "event_id": name, "recommendation_id": "r"}
    context = {"device": "phone", "app": True, "build": 12, "ratio": 1.5, "campaign": None}
    client.add_events(events_of(name, ["i1"], timestamp="2020-02-01T10:00:00+01:00", context=context, **fields))
    as_text = {"device": "phone", "app": "true", "build": "12", "ratio": "1.5"}
    assert client.user(name).events == [
        {"item_id": "i1", "timestamp": "2020-02-01T09:00:00Z", "context": as_text, **fields}
    ]
    assert len(client.recommend(name, context=context).items) == 10


def test_a_repeated_event_id_counts_once(client, name):
    first = client.add_events(events_of(name, ["i1", "i1"], event_id=name))
    again = client.add_events(events_of(name, ["i1"], event_id=name) + events_of(name, ["i2"]))
    assert (first.accepted, first.duplicates, again.accepted, again.duplicates) == (1, 1, 1, 1)
    assert len(client.user(name).events) == 2


def test_a_batch_with_one_bad_row_stores_nothing(client, name):
    with pytest.raises(ApiError, match=r"events\.1\.item_id"):
        client.add_events(events_of(name, ["i1", ""]))
    with pytest.raises(ApiError, match="404"):
        client.user(name)


def test_batches_that_arrive_together_each_get_their_own_count(site, client, name):
    def post(size):
        events = [{"user_id": name, "item_id": f"{name}-{size}-{n}"} for n in range(size)]
        shared = {"user_id": name, "item_id": name, "event_id": name}
        return site.post("/v1/events", json={"events": [*events, shared]}).json()["accepted"] - size

    with ThreadPoolExecutor(16) as pool:
        assert sorted(pool.map(post, range(32))) == [0] * 31 + [1]
    assert len(client.user(name).events) == sum(range(32)) + 1


def test_an_event_for_an_unknown_item_counts_once_the_item_arrives(client, stock, name):
    client.add_events([{"user_id": f"{name}-{n}", "item_id": f"{name}-late"} for n in range(5)])
    assert f"{name}-late" not in listed(client.recommend(k=500))
    batch = stock(f"{name}-other", f"{name}-late")
    assert listed(client.recommend(filter=batch)) == [f"{name}-late", f"{name}-other"]
    assert listed(client.recommend(f"{name}-0", filter=batch)) == [f"{name}-other"]


def test_a_new_item_is_placed_by_its_attributes_at_once(client, stock, name):
    batch = stock(*(shop()[1].row(aisle, named=True) | {"item_id": f"{name}-{aisle}"} for aisle in (3, 4)))
    for aisle in 3, 4:
        assert aisles(client.similar(f"{name}-{aisle}", filter=SHOP)).count(aisle) >= 6
        history = [f"i{aisle + 8 * n}" for n in range(1, 5)]
        assert listed(client.recommend(history=history, filter=batch))[0] == f"{name}-{aisle}"


def test_bare_odd_and_doubled_items_all_work(client, stock, name):
    odd = {"brand": "never seen", "tags": ["new", None], "price": "on request", "size": {"cm": 3}, "aisle": None}
    batch = stock(f"{name}-bare", {"item_id": f"{name}-odd", **odd})
    stock({"item_id": name, "price": 1, "title": "First"}, {"item_id": name, "price": 2})
    assert client.item(name) == {"item_id": name, "batch": name, "title": "First", "price": 2}
    assert len(client.recommend("u1", filter=batch).items) == 3
    assert listed(client.recommend(filter=batch | {"brand": "never seen", "tags": "new"})) == [f"{name}-odd"]
    assert listed(client.recommend(filter=batch | {"price": {"gt": 0}})) == [name]


def test_price_and_stock_changes_count_at_once_field_by_field(client, stock, name):
    cheap = stock({"item_id": name, "price": 30, "title": "Kept"}) | {"price": {"lt": 20}}
    for change, expected in [
        ({}, []),
        ({"price": 10}, [name]),
        ({"available": False}, []),
        ({"price": 5}, []),
        ({"available": True}, [name]),
        ({"price": None}, []),
    ]:
        client.update_items([Item(item_id=name, **change)])
        assert listed(client.recommend(filter=cheap)) == expected, change
    assert client.item(name)["title"] == "Kept"
    client.delete_item(name)
    with pytest.raises(ApiError, match="404"):
        client.item(name)


def test_attributes_that_only_posted_items_have_can_be_filtered(client, stock, name):
    stock(
        {"item_id": f"{name}-a", "added": "2024-03-01T00:00:00Z", "code": "12", "sale": True, "sizes": [38, 39]},
        {"item_id": f"{name}-b", "added": "2024-05-01T00:00:00Z", "code": "012", "sale": False, "sizes": [40, 41, 42]},
    )
    for written in {"added": {"lt": "2024-04-01"}}, {"code": 12}, {"sale": True}, {"sizes": 38}:
        assert listed(client.recommend(filter=written)) == [f"{name}-a"], written


def test_not_interested_holds_in_every_kind_of_list(client, name):
    [top] = listed(client.recommend(k=1))
    client.add_events(events_of(name, [top], event="Not_Interested"))
    for fields in {}, {"repeats": True}, {"personalize": False}, {"scenario": "exploring"}:
        assert top not in listed(client.recommend(name, k=500, **fields))


def test_without_personalize_a_list_uses_nothing_about_the_person(client, name):
    client.add_events(events_of(name, ["i5", "i13", "i21"]))
    asked = {"history": ["i29"], "context": {"device": "phone"}, "at": AT}
    anybody, ranked = client.recommend(at=AT).items, client.rank(SHOP["item_id"], at=AT).items
    assert client.recommend(name, **asked).items != anybody
    assert client.recommend(name, personalize=False, **asked).items == anybody
    client.update_users([{"user_id": name, "personalize": False}])
    assert client.recommend(name, personalize=True, **asked).items == anybody
    assert client.rank(SHOP["item_id"], name, **asked).items == ranked
    assert client.user(name).personalize is False


def test_impressions_are_stored_on_request_and_do_not_make_an_item_seen(client, name):
    shown = client.recommend(name, k=3, record_impressions=True)
    stored = {(event["item_id"], event["event"], event["recommendation_id"]) for event in client.user(name).events}
    assert stored == {(item_id, "impression", shown.id) for item_id in listed(shown)}
    assert set(listed(shown)) <= set(listed(client.recommend(name, k=500)))


def test_an_export_has_archived_and_live_events(client):
    client.add_events(events_of("u299", ["i0"], event="like"))
    exported = [event["item_id"] for event in client.user("u299").events]
    assert exported == [*shop()[0].filter(user_id="u299")["item_id"], "i0"]


def test_merging_moves_a_visitors_events_to_the_account(client, name):
    client.add_events(events_of(f"{name}-visitor", ["i1"]) + events_of(name, ["i2"]))
    client.merge_users(f"{name}-visitor", name)
    client.merge_users(name, name)
    assert set(times(client, name)) == {"i1", "i2"}
    assert listed(client.recommend(name, filter={"item_id": ["i1", "i2", "i3"]})) == ["i3"]
    with pytest.raises(ApiError, match="404"):
        client.user(f"{name}-visitor")


def test_a_deleted_user_is_a_stranger_at_once_and_no_late_exposure_brings_them_back(client, site):
    for _ in range(10):
        site.get("/v1/recommend?user_id=u298&scenario=front", headers={"Connection": "close"})
    client.delete_user("u298")
    assert client.recommend("u298", at=AT).items == client.recommend(at=AT).items
    with pytest.raises(ApiError, match="404"):
        client.user("u298")
