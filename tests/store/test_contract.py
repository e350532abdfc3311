"""One suite for SQLite, Redis and Redis Cluster."""

import math
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import polars as pl
import pytest

from shortlist.data.schema import EVENT_TABLE, RECENT_EVENTS, RECENT_IMPRESSIONS, Event, key_of, kind_of
from shortlist.store import live
from shortlist.store.backend import BusyError
from shortlist.store.changes import (
    EventsAdded,
    Exposure,
    ExposuresAdded,
    ItemDeleted,
    ItemsUpdated,
    UserDeleted,
    UsersMerged,
    UsersUpdated,
    encode,
)
from shortlist.store.draining import archiving, commit, import_events
from shortlist.store.erasing import erase
from shortlist.store.history import experiment_outcomes, export_user, user_ids
from shortlist.store.opening import open_store
from shortlist.store.refreshing import refresh_stale


def tidy(store):
    """What a rebuild does to the store before it trains."""
    with archiving(store):
        erase(store)
        refresh_stale(store)


def file_of(events):
    rows = [(e.user_id, e.item_id, e.time, e.event, e.value, e.event_id, None) for e in events]
    return pl.LazyFrame(rows, {**EVENT_TABLE, "timestamp": pl.Int64}, orient="row").cast(dict(EVENT_TABLE))


def import_file(store, events):
    with archiving(store):
        added = import_events(store, file_of(events))
        commit(store)
        refresh_stale(store)
    return added


def recorded(store, user_id):
    record = store.user(user_id)
    return record.events[["time", "item"]].tolist() if record else []


def exported(store, user_id):
    return [event["item_id"] for event in (export_user(store, user_id) or {"events": []})["events"]]


def contents(record):
    return [array.tobytes() for array in (record.events, record.older, record.impressions, record.blocked)]


def test_a_record_sorts_events_and_sets_the_reserved_types_apart(store):
    user = "ü 1?&#%{x}"
    store.add_events([Event(user, "b", 2, "buy", 1e300), Event(user, "c", 3, "impression")])
    store.add_events([Event(user, "d", 4, "not_interested"), Event(user, "a", 1)])
    record = store.user(user)
    assert recorded(store, user) == [(1, key_of("a")), (2, key_of("b"))]
    assert record.events["kind"].tolist() == [kind_of(None), kind_of("buy")]
    assert math.isnan(record.events["value"][0]) and math.isfinite(record.events["value"][1])
    assert (record.impressions["item"].tolist(), record.blocked.tolist()) == ([key_of("c")], [key_of("d")])
    assert store.user("someone else") is None


def test_a_long_record_is_the_same_from_any_order_of_events_and_from_a_file(store):
    chance = random.Random(1)
    types = [None, None, "buy", "impression"] * 20 + ["not_interested"]
    rows = [
        (str(chance.randrange(3000)), chance.randrange(900), chance.choice(types), chance.choice([None, -1.0, 2.0]))
        for _ in range(4000)
    ]
    for user in "first", "second":
        chance.shuffle(rows)
        start = 0
        while batch := rows[start : (start := start + chance.choice([3, 20, 400]))]:
            store.add_events([Event(user, *row) for row in batch])
    import_file(store, [Event("filed", *row) for row in rows])
    first, second, filed = store.users(["first", "second", "filed"])
    assert contents(first) == contents(second) == contents(filed)
    assert (len(first.events), len(first.impressions)) == (RECENT_EVENTS, RECENT_IMPRESSIONS)
    seen = {key_of(item) for item, _, event, _ in rows if event in (None, "buy")}
    assert {*first.events["item"], *first.older} == seen


def test_an_event_id_counts_once_at_once_within_a_day_and_from_the_next_rebuild_after(store, monkeypatch):
    day = live.today()
    assert store.add_events([Event("u", "a", 1, event_id="1"), Event("u", "b", 2, event_id="1")]) == 1
    monkeypatch.setattr(live, "today", lambda: day + 1)
    assert store.add_events([Event("u", "a", 3, event_id="1"), Event("u", "c", 4, event_id="2")]) == 1
    tidy(store)
    monkeypatch.setattr(live, "today", lambda: day + 2)
    assert store.add_events([Event("u", "a", 5, event_id="1")]) == 1
    tidy(store)
    assert exported(store, "u") == ["a", "c"]
    assert recorded(store, "u") == [(1, key_of("a")), (4, key_of("c"))]


def test_items_change_field_by_field_and_the_later_row_wins(store):
    store.write(ItemsUpdated([{"item_id": "007", "price": 1, "brand": "x"}, {"item_id": "7"}]))
    store.write(ItemsUpdated([{"item_id": "007", "price": 2, "size": "S"}, {"item_id": "007", "price": 3}]))
    assert store.items(["007", "7", "8"]) == [{"price": 3, "brand": "x", "size": "S"}, {}, None]
    store.write(ItemsUpdated([{"item_id": "007", "brand": None}]))
    store.write(ItemDeleted("7"))
    assert store.items(["007", "7"]) == [{"price": 3, "size": "S"}, None]


def test_the_log_returns_changes_in_order_from_any_position_until_it_is_trimmed(store):
    changes = [EventsAdded([Event("u", "a", 1, context={"k": "v"})]), ItemDeleted("a"), UsersMerged("u", "v")]
    for change in changes:
        store.write(change)
    assert store.changes(0) == list(enumerate(changes, 1))
    assert store.changes(1, limit=1) == [(2, changes[1])]
    store.backend.trim(2, live.today())
    assert (store.changes(0), store.head()) == ([(3, changes[2])], 3)


def test_any_reader_finishes_an_interrupted_write_and_a_slow_one_undoes_nothing(store):
    changes = [
        EventsAdded([Event("gone", "a", 1), Event("visitor", "b", 2)]),
        ItemsUpdated([{"item_id": "a", "price": 1}]),
        UsersMerged("visitor", "account"),
        UserDeleted("gone", 5),
        ItemsUpdated([{"item_id": "a", "price": 2}]),
        EventsAdded([Event("visitor", "c", 6)]),
    ]
    for change in changes:
        store.backend.append(encode(change), [], live.today())
    for position, change in reversed(store.changes(0)):
        store.apply(position, change)
    assert store.items(["a"]) == [{"price": 2}]
    assert store.user("gone") is None
    assert (recorded(store, "account"), recorded(store, "visitor")) == ([(2, key_of("b"))], [(6, key_of("c"))])


def test_writers_and_a_rebuild_at_once_lose_and_double_nothing(store, settings):
    def write(writer):
        with closing(open_store(settings)) as own:
            for batch in range(15):
                own.add_events(
                    [Event("u", f"{writer}-{batch}-{n}", n, event_id=f"{writer}-{batch}-{n}") for n in range(9)]
                )
                own.write(UsersUpdated([{"user_id": "u", f"writer {writer}": batch}]))
                assert key_of(f"{writer}-{batch}-0") in own.users(["u"])[0].events["item"]

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, writer) for writer in (0, 1, 2, 2)]
        for number in range(5):
            import_file(store, [Event("u", f"filed {number}", 1)])
    for writer in writers:
        writer.result()
    items = exported(store, "u")
    assert len(items) == len(set(items)) == len(recorded(store, "u")) == 3 * 15 * 9 + 5
    assert store.user("u").attributes == {f"writer {writer}": 14 for writer in range(3)}


def test_random_writes_imports_and_rebuilds_agree_with_a_dictionary(store, servers):
    chance, users = random.Random(len(servers) + 1), list("abcd")
    expected = {user: [] for user in users}
    for time in range(1, 45):
        user, other = chance.sample(users, 2)
        match chance.choice(["post"] * 4 + ["import", "merge", "merge", "delete", "rebuild"]):
            case "post" | "import" as how:
                (store.add_events if how == "post" else lambda e: import_file(store, e))([Event(user, str(time), time)])
                expected[user].append(time)
            case "merge":
                store.write(UsersMerged(user, other))
                expected |= {user: [], other: sorted(expected[user] + expected[other])}
            case "delete":
                store.write(UserDeleted(user, time))
                expected[user] = []
            case "rebuild":
                tidy(store)
        assert exported(store, other) == list(map(str, expected[other]))
        assert {name: [row[0] for row in recorded(store, name)] for name in users} == expected
    assert user_ids(store) == [user for user in users if expected[user]]


def test_a_merge_keeps_the_accounts_attributes_and_fills_their_gaps(store):
    store.write(
        UsersUpdated([{"user_id": "v", "city": "Rome", "personalize": False}, {"user_id": "a", "city": "Oslo"}])
    )
    store.write(UsersMerged("v", "a"))
    store.write(UsersMerged("a", "a"))
    assert (store.user("a").attributes["city"], store.user("a").personalize, store.user("v")) == ("Oslo", False, None)
    assert user_ids(store) == ["a"]
    tidy(store)
    assert user_ids(store) == ["a"]


def test_importing_a_merged_visitors_file_again_doubles_nothing(store):
    file = [Event("visitor", "a", 1)]
    import_file(store, file)
    store.write(UsersMerged("visitor", "account"))
    assert import_file(store, file) == 0
    assert (exported(store, "account"), exported(store, "visitor")) == (["a"], [])


def test_no_byte_of_a_deleted_id_is_left_and_an_old_file_does_not_bring_it_back(store, settings, servers):
    person, visitor, chance = "person-4711", "visitor-4711", random.Random(0)
    file = [Event(person, "a", 1), Event(visitor, "b", 1), Event("other", "a", 1)]
    import_file(store, file)
    for time in range(2, 300):
        store.add_events([Event(chance.choice([person, visitor, "other"]), "x" * chance.randrange(1, 250), time)])
        if time % 50 == 0:
            tidy(store)
            store.backend.trim(time - 45, live.today())
    store.write(UsersMerged(visitor, person))
    tidy(store)
    store.write(UsersUpdated([{"user_id": person, "mail": f"{person}@example.org"}]))
    store.write(ExposuresAdded([Exposure(person, 400, "test", "a", "list")]))
    others = len(exported(store, "other"))
    store.write(UserDeleted(person, 500))
    assert (store.user(person), export_user(store, person)) == (None, None)

    tidy(store)
    assert import_file(store, file) == 0
    files = [path for folder in (settings.home, *(s.folder for s in servers)) for path in folder.rglob("*.*")]
    assert [path for path in files if b"-4711" in path.read_bytes()] == []
    assert [path for path in files if path.suffix == ".parquet" and "-4711" in str(pl.read_parquet(path).rows())] == []
    assert "-4711" not in str(store.changes(0, 1000))
    assert len(exported(store, "other")) == others
    assert import_file(store, [Event(person, "back again", 600)]) == 1


def test_an_experiments_outcomes_outlive_the_log_and_follow_merges_and_deletions(store):
    store.write(ExposuresAdded([Exposure(user, 1, "test", arm, f"{user}1") for user, arm in ("ua", "vb", "wb")]))
    store.add_events([Event("u", "x", 2, "buy", recommendation_id="u1"), Event("v", "x", 2, "buy")])
    tidy(store)
    store.backend.trim(store.head(), live.today())
    store.write(UsersMerged("u", "account"))
    store.write(UserDeleted("w", 3))
    store.add_events([Event("account", "x", 4, recommendation_id="u1")])
    assert sorted(experiment_outcomes(store, "test").rows()) == [("account", "a", ["", "buy"]), ("v", "b", [])]
    assert export_user(store, "v")["exposures"][0]["arm"] == "b"


def test_a_lock_has_one_holder_and_is_free_afterwards(store, settings):
    with closing(open_store(settings)) as other:
        with store.backend.lock("rebuild"):
            store.backend.confirm_locks()
            with pytest.raises(BusyError), other.backend.lock("rebuild", wait=False):
                pass
        with other.backend.lock("rebuild"):
            other.backend.confirm_locks()


def test_two_homes_on_one_server_share_nothing(store, settings, tmp_path):
    store.add_events([Event("u", "a", 1)])
    with closing(open_store(settings.model_copy(update={"home": tmp_path / "other"}))) as other:
        assert (other.user("u"), other.head()) == (None, 0)
