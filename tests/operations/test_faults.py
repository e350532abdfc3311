"""Each test kills, stops, fills or damages something real."""

import itertools
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import polars as pl
import pytest

from shortlist.data.schema import Event
from shortlist.store.changes import UserDeleted, UsersMerged
from tests.helpers import Home, ids, shop
from tests.operations.steps import event, events_of, opened, post, serving, stored_items, versions
from tests.servers import RedisServer, eventually


def batch(number):
    return [event("writer", f"item {number}-{n}", event_id=f"{number}-{n}") for n in range(10)]


def write_until(client, crash):
    """Post from several threads and crash in their midst. Returns the batches acknowledged and those in doubt."""
    numbers, acknowledged = itertools.count(), []

    def write():
        for number in numbers:
            with suppress(httpx.TransportError):
                if client.post("/v1/events", json={"events": batch(number)}).is_success:
                    acknowledged.append(number)
                    continue
            return number
        return None

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write) for _ in range(4)]
        eventually(lambda: len(acknowledged) > 30)
        crash()
    return acknowledged, [writer.result() for writer in writers]


def assert_each_once(cli, home, client, acknowledged, in_doubt):
    def stored():
        return sorted(row["event_id"] for row in events_of(client, "writer"))

    assert len(kept := stored()) % 10 == 0
    assert set(kept) >= {row["event_id"] for number in acknowledged for row in batch(number)}
    for number in in_doubt:
        post(client, "events", events=batch(number))
    expected = sorted(row["event_id"] for number in acknowledged + in_doubt for row in batch(number))
    assert stored() == expected
    with opened(home) as store:
        assert len(store.user("writer").events) == len(expected)
    cli(home, "rebuild")
    assert stored() == expected


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_a_killed_server_has_every_acknowledged_event_once(cli, home, store, request):
    if store == "redis":
        home = Home(home.path, redis_url=request.getfixturevalue("redis").url)
    with home.serve() as client:
        outcome = write_until(client, lambda: os.killpg(client.process.pid, signal.SIGKILL))
    with home.serve() as client:
        assert_each_once(cli, home, client, *outcome)


def assert_degraded_until(client, recover):
    for _ in range(5):
        answer = client.post("/v1/recommend", json={"user_id": "u1", "history": ["i0"]}, timeout=2)
        assert len(ids(answer)) == 10 and "i0" not in ids(answer) and answer.json()["degraded"]
    refused = client.post("/v1/events", json={"events": [event("u2", "i1")]})
    assert refused.status_code == 503 and "retry-after" in refused.headers
    recover()
    eventually(lambda: not post(client, "recommend", user_id="u1").json().get("degraded"))
    eventually(lambda: client.post("/v1/events", json={"events": [event("u2", "i1")]}).is_success)


def test_with_redis_killed_or_hanging_lists_are_degraded_and_nothing_is_lost(cli, home, redis):
    home = Home(home.path, redis_url=redis.url)
    with home.serve() as client:
        outcome = write_until(client, redis.kill)
        assert "Redis" in cli(home, "rebuild", status=1).stderr
        assert_degraded_until(client, redis.start)
        assert_each_once(cli, home, client, *outcome)

        redis.process.send_signal(signal.SIGSTOP)
        assert_degraded_until(client, lambda: redis.process.send_signal(signal.SIGCONT))

        redis.client.config_set("maxmemory", 1)
        assert client.post("/v1/events", json={"events": batch("full")}).status_code == 503
        assert not post(client, "recommend", user_id="u1").json().get("degraded")
        redis.client.config_set("maxmemory", 0)
        assert post(client, "events", events=batch("full")).json()["accepted"] == 10


def test_a_redis_that_could_lose_events_is_refused_with_the_lines_to_change(cli, home, tmp_path):
    with RedisServer(tmp_path / "cache", "--appendonly", "no", "--maxmemory-policy", "allkeys-lru") as cache:
        message = cli(Home(home.path, redis_url=cache.url), "rebuild", status=2).stderr
    assert message.splitlines()[-2:] == ["  appendonly yes", "  maxmemory-policy noeviction"]
    with RedisServer(tmp_path / "managed", "--rename-command", "CONFIG", "") as managed:
        cli(Home(home.path, redis_url=managed.url), "rebuild")


# Each file that a rebuild writes ends in a rename, so dying at the nth rename reaches every state on disk.
DYING_REBUILD = """
import os, signal, sys
from shortlist.cli import main
left, replace = int(sys.argv.pop()), os.replace
def replace_or_die(source, target):
    global left
    if str(source).endswith(".partial") and (left := left - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    replace(source, target)
os.replace = replace_or_die
sys.exit(main())
"""


def test_a_killed_rebuild_leaves_no_lock_and_no_half_version_and_the_next_finishes_its_work(cli, home):
    first, before = serving(cli, home), stored_items(home, "u1") + stored_items(home, "u2")
    with opened(home) as store:
        store.add_events([Event("u1", "i39", 2 * 10**15), Event("person-4711", "i1", 1)])
        store.write(UsersMerged("u2", "u1"))
        store.write(UserDeleted("person-4711", 2))
    for renames in 3, 7, 1, 9:
        dying = subprocess.run([sys.executable, "-c", DYING_REBUILD, "rebuild", str(renames)], env=home.env)
        assert dying.returncode == -signal.SIGKILL
        assert [row["version"] for row in versions(cli, home)] == [first]
    assert len(list(home.path.glob("versions/*/"))) > 1
    cli(home, "rebuild")
    assert len(list(home.path.glob("versions/*/"))) == 2
    assert sorted(stored_items(home, "u1")) == sorted([*before, "i39"])
    assert [path for path in home.path.rglob("*.*") if b"-4711" in path.read_bytes() or "partial" in path.name] == []


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_a_second_rebuild_exits_1_until_the_first_is_killed(cli, home, store, request):
    if store == "redis":
        home = Home(home.path, redis_url=request.getfixturevalue("redis").url)
    with opened(home) as held, held.backend.lock("archive"):  # The first one waits here.
        first = subprocess.Popen(home.command("rebuild"), env=home.env)
        try:
            eventually((home.path / "scratch").exists)
            assert "Another rebuild is running" in cli(home, "rebuild", status=1).stderr
        finally:
            first.kill()
            first.wait()
    cli(home, "rebuild")


def limit_files(pid, size):
    """From here on no file of the process can grow past this size, as on a full disk."""
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_server_that_cannot_write_answers_503_and_loses_nothing(cli, home):
    with home.serve() as client:
        post(client, "events", events=batch("first"))
        workers = Path(f"/proc/{client.process.pid}/task/{client.process.pid}/children").read_text().split()
        for worker in workers:
            limit_files(int(worker), 2**20)
        number = next(n for n in range(900) if client.post("/v1/events", json={"events": batch(n)}).is_error)
        assert client.post("/v1/events", json={"events": batch(number)}).status_code == 503
        assert len(ids(post(client, "recommend", user_id="u1"))) == 10
        for worker in workers:
            limit_files(int(worker), resource.RLIM_INFINITY)
        assert_each_once(cli, home, client, ["first", *range(number)], [number])


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.parametrize("size", [20_000, 60_000])
def test_a_command_that_cannot_write_says_so_and_can_be_run_again(cli, home, tmp_path, size):
    events = shop(users=300, items=40, visits=3)[0].with_columns(user_id="new " + pl.col("user_id"))
    events.write_parquet(file := tmp_path / "events.parquet")
    first = serving(cli, home)
    full = subprocess.run(
        home.command("train", file), env=home.env, capture_output=True, preexec_fn=lambda: limit_files(0, size)
    )
    assert full.returncode == 1 and b"Traceback" not in full.stderr, full.stderr
    assert serving(cli, home) == first
    cli(home, "import", file)
    with opened(home) as store:
        assert len(store.user("new u7").events) == len(stored_items(home, "new u7")) == 3


def test_a_damaged_archive_is_named_and_left_as_it_is(cli, home):
    [segment] = home.path.glob("archive/events-*")
    content = segment.read_bytes()
    segment.write_bytes(content[:-100])
    assert "backup" in cli(home, "rebuild", status=1).stderr
    segment.write_bytes(content)
    (home.path / "archive/state.json").unlink()
    assert "state.json is missing" in cli(home, "rollback", status=2).stderr
    assert segment.read_bytes() == content


def test_a_server_that_is_told_to_stop_finishes_its_requests(cli, home):
    with home.serve() as client:
        acknowledged, _ = write_until(client, client.process.terminate)
        assert client.process.wait(30) == 0
    assert len(stored_items(home, "writer")) == 10 * len(acknowledged)
