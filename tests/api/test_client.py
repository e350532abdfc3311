import inspect
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from shortlist.client import ApiError, Client, UnavailableError
from shortlist.lists import RankRequest, RecommendRequest, SimilarRequest

DROP = None  # The server takes the request and hangs up.
ANSWER = b'{"accepted": 1, "duplicates": 0, "id": "a", "version": "b"}'


@pytest.fixture
def flaky():
    """A client whose server answers with the given statuses in turn, and the bodies that the server got."""
    statuses, bodies = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if status := statuses.pop(0):
                self.send_response(status)
                self.send_header("Retry-After", "0")
                self.end_headers()
                self.wfile.write(ANSWER if status == 200 else b"<html>")

    with HTTPServer(("127.0.0.1", 0), Handler) as server, Client(f"http://127.0.0.1:{server.server_port}") as client:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield client, statuses, bodies
        server.shutdown()


def test_a_retry_sends_the_same_event_ids(flaky):
    client, statuses, bodies = flaky
    statuses += [DROP, 503, 502, 200]
    event = {"user_id": "a", "item_id": "b"}
    assert client.add_events([event, event | {"event_id": None}, event | {"event_id": "mine"}]).accepted == 1
    event_ids = [event["event_id"] for event in bodies[0]["events"]]
    assert bodies == [bodies[0]] * 4 and all(event_ids) and len(set(event_ids)) == 3 and event_ids[2] == "mine"


def test_a_list_that_may_have_been_recorded_is_not_asked_for_again(flaky):
    client, statuses, _ = flaky
    statuses += [DROP, 200, 503, DROP, 200]
    assert client.recommend("a").id == "a"
    with pytest.raises(UnavailableError):
        client.recommend("a", record_impressions=True)
    assert statuses == [200]


def test_retries_end_and_a_refusal_gets_none(flaky):
    client, statuses, _ = flaky
    statuses += [503] * 4 + [422, 200]
    with pytest.raises(UnavailableError, match="Service Unavailable"):
        client.recommend()
    with pytest.raises(ApiError, match="422"):
        client.recommend()
    assert statuses == [200]


def test_the_methods_take_every_field_of_their_schemas():
    for method, schema in (
        (Client.recommend, RecommendRequest),
        (Client.similar, SimilarRequest),
        (Client.rank, RankRequest),
    ):
        assert set(inspect.signature(method).parameters) == {"self", *schema.model_fields}


def test_importing_the_client_loads_nothing_heavy():
    code = "import sys, shortlist.client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "httpx" in loaded and not loaded & {"numpy", "polars", "fastapi", "numba", "torch"}
