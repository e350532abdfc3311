"""A server while things happen to it: new versions, a lost Redis, overload and signals."""

import json
import os
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPResponse

import httpx
import polars as pl
import pytest

from shortlist.client import Client
from tests.api.talk import events_of, listed, metric, pages
from tests.helpers import free_port, ids, is_ready, shop
from tests.servers import RedisServer, eventually


def client_of(http):
    return Client(str(http.base_url), retries=0)


def versions_in_use(http):
    return {http.get("/v1/status", headers={"Connection": "close"}).json()["version"] for _ in range(20)}


def promoted(home):
    return next(row["version"] for row in json.loads(home.run("versions", "--json").stdout) if row["serving"])


@contextmanager
def traffic(http):
    """Sends events and asks for lists until the block ends. Any failure fails the test."""
    stop = threading.Event()

    def send():
        with client_of(http) as client:
            count = 0
            while not stop.wait(0.02):
                count += 1
                client.add_events(events_of("busy", [f"new-{count}"]))
                assert listed(client.recommend(filter={"item_id": f"new-{count}"})) == [f"new-{count}"]
                assert f"new-{count}" not in listed(client.recommend("busy", repeats=False))
            everything = {"item_id": [f"new-{n + 1}" for n in range(count)]}
            return count, everything

    with ThreadPoolExecutor() as pool:
        sent = pool.submit(send)
        try:
            yield sent
        finally:
            stop.set()
    sent.result()


def test_workers_swap_versions_with_no_failed_request_and_no_missed_event(copy_of_small):
    home = copy_of_small()
    with home.serve(workers=2) as http, client_of(http) as client:
        first_page = client.recommend(k=15)
        with traffic(http) as sent:
            home.run("rebuild")
            rebuilt = promoted(home)
            eventually(lambda: versions_in_use(http) == {rebuilt})
            rest = client.recommend(k=500, cursor=first_page.cursor)
            assert rest.version != first_page.version and not set(listed(rest)) & set(listed(first_page))
            home.run("rollback")
            eventually(lambda: versions_in_use(http) == {first_page.version})
        count, everything = sent.result()
        eventually(lambda: sum(len(page.items) for page in pages(client, k=500, filter=everything)) == min(count, 1000))


def test_a_damaged_version_leaves_the_last_good_one_serving(copy_of_small):
    home = copy_of_small()
    good = promoted(home)
    home.run("rebuild")
    damaged = promoted(home)
    next(home.path.rglob(f"{damaged}/items.arrow")).write_bytes(b"damaged")
    with home.serve() as http:
        assert http.get("/v1/recommend").json()["version"] == good
        eventually(lambda: metric(http, "shortlist_version_behind") == 1)
        home.run("rebuild")
        eventually(lambda: not versions_in_use(http) & {good, damaged})
        eventually(lambda: metric(http, "shortlist_version_behind") == 0)


def test_without_redis_lists_are_degraded_and_writes_get_503_until_it_is_back(copy_of_small, tmp_path):
    with RedisServer(tmp_path / "redis") as redis, copy_of_small(redis_url=redis.url).serve() as http:

        def ask(**fields):
            return http.post("/v1/recommend", json={"user_id": "u1", "history": ["i2"], "k": 500, **fields})

        def write():
            return http.post("/v1/events", json={"events": events_of("u1", ["i3"])})

        hang, resume = (
            (lambda: redis.process.send_signal(signal.SIGSTOP)),
            (lambda: redis.process.send_signal(signal.SIGCONT)),
        )
        for fail, recover in (redis.kill, redis.start), (hang, resume):
            fail()
            answer = ask(record_impressions=True, attributes=True)
            assert answer.json()["degraded"] and len(ids(answer)) > 20 and "i2" not in ids(answer)
            assert (write().status_code, write().headers["Retry-After"]) == (503, "1")
            eventually(lambda: http.get("/readyz").json() == {"status": "degraded"})
            recover()
            eventually(lambda: not ask().json()["degraded"] and write().is_success)
            assert "i3" not in ids(ask())
        assert metric(http, "shortlist_degraded_lists_total") >= 2


def test_a_home_recommends_the_items_in_its_events_until_it_is_given_items(copy_of_small, tmp_path):
    home = copy_of_small()
    with home.serve() as http, client_of(http) as client:
        client.add_events(events_of("u1", ["from-an-event"]))
        client.delete_item("i1")
        known = set(shop(users=40, items=40, visits=5)[0]["item_id"])
        assert set(listed(client.recommend(k=500))) == known - {"i1"} | {"from-an-event"}
        assert client.item("i2") == {"item_id": "i2"}

        client.update_items([{"item_id": "i2"}])
        client.add_events(events_of("u1", ["from-a-later-event"]))
        assert listed(client.recommend()) == ["i2"]
        pl.DataFrame({"item_id": ["imported"]}).write_csv(tmp_path / "items.csv")
        home.run("import", "--items", tmp_path / "items.csv", "--replace")
        eventually(lambda: listed(client.recommend()) == ["imported"])


def test_an_event_never_brings_a_deleted_item_back_even_after_a_rebuild(copy_of_small):
    home = copy_of_small()
    with home.serve() as http, client_of(http) as client:
        client.delete_item("i1")
        client.delete_item("never-seen")
    home.run("rebuild")
    with home.serve() as http, client_of(http) as client:
        client.add_events(events_of("u1", ["i1", "never-seen", "new"]))
        assert {"i1", "never-seen", "new"} & set(listed(client.recommend(k=500))) == {"new"}


@pytest.fixture
def watched(copy_of_small, tmp_path):
    """A server with one worker, whose log the test can read."""
    home, port, log = copy_of_small(max_pending=4), free_port(), tmp_path / "log"
    with log.open("w") as file, httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http:
        http.process = subprocess.Popen(home.command("serve", "--port", port), env=home.env, stderr=file)
        http.lines = lambda: [json.loads(line) for line in log.read_text().splitlines()]
        try:
            eventually(lambda: is_ready(http))
            yield http
        finally:
            http.process.kill()
            http.process.wait()


def connect(http):
    return socket.create_connection(("127.0.0.1", http.base_url.port), timeout=60)


def test_under_overload_the_excess_gets_503_and_the_rest_get_lists(watched):
    worker, request = watched.lines()[0]["pid"], b"GET /v1/recommend HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(watched)) for _ in range(20)]
        for connection in connections:
            connection.sendall(request)
            answer = HTTPResponse(connection)
            answer.begin()
            answer.read()
        os.kill(worker, signal.SIGSTOP)  # so that all the requests arrive at once
        for connection in connections:
            connection.sendall(request)
        os.kill(worker, signal.SIGCONT)
        heads = [connection.recv(1000).lower() for connection in connections]
    assert sum(b" 200 " in head for head in heads) == 4
    assert sum(b" 503 " in head and b"retry-after: 1" in head for head in heads) == 16
    assert ids(watched.get("/v1/recommend"))


def test_a_stop_finishes_the_write_in_progress_and_the_log_holds_no_user_data(watched):
    watched.get("/v1/recommend", params={"user_id": "private-id"})
    watched.get("/v1/recommend", params={"private-id": "wrong"})
    body = json.dumps({"events": events_of("private-id", ["i1"])}).encode()
    head = (
        b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    )
    with connect(watched) as busy, connect(watched) as idle:
        busy.sendall(head % len(body))
        assert is_ready(watched)
        watched.process.terminate()
        assert idle.recv(1) == b""  # The stop has begun.
        busy.sendall(body)
        assert b" 200 " in busy.recv(1000)
    assert watched.process.wait() == 0
    assert watched.lines()[-1]["message"] == "Stopped." and "private-id" not in str(watched.lines())


def test_a_killed_worker_is_replaced_and_a_killed_server_frees_its_port(watched):
    os.kill(watched.lines()[0]["pid"], signal.SIGKILL)
    eventually(lambda: is_ready(watched))
    assert ids(watched.get("/v1/recommend"))
    assert metric(watched, "shortlist_version_age_seconds") > 0
    watched.process.kill()
    eventually(lambda: not socket.create_server(("127.0.0.1", watched.base_url.port)).close(), ignoring=[OSError])
