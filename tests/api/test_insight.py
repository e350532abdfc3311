import random
from pathlib import Path

import pytest

from tests.api.talk import aisles, events_of, listed, metric
from tests.servers import eventually


def test_status_and_versions_describe_what_serves(client):
    status, [version] = client.status(), client.versions()
    assert (status.events, status.users, status.items, status.repeats) == (3000, 300, 160, False)
    assert status.scores["shortlist"]["ndcg"] > 0 and status.age_seconds > 0 and not status.degraded
    assert {"brand", "price"} <= set(status.attributes) and "small" in status.scenarios
    assert (version["version"], version["serving"], version["refusals"]) == (status.version, True, [])


def test_search_finds_available_items_by_every_word(client, stock, name):
    assert client.search_items("i1")[0]["item_id"] == "i1"
    assert [item["title"] for item in client.search_items("NUMBER 157 aisle5")] == ["Thing number 157 from aisle5"]
    stock({"item_id": f"{name}-a", "title": "Blue (.*) kettle"}, {"item_id": f"{name}-b", "title": "Blue (.*) kettle"})
    client.delete_item(f"{name}-b")
    assert [item["item_id"] for item in client.search_items("kettle (.*)")] == [f"{name}-a"]
    assert client.search_items("no such words") == [] and len(client.search_items("", k=7)) == 7


def test_sample_users_are_real_users(client):
    assert len(sample := client.sample_users(5)) >= 4
    assert all(client.user(user_id).events for user_id in sample)


def test_metrics_add_up_over_workers_and_hold_no_ids(site, name):
    def counts():
        answered = metric(site, "shortlist_request_seconds_count", call="GET /v1/recommend", status="200")
        return answered, metric(site, "shortlist_lists_total")

    before = counts()
    for _ in range(30):
        site.get("/v1/recommend", params={"user_id": name}, headers={"Connection": "close"})
    site.get(f"/v1/{name}")
    assert counts()[0] == before[0] + 30
    eventually(lambda: counts()[1] >= before[1] + 30)
    eventually(lambda: metric(site, "shortlist_stage_seconds_total", stage="rank") > 0)
    assert metric(site, "shortlist_version_age_seconds") > 0
    assert name not in site.get("/metrics").text


def test_an_experiment_keeps_users_in_their_arms_and_finds_the_better_one(client, name):
    chance, luck = {"control": 0.1, "small": 0.6}, random.Random(0)
    expected = {arm: [0, 0] for arm in chance}
    assert client.experiments()[0].verdict == "too_early"
    trending, events = listed(client.recommend(history=[])), []
    for user_id in (f"u{n}" for n in range(140, 280)):
        shown, again = (client.recommend(user_id, scenario="front") for _ in range(2))
        assert shown.arm == again.arm
        assert listed(shown) == trending if shown.arm == "control" else aisles(shown) == [1, 1, 1]
        converts = luck.random() < chance[shown.arm]
        expected[shown.arm][0] += 1
        expected[shown.arm][1] += converts
        # Neither a purchase that no list led to nor another type of event is a conversion.
        events += events_of(user_id, [name], event="purchase")
        events += events_of(user_id, [name] * 2, event="purchase" if converts else "view", recommendation_id=again.id)
    client.add_events(events)
    outside = [
        {"user_id": "u100"},
        {"scenario": "front"},
        {"user_id": "u100", "scenario": "front", "personalize": False},
    ]
    outside.append({"user_id": "u100", "scenario": "front", "experiments": False})
    assert [client.recommend(**fields).arm for fields in outside] == [None] * 4

    [result] = client.experiments()
    assert {arm.name: [arm.users, arm.converted] for arm in result.arms} == expected
    assert (result.verdict, result.summary) == ("difference", "small converts better than control.")
    assert len(client.user("u140").exposures) == 2


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="It reads the processes' libraries from /proc.")
def test_no_serving_process_loads_torch(site):
    server = site.process.pid
    family = [server, *Path(f"/proc/{server}/task/{server}/children").read_text().split()]
    libraries = "".join(Path(f"/proc/{pid}/maps").read_text() for pid in family)
    assert "onnxruntime" in libraries and "libtorch" not in libraries
