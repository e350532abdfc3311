import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from shortlist.data.schema import Event
from shortlist.engine.report import Report, Score
from shortlist.services import rebuild
from shortlist.services.gate import refusals
from shortlist.store.changes import ItemsUpdated
from tests.helpers import ids
from tests.operations.steps import opened, post, serving, versions, wait_for_version


def score(ndcg, error=0.005):
    return Score(ndcg=ndcg, recall=ndcg, error=error, lists=500)


def report(**changes):
    counts = {"events": 1, "users": 1, "items": 1, "stages": "two-stage", "repeats": False}
    figures = {"index_recall": 1, "index_recall_target": 0.95, "scores": {"shortlist": score(0.2)}}
    return Report(**counts | figures | changes)


@pytest.mark.parametrize(
    ("changes", "reason", "for_score"),
    [
        ({"index_recall": 0.9}, "0.900", False),
        ({"graph_error": 0.02}, "0.02", False),
        ({"graph_error": float("nan")}, "nan", False),
        ({"finite": False}, "not finite", False),
        ({"scores": {"shortlist": score(0.2), "trending": score(0.3)}}, "`trending` is 0.3000", True),
        ({"against_serving": score(-0.05)}, "0.0500 ± 0.0050 below", True),
    ],
)
def test_the_gate_gives_the_figures_and_never_refuses_a_first_version_for_its_score(changes, reason, for_score):
    [refusal] = refusals(report(**changes), judge_score=True)
    assert reason in refusal
    assert refusals(report(**changes), judge_score=False) == ([] if for_score else [refusal])


def test_the_gate_lets_noise_and_trifles_pass():
    assert refusals(report(against_serving=score(-0.05, error=0.03)), judge_score=True) == []
    assert refusals(report(against_serving=score(-0.002, error=0.0001)), judge_score=True) == []


@pytest.fixture
def poor_index(monkeypatch):
    """Call it, and every later version reports a recall that is too low."""
    build = rebuild.build_version

    def build_poorly(*arguments):
        return build(*arguments).model_copy(update={"index_recall": 0.5})

    return lambda: monkeypatch.setattr(rebuild, "build_version", build_poorly)


def test_a_refusal_exits_3_keeps_the_old_version_and_yields_to_force(cli, home, poor_index):
    old = serving(cli, home)
    poor_index()
    assert "0.500" in cli(home, "rebuild", status=3).stderr
    assert serving(cli, home) == old
    assert "refused" in cli(home, "versions").stdout
    cli(home, "rebuild", "--force")
    assert [(row["serving"], row["forced"]) for row in versions(cli, home)][:2] == [(True, True), (False, False)]


def test_a_worker_that_starts_after_refusals_and_a_rollback_misses_nothing(cli, home, poor_index):
    first = serving(cli, home)
    with opened(home) as store:
        store.write(ItemsUpdated([{"item_id": "hit"}, {"item_id": "i0", "available": False}]))
        store.add_events([Event(f"fan{n}", "hit", time.time_ns() // 1000) for n in range(200)])
    cli(home, "rebuild")
    poor_index()
    for _ in range(3):
        cli(home, "rebuild", status=3)
    assert len(versions(cli, home)) == 3
    cli(home, "rollback")
    with home.serve() as client:
        answer = post(client, "recommend", k=100)
    assert (answer.json()["version"], ids(answer)[0]) == (first, "hit")
    assert "i0" not in ids(answer)


def test_old_versions_and_their_part_of_the_log_are_pruned(cli, home):
    for _ in range(4):
        with opened(home) as store:
            store.add_events([Event("u", "i1", 1)])
        cli(home, "rebuild", "--index-only")
    with opened(home) as store:
        assert len(store.changes(0)) == 2
    assert len(versions(cli, home)) == len(list(home.path.glob("versions/*/"))) == 3


def test_no_request_fails_while_workers_follow_rebuilds_and_rollbacks(cli, home):
    stop, first = threading.Event(), serving(cli, home)
    assert "No version served before" in cli(home, "rollback", status=2).stderr
    assert "no version nonesuch" in cli(home, "rollback", "nonesuch", status=2).stderr

    def ask(client):
        seen = set()
        while not stop.wait(0.005):
            answer = post(client, "recommend", user_id="u1")
            assert len(ids(answer)) == 10
            seen.add(answer.json()["version"])
        return seen

    with home.serve(workers=2) as client, ThreadPoolExecutor() as pool:
        askers = [pool.submit(ask, client) for _ in range(2)]
        try:
            cli(home, "rebuild")
            wait_for_version(client, second := serving(cli, home))
            cli(home, "rollback")
            wait_for_version(client, first)
            cli(home, "rollback", second)
            wait_for_version(client, second)
        finally:
            stop.set()
        assert set().union(*(asker.result() for asker in askers)) == {first, second}


def test_a_damaged_version_is_noticed_and_the_last_good_one_serves(cli, home):
    good = serving(cli, home)
    cli(home, "rebuild")
    damaged = serving(cli, home)
    file = home.path / "versions" / damaged / "index.faiss"
    content = file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with home.serve() as client:
        assert post(client, "recommend").json()["version"] == good
        assert "checksum" in cli(home, "rollback", damaged, status=1).stderr
        cli(home, "rebuild")
        wait_for_version(client, serving(cli, home))
    cli(home, "rollback")
    assert serving(cli, home) == good


def test_a_damaged_pointer_gives_way_to_the_newest_promoted_version(cli, home):
    name = serving(cli, home)
    (home.path / "versions/serving.json").write_text("{")
    assert serving(cli, home) == name


@pytest.mark.parametrize("pattern", ["archive/state.json", "versions/serving.json", "versions/*/manifest.json"])
def test_a_newer_format_is_refused(cli, home, pattern):
    [file] = home.path.glob(pattern)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    assert "newer Shortlist" in cli(home, "rebuild", status=1).stderr
