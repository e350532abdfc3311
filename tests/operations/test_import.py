import pytest

from shortlist.store import archive, draining
from tests.helpers import Home, ids
from tests.operations.steps import event, events_of, opened, post, stored_items
from tests.servers import eventually


@pytest.fixture
def empty(tmp_path):
    return Home(tmp_path / "home")


@pytest.fixture
def file(tmp_path):
    def write(*lines):
        (path := tmp_path / f"file{len(list(tmp_path.iterdir()))}.csv").write_text("\n".join(lines))
        return path

    return write


def test_overlapping_files_double_nothing_and_real_repeats_stay(cli, empty, file):
    header, a, b, c = "user_id,item_id,timestamp", "u,a,2024-03-01", "u,b,2024-03-02", "u,c,2024-03-03"
    first = file(header, a, a, b)
    cli(empty, "import", first, file(header, b, b, c))
    assert "Stored 0 new events" in cli(empty, "import", first).stderr
    assert stored_items(empty, "u") == ["a", "a", "b", "b", "c"]


def test_rows_that_share_an_event_id_are_one_event(cli, empty, file):
    header = "user_id,item_id,event_id"
    cli(empty, "import", file(header, "u,a,1", "u,a,2", "u,b,1"), file(header, "v,c,2", "u,d,3"))
    assert (stored_items(empty, "u"), stored_items(empty, "v")) == (["a", "a", "d"], [])


def test_untimed_rows_keep_their_order_across_segments_and_come_before_timed_ones(cli, empty, file, monkeypatch):
    for module in archive, draining:
        monkeypatch.setattr(module, "SEGMENT_ROWS", 2)
    cli(empty, "import", file("user_id,item_id,timestamp", "u,timed,2001-01-01"))
    cli(empty, "import", file("user_id,item_id", "u,z", "v,a", "u,y", "u,z", "u,x"))
    cli(empty, "import", file("user_id,item_id", "u,z", "u,y", "u,z", "u,x", "u,w"))
    assert stored_items(empty, "u") == ["z", "y", "z", "x", "w", "timed"]


def test_a_bad_file_stores_nothing_of_the_good_ones(cli, empty, file):
    cli(empty, "import", file("user_id,item_id", "u,a"), "--items", "missing.csv", status=2)
    assert "--items" in cli(empty, "import", file("user_id,item_id", "u,a"), "--replace", status=2).stderr
    assert "shortlist train" in cli(empty, "rebuild", status=2).stderr
    assert not empty.path.exists()


def test_replace_withdraws_missing_items_until_they_return_and_leaves_hidden_ones_hidden(cli, empty, file):
    def available():
        with opened(empty) as store:
            return [item.get("available", True) for item in store.items("abc")]

    cli(empty, "import", "--items", file("item_id,available", "a,true", "b,true", "c,false"))
    cli(empty, "import", "--replace", "--items", file("item_id,price", "a,1"))
    assert available() == [True, False, False]
    whole = file("item_id,price", "a,1", "b,2", "c,3")
    cli(empty, "import", "--replace", "--items", whole)
    assert available() == [True, True, False]
    assert "Stored 0 new or changed items" in cli(empty, "import", "--replace", "--items", whole).stderr


def test_an_import_reaches_a_running_server_and_doubles_no_event_from_http(cli, home, file):
    time = "2024-03-01T09:30:00Z"
    with home.serve() as client:
        post(client, "events", events=[event("new", "i1", timestamp=time, event_id="from the client")])
        events = file("user_id,item_id,timestamp", f"new,i1,{time}", f"new,i2,{time}")
        users = file("user_id,city", "new,Oslo")
        cli(home, "import", events, "--items", file("item_id,brand", "fresh,unheard"), "--users", users)
        post(client, "events", events=[event("new", "i2", timestamp=time)])

        assert sorted(row["item_id"] for row in events_of(client, "new")) == ["i1", "i2"]
        assert client.get("/v1/users?user_id=new").json()["attributes"] == {"city": "Oslo"}
        listed = eventually(lambda: len(got := ids(post(client, "recommend", user_id="new", k=100))) == 39 and got)
        assert "fresh" in listed and not {"i1", "i2"} & set(listed)


def test_keep_days_drops_old_events_but_no_wish_to_never_see_an_item(cli, home, file):
    home.env["SHORTLIST_KEEP_DAYS"] = "30"
    assert "keep_days" in cli(home, "rebuild", status=2).stderr
    assert len(stored_items(home, "u1")) == 4
    cli(home, "import", file("user_id,item_id,event,timestamp", "u1,i9,not_interested,2020-01-01"))
    cli(home, "train", file("user_id,item_id", "u1,untimed"))
    assert stored_items(home, "u1") == ["untimed", "i9"]
    with opened(home) as store:
        assert (len(store.user("u1").events), len(store.user("u1").blocked), store.user("u2")) == (1, 1, None)
