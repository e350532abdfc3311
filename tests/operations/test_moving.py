"""Backups, the move to Redis, a lost store, and several machines."""

import pytest

from shortlist.data.schema import Event
from shortlist.errors import UnavailableError
from shortlist.store.changes import ItemsUpdated, UsersUpdated
from tests.helpers import Home, ids, shop
from tests.operations.steps import event, events_of, opened, post, serving, stored_items, wait_for_version
from tests.servers import eventually, redis_cluster, s3_server


def write_some(home, name):
    with opened(home) as store:
        store.write(ItemsUpdated([{"item_id": name, "price": 3}]))
        store.write(UsersUpdated([{"user_id": "u1", name: True}]))
        return store.add_events([Event("u1", name, 2 * 10**15, event_id=name)])


def holdings(home):
    with opened(home) as store:
        record = store.user("u1")
        live = record.events.tobytes(), record.attributes, store.items(["i1", "archived", "logged"]), store.changes(0)
    return *live, stored_items(home, "u1")


@pytest.fixture
def used(cli, home):
    """A home with writes in the archive and writes that only the log has."""
    write_some(home, "archived")
    cli(home, "rebuild")
    write_some(home, "logged")
    return home


def test_a_home_moves_to_redis_and_its_backup_is_a_home_that_holds_the_same(cli, used, redis, tmp_path):
    before, moved, backup = holdings(used), Home(used.path, redis_url=redis.url), Home(tmp_path / "backup")
    with opened(used) as forgotten_server:
        assert holdings(moved) == before
        with pytest.raises(UnavailableError, match="moved to Redis"):
            forgotten_server.add_events([Event("u1", "lost", 1)])
    assert not list(used.path.glob("live.*"))
    for command in "rebuild", "restore":
        assert "SHORTLIST_REDIS_URL" in cli(used, command, status=2).stderr

    cli(moved, "backup", backup.path)
    assert "exists" in cli(moved, "backup", backup.path, status=2).stderr
    assert holdings(backup) == before
    assert write_some(moved, "logged") == write_some(backup, "logged") == 0
    with Home(backup.path, redis_url=redis.url).serve() as client:
        assert post(client, "recommend", user_id="u1").json()["version"] == serving(cli, moved)


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_a_lost_live_store_is_noticed_and_restored_from_the_archive(cli, used, store, request):
    if store == "redis":
        used = Home(used.path, redis_url=(redis := request.getfixturevalue("redis")).url)
    assert "nothing to restore" in cli(used, "restore", status=2).stderr
    if store == "redis":
        redis.client.flushall()
    else:
        (used.path / "live.sqlite").unlink()
    assert "shortlist restore" in cli(used, "rebuild", status=1).stderr
    cli(used, "restore")
    events, attributes, items, _, exported = holdings(used)
    assert (len(events), attributes, items[1:]) == (5 * 24, {"archived": True}, [{"price": 3}, None])
    assert exported[-1] == "archived"


def test_two_servers_that_share_only_s3_and_a_redis_cluster_act_as_one(tmp_path):
    (tmp_path / "s3").mkdir()
    with s3_server(tmp_path / "s3") as variables, redis_cluster(tmp_path / "cluster") as nodes:
        homes = [Home(tmp_path / name, redis_url=nodes[0].url, storage_url="s3://shop/live") for name in "jab"]
        for home in homes:
            home.env |= variables
        job = homes[0]
        job.train(*shop(users=16, items=40, visits=4))
        with homes[1].serve() as one, homes[2].serve() as other:
            best = ids(post(one, "recommend", user_id="u1"))[0]
            post(one, "events", events=[event("u1", best)])
            assert best not in ids(post(other, "recommend", user_id="u1"))
            assert other.delete("/v1/users?user_id=u2").status_code == 204

            version = job.run("rebuild").stdout.split()[-1].rstrip(".")
            for client in one, other:
                wait_for_version(client, version)
                assert (len(events_of(client, "u1")), events_of(client, "u2")) == (5, [])

            nodes[1].kill()
            eventually(lambda: any(post(one, "recommend", user_id=f"u{n}").json().get("degraded") for n in range(16)))
            nodes[1].start()
            eventually(
                lambda: one.post("/v1/events", json={"events": [event(f"u{n}", "i1") for n in range(16)]}).is_success
            )
    assert not [path for home in homes for path in home.path.rglob("*") if path.suffix in (".parquet", ".sqlite")]
