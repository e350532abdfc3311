import csv
import re
import subprocess
from datetime import timedelta

import polars as pl
import pytest

from tests.helpers import START, Home, ids

AT = (START + timedelta(days=31)).isoformat()


def post(site, path, **body):
    site.post(f"/v1/{path}", json=body).raise_for_status()


def test_every_user_gets_the_list_that_the_api_gives(home, site, tmp_path):
    # Enough people for a second batch, and so a second process, all newer than the version.
    crowd = [{"user_id": f"new{n}", "item_id": f"i{n % 160}", "timestamp": AT} for n in range(2000)]
    post(site, "events", events=crowd[:1000])
    post(site, "events", events=crowd[1000:])
    post(site, "items", items=[{"item_id": "i0", "available": False}])
    post(site, "users", users=[{"user_id": "u1", "personalize": False}])
    site.delete("/v1/users", params={"user_id": "u2"}).raise_for_status()

    done = home.run("export", tmp_path / "lists.parquet", "-k", 5, "--at", AT)

    lists = pl.read_parquet(tmp_path / "lists.parquet")
    users = set(lists["user_id"])
    assert users >= {f"u{n}" for n in range(300) if n != 2} | {event["user_id"] for event in crowd}
    assert "u2" not in users and "i0" not in lists["item_id"]
    assert lists["rank"].to_list() == [1, 2, 3, 4, 5] * len(users)
    assert f"{len(users):,} users" in done.stdout
    for user_id in ["u1", *sorted(users)[::60]]:
        answer = site.post("/v1/recommend", json={"user_id": user_id, "k": 5, "at": AT, "experiments": False})
        own = lists.filter(user_id=user_id)
        assert own["item_id"].to_list() == ids(answer)
        assert own["score"].to_list() == pytest.approx([item["score"] for item in answer.json()["items"]], abs=1e-3)
    assert [file.name for file in tmp_path.iterdir()] == ["lists.parquet"]


def test_a_csv_follows_the_scenario_and_holds_no_formula(home, site, tmp_path):
    harmful = ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1", "a;=1+1;", 'a;"=1"', "a\n=1", "'quoted"]
    harmless = ["007", "-5", "a-b", 'say "hi", ü']
    post(site, "items", items=[{"item_id": item_id, "aisle": "odd"} for item_id in harmful + harmless])
    post(site, "events", events=[{"user_id": "=cmd|calc", "item_id": "i1", "timestamp": AT}])

    home.run("export", tmp_path / "lists.csv", "--scenario", "odd")

    with (tmp_path / "lists.csv").open(newline="", encoding="utf-8") as file:
        written = [row["item_id"] for row in csv.DictReader(file) if row["user_id"] == "'=cmd|calc"]
    assert sorted(re.sub(r"(^|[;\t\r\n])'", r"\1", cell) for cell in written) == sorted(harmful + harmless)
    assert set(harmless) < set(written)
    cells = {part.strip(' "') for cell in written for part in re.split(r"[;\t\n]", cell)}
    assert {cell for cell in cells if cell.startswith(tuple("=+-@＝"))} == {"-5"}
    # The scenario records impressions when the API serves it.
    assert len(site.get("/v1/users", params={"user_id": "=cmd|calc"}).json()["events"]) == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["lists.xlsx"], ".parquet or .csv"),
        (["lists.csv", "-k", "0"], "Wrong value for k"),
        (["lists.csv", "--scenario", "post"], "It declares odd"),
    ],
)
def test_a_wrong_export_is_refused_and_keeps_the_old_file(home, tmp_path, words, message):
    (out := tmp_path / words[0]).write_text("yesterday's")
    assert message in home.run("export", out, *words[1:], status=2).stderr
    assert out.read_text() == "yesterday's"


def test_an_export_that_runs_out_of_room_keeps_the_old_file(home, tmp_path):
    (out := tmp_path / "lists.parquet").write_text("yesterday's")
    limited = ["bash", "-c", 'ulimit -f 64 && exec "$@"', "-", *home.command("export", out, "-k", 100)]
    done = subprocess.run(limited, env=home.env, text=True, capture_output=True)
    assert done.returncode == 1 and done.stderr.startswith(f"Cannot write {out}"), done.stderr
    assert list(tmp_path.iterdir()) == [out] and out.read_text() == "yesterday's"


def test_export_with_no_version_names_the_command_to_run(tmp_path):
    assert "shortlist train" in Home(tmp_path / "home").run("export", tmp_path / "lists.csv", status=1).stderr
