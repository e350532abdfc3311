"""Times each call on a copy of a trained home, through plain HTTP and through the Python client.

usage: python benchmarks/calls.py HOME
The server has one worker, and calls go one at a time. `server` is the mean that the worker's own metrics report.
"""

import http.client
import itertools
import json
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode

from prometheus_client.parser import text_string_to_metric_families

from shortlist.client import Client

SECONDS = 0.5  # for each call and each way of sending it
SCENARIO = """
[scenarios.ruled]
caps = { shelf = 2 }
explore = 0.1
boosts = [{ filter = { shelf = "s1" }, factor = 2 }]
"""


@contextmanager
def serving(trained):
    with tempfile.TemporaryDirectory() as folder:
        home = shutil.copytree(trained, Path(folder, "home"))
        with started(home) as port, Client(f"http://127.0.0.1:{port}") as client:
            items = [item["item_id"] for item in client.search_items("", k=1000)]
            client.update_items({"item_id": item, "shelf": f"s{n % 40}", "stock": n} for n, item in enumerate(items))
        (home / "shortlist.toml").write_text(SCENARIO)
        with started(home) as port:
            yield port, items


@contextmanager
def started(home):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "shortlist", "serve", "--home", home, "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            if "Serving" not in (line := server.stderr.readline()):
                sys.exit(line)
            yield port
        finally:
            server.terminate()


def send(connection, method, path, fields):
    if method == "POST":
        connection.request(method, path, json.dumps(fields).encode(), {"Content-Type": "application/json"})
    else:
        connection.request(method, f"{path}?{urlencode(fields)}")
    answer = connection.getresponse()
    body = answer.read()
    if answer.status >= 300:
        sys.exit(f"{method} {path} answered {answer.status}: {body}")
    return body


def served(connection):
    """The seconds and the number of all calls so far."""
    families = text_string_to_metric_families(send(connection, "GET", "/metrics", {}).decode())
    [samples] = [family.samples for family in families if family.name == "shortlist_request_seconds"]
    return [sum(sample.value for sample in samples if sample.name.endswith(end)) for end in ("_sum", "_count")]


def median_ms(call, make_fields):
    times, end = [], time.monotonic() + SECONDS
    while len(times) < 5 or time.monotonic() < end:
        fields, start = make_fields(), time.perf_counter()
        call(fields)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def cases(client, users, items):
    """Each call's label, method, path, client method, and a maker of its fields."""
    pick, serial = random.Random(0).choice, itertools.count()

    def events(count, user_ids=users):
        return {"events": [{"user_id": pick(user_ids), "item_id": pick(items)} for _ in range(count)]}

    def recommend(label, **fields):
        return label, "POST", "recommend", client.recommend, lambda: {"user_id": pick(users), **fields}

    def write(label, path, method, make_fields):
        return label, "POST", path, method, make_fields

    for _ in range(50):
        client.add_events(**events(1000, ["heavy"]))
    cursor = client.recommend(k=490, cursor=client.recommend(k=500).cursor).cursor
    yield recommend("recommend")
    yield recommend("recommend, unknown user", user_id="stranger")
    yield recommend("recommend, user with 50,000 events", user_id="heavy", repeats=True)
    yield recommend("recommend, k=500", k=500)
    yield recommend("recommend, wide filter", filter={"shelf": {"ne": "s1"}})
    yield recommend("recommend, filter of 7 items", filter={"stock": {"lt": 7}})
    yield write(
        "recommend, a new filter each time",
        "recommend",
        client.recommend,
        lambda: {"user_id": pick(users), "filter": {"not": {"stock": next(serial)}, "shelf": {"ne": "s1"}}},
    )
    yield recommend("recommend, 100th page", cursor=cursor)
    yield recommend("recommend, diversity", diversity=0.5)
    yield recommend("recommend, caps, boost and exploring", scenario="ruled")
    yield recommend("recommend, explain", explain=True)
    yield recommend("recommend, attributes", attributes=True)
    yield "similar", "POST", "similar", client.similar, lambda: {"item_id": pick(items)}
    yield "rank, 100 items", "POST", "rank", client.rank, lambda: {"user_id": pick(users), "item_ids": items[:100]}
    yield "get an item", "GET", "items", client.item, lambda: {"item_id": pick(items)}
    yield "search items", "GET", "items/search", lambda q: client.search_items(q), lambda: {"q": pick(items)}
    yield "export a user", "GET", "users", client.user, lambda: {"user_id": pick(users)}
    yield "sample users", "GET", "users/sample", client.sample_users, dict
    yield "status", "GET", "status", client.status, dict
    yield "versions", "GET", "versions", client.versions, dict
    yield recommend("recommend, record_impressions", record_impressions=True)
    for count in 1, 100, 1000:
        yield write(f"events, {count}", "events", client.add_events, lambda count=count: events(count))
    for count in 1, 1000:
        rows = lambda count=count: [{"item_id": item, "stock": next(serial)} for item in items[:count]]  # noqa: E731
        yield write(f"items, {count} changed", "items", client.update_items, lambda rows=rows: {"items": rows()})
    yield write("items, 1 new", "items", client.update_items, lambda: {"items": [{"item_id": f"n{next(serial)}"}]})
    yield write("users, 1", "users", client.update_users, lambda: {"users": [{"user_id": pick(users), "age": 30}]})
    yield write("merge", "users/merge", client.merge_users, lambda: {"from_user_id": "v", "into_user_id": pick(users)})
    yield "delete an item", "DELETE", "items", client.delete_item, lambda: {"item_id": f"n{next(serial)}"}
    yield "delete a user", "DELETE", "users", client.delete_user, lambda: {"user_id": f"n{next(serial)}"}


def event_rate(port, users, items, senders=4, batches=100):
    def sender(seed):
        pick = random.Random(seed).choice
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for batch in range(batches):
                rows = [
                    {"user_id": pick(users), "item_id": pick(items), "event_id": f"{seed}-{batch}-{n}"}
                    for n in range(100)
                ]
                send(connection, "POST", "/v1/events", {"events": rows})

    start = time.perf_counter()
    with ThreadPoolExecutor(senders) as pool:
        list(pool.map(sender, range(senders)))
    return senders * batches * 100 / (time.perf_counter() - start)


def report(connection, label, method, path, client_method, make_fields):
    before = served(connection)
    plain = median_ms(lambda fields: send(connection, method, f"/v1/{path}", fields), make_fields)
    seconds, count = (new - old for new, old in zip(served(connection), before, strict=True))
    typed = median_ms(lambda fields: client_method(**fields), make_fields)
    print(f"{label:<40}{seconds / count * 1000:>8.2f}{plain:>8.2f}{typed:>8.2f}", flush=True)


def main(home):
    with (
        serving(home) as (port, items),
        Client(f"http://127.0.0.1:{port}") as client,
        closing(http.client.HTTPConnection("127.0.0.1", port)) as connection,
    ):
        users = client.sample_users(1000)
        print(f"{'milliseconds':<40}{'server':>8}{'HTTP':>8}{'client':>8}")
        for case in cases(client, users, items):
            report(connection, *case)
        print(f"Events in batches of 100 from 4 senders: {event_rate(port, users, items):,.0f} a second")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)
