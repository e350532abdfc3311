import json

import pytest

from tests.helpers import ids

JSON = {"Content-Type": "application/json"}


def nested(depth):
    return {"brand": "brand1"} if depth == 1 else {"not": nested(depth - 1)}


def event(**fields):
    return {"events": [{"user_id": "a", "item_id": "b", **fields}]}


WRONG = [
    ("recommend", {"userid": "u1"}, "userid"),
    ("recommend", {"userid": "u1"}, "user_id"),
    ("events", event(time="2024-01-01"), "timestamp"),
    ("recommend", {"user_id": "\ud800"}, "user_id"),
    ("recommend", {"user_id": "x" * 257}, "user_id"),
    ("recommend", {"user_id": 1.5}, "user_id"),
    ("recommend", {"user_id": True}, "user_id"),
    ("recommend", {"k": 0}, "k"),
    ("recommend", {"k": 501}, "k"),
    ("recommend", {"diversity": float("nan")}, "diversity"),
    ("recommend", {"history": "i1"}, "history"),
    ("recommend", {"exclude": ["i1"] * 10_001}, "exclude"),
    ("recommend", {"at": "yesterday"}, "at"),
    ("recommend", {"context": {"device": ["phone"]}}, "device"),
    ("recommend", {"context": {"\udfff": "phone"}}, "context"),
    ("recommend", {"scenario": "nowhere"}, "scenario"),
    ("recommend", {"cursor": "1AAAAAAAAAAAAAAAA"}, "cursor"),
    ("recommend", {"cursor": "ü"}, "cursor"),
    ("recommend", {"record_impressions": True}, "user_id"),
    ("recommend", {"filter": {"colour": "red"}}, "filter.colour"),
    ("recommend", {"filter": {"price": {"lte": "20"}}}, "filter.price"),
    ("recommend", {"filter": {"price": {"lte": float("nan")}}}, "filter.price"),
    ("recommend", {"filter": {"price": 10**400}}, "filter.price"),
    ("recommend", {"filter": {"price": {"under": 3}}}, "filter.price"),
    ("recommend", {"filter": {"brand": {"gt": 3}}}, "filter.brand"),
    ("recommend", {"filter": {"brand": 3}}, "filter.brand"),
    ("recommend", {"filter": {"or": [{"brand": {"in": "a"}}]}}, "filter.or.0.brand"),
    ("recommend", {"filter": nested(17)}, "16 deep"),
    ("recommend", [], "body"),
    ("similar", {}, "item_id"),
    ("rank", {"item_ids": [None]}, "item_ids.0"),
    ("events", event(value=float("nan")), "events.0.value"),
    ("events", event(event="\ud800"), "events.0.event"),
    ("events", event(timestamp="0001-01-01T00:00:00Z"), "events.0.timestamp"),
    ("events", event(time="2024-01-01"), "events.0.time"),
    ("items", {"items": [{"item_id": "a", "price": float("inf")}]}, "price"),
    ("items", {"items": [{"item_id": "a", "sizes": [1, float("nan")]}]}, "sizes"),
    ("items", {"items": [{"item_id": "a", "ean": 10**20}]}, "ean"),
    ("items", {"items": [{"item_id": "a", "available": "soon"}]}, "available"),
    ("items", {"items": [{"item_id": "a", "^a.*$": 1}]}, "^a.*$"),
    ("users", {"users": [{"user_id": "a", "name": "\ud800"}]}, "users.0.name"),
    ("users/merge", {"from_user_id": "a"}, "into_user_id"),
]


def test_a_wrong_body_gets_422_that_names_the_field(site):
    for path, body, field in WRONG:
        answer = site.post(f"/v1/{path}", content=json.dumps(body), headers=JSON)
        assert answer.status_code == 422 and field in answer.json()["detail"], (path, field, answer.text)
    assert ids(site.post("/v1/recommend", json={"filter": nested(16), "history": None, "exclude": None}))


@pytest.mark.parametrize("query", ["userid=1", "k=ten", "k=1&k=2", "user_id=%ff", "user_id="])
def test_a_wrong_query_gets_422_that_names_the_field(site, query):
    answer = site.get(f"/v1/recommend?{query}")
    assert answer.status_code == 422 and answer.json()["detail"].startswith(query.partition("=")[0])


def test_what_is_not_json_gets_422(site):
    for body in b"", b"{", b"\xff\xfe", b"[" * 100_000:
        assert site.post("/v1/recommend", content=body, headers=JSON).status_code == 422
    for headers in {}, {"Content-Type": "text/plain"}:
        assert "application/json" in site.post("/v1/recommend", content="{}", headers=headers).json()["detail"]
    assert site.post("/v1/recommend?user_id=u1", json={}).status_code == 422
    assert ids(site.post("/v1/recommend", content="{}", headers={"Content-Type": "Application/JSON; charset=utf-8"}))


def test_too_many_rows_or_bytes_get_413(site):
    assert site.post("/v1/events", json={"events": event()["events"] * 1001}).status_code == 413
    padded = b'{"events": []}'.ljust(8 << 20)
    assert site.post("/v1/events", content=padded, headers=JSON).json() == {"accepted": 0, "duplicates": 0}
    for content in padded + b" ", iter([padded, b" "]):
        assert site.post("/v1/events", content=content, headers=JSON).status_code == 413


def test_unknown_paths_and_methods_get_json_errors(site):
    assert site.get("/v1/nothing").status_code == site.get("/nothing").status_code == 404
    answer = site.put("/v1/recommend")
    assert (answer.status_code, answer.headers["Allow"]) == (405, "POST, GET") and answer.json()["detail"]


def test_without_a_key_only_loopback_hosts_are_answered(site):
    for host in "localhost", "LOCALHOST:8000", "127.0.0.1", "[::1]:8000":
        assert site.get("/v1/status", headers={"Host": host}).status_code == 200
    for host in "shop.example", "localhost.shop.example", "127.0.0.1.shop.example:80", "":
        for path in "/v1/status", "/", "/metrics":
            assert site.get(path, headers={"Host": host}).status_code == 403


def test_other_sites_pages_get_nothing(site):
    assert site.get("/v1/recommend", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    for method in "GET", "OPTIONS":
        answer = site.request(method, "/v1/recommend", headers={"Origin": "https://shop.example"})
        assert not any(name.startswith("access-control") for name in answer.headers)
