"""What several tests do to a running service."""

import json
from contextlib import closing

from shortlist.settings import Settings
from shortlist.store.history import export_user
from shortlist.store.opening import open_store
from tests.servers import eventually


def post(client, path, **body):
    answer = client.post(f"/v1/{path}", json=body)
    assert answer.is_success, answer.text
    return answer


def event(user_id, item_id, **fields):
    return {"user_id": user_id, "item_id": item_id} | fields


def events_of(client, user_id):
    answer = client.get("/v1/users", params={"user_id": user_id})
    assert answer.status_code in (200, 404), answer.text
    return answer.json().get("events", [])


def opened(home):
    return closing(open_store(Settings(home=home.path, redis_url=home.env.get("SHORTLIST_REDIS_URL"))))


def stored_items(home, user_id):
    """The items of a user's events, read with no server."""
    with opened(home) as store:
        return [event["item_id"] for event in (export_user(store, user_id) or {"events": []})["events"]]


def versions(cli, home):
    return json.loads(cli(home, "versions", "--json").stdout)


def serving(cli, home):
    return next(row["version"] for row in versions(cli, home) if row["serving"])


def wait_for_version(client, name):
    eventually(lambda: client.get("/v1/status").json()["version"] == name)
