"""The manual's examples run as they are written, and what it names exists."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest

from shortlist.settings import load_settings
from tests.examples import blocks
from tests.helpers import Home, free_port

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# Stands in for a reader with two terminals: `serve` replaces the last server, and returns once it is ready.
READER = """
set -e
curl() { command curl --fail --noproxy '*' "$@"; }
shortlist() {
  if [ "$1" != serve ]; then python -m shortlist "$@"; return; fi
  if [ -n "$server" ]; then kill "$server"; wait "$server" || true; fi
  python -m shortlist "$@" --port 8000 & server=$!
  until curl -s -o /dev/null http://127.0.0.1:8000/readyz; do kill -0 "$server"; sleep 0.1; done
}
"""


def follow(steps, folder):
    """What a shell prints for these steps."""
    env = Home(folder / "shortlist-home").env
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    script = "\n".join([READER, *steps]).replace("8000", str(free_port()))
    with (folder / "printed").open("w") as printed:
        shell = subprocess.Popen(
            ["bash", "-c", script], cwd=folder, env=env, stdout=printed, stderr=printed, start_new_session=True
        )
        try:
            shell.wait(300)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    text = (folder / "printed").read_text()
    assert shell.returncode == 0, text
    return text


def test_the_tutorial_leads_to_a_service_that_exports_and_takes_a_load_test(tmp_path):
    steps = blocks("tutorial.md", "sh")
    calls = "\n".join(blocks("tutorial.md", "python"))
    steps.insert(next(n for n, step in enumerate(steps) if "rebuild" in step), f"python - <<'END'\n{calls}\nEND")

    printed = follow([*steps, *blocks("export.md", "sh"), *blocks("loadtest.md", "sh")], tmp_path)

    assert printed.count('"items":[{"item_id"') == 2 and "Errors: none." in printed
    assert set(pl.read_csv(tmp_path / "lists.csv")["user_id"]) == {"ada", "ben", "cho", "dev", "eve"}


def gorse_export(folder):
    time = "2026-03-01T09:30:00Z"
    item = {"IsHidden": False, "Categories": ["tea"], "Timestamp": time, "Labels": None, "Comment": ""}
    event = {"FeedbackType": "star", "UserId": "ada", "ItemId": "a", "Timestamp": time, "Comment": ""}
    files = {
        "feedback": [event, event | {"UserId": "ben", "ItemId": "b"}],
        "items": [item | {"ItemId": "a"}, item | {"ItemId": "b"}, item | {"ItemId": "c", "IsHidden": True}],
        "users": [{"UserId": name, "Labels": ["member"], "Comment": ""} for name in ("ada", "ben")],
    }
    for name, rows in files.items():
        (folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return 'Categories = "tea"'


def personalize_export(folder):
    files = {
        "interactions/part-0": "USER_ID,ITEM_ID,EVENT_TYPE,TIMESTAMP,IMPRESSION\nada,a,click,1772357400,a|b\n",
        "interactions/part-1": "USER_ID,ITEM_ID,EVENT_TYPE,TIMESTAMP,IMPRESSION\nben,b,click,1772357500,b|c\n",
        "items/part-0": "ITEM_ID,GENRES\na,tea|green\n",
        "items/part-1": "ITEM_ID,GENRES\nb,black|tea\nc,coffee\n",
        "users/part-0": "USER_ID,TIER\nada,gold\nben,gold\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.csv").write_text(text)
    return 'GENRES = "tea"'


@pytest.mark.parametrize(("example", "export"), [(0, gorse_export), (1, personalize_export)])
def test_another_systems_export_trains_and_its_attributes_filter(example, export, tmp_path):
    scenario = f"echo 'scenarios.tea.filter.{export(tmp_path)}' > shortlist-home/shortlist.toml"
    follow([blocks("moving.md", "sh")[example], scenario, "shortlist export lists.csv --scenario tea"], tmp_path)
    assert pl.read_csv(tmp_path / "lists.csv").select("user_id", "item_id").rows() == [("ada", "b"), ("ben", "a")]


def test_the_settings_page_is_what_the_code_generates(tmp_path):
    generated = subprocess.check_output([sys.executable, ROOT / "docs/settings.py"], text=True)
    assert (ROOT / "docs/settings.md").read_text() == generated, "Run: python docs/settings.py > docs/settings.md"
    (tmp_path / "shortlist.toml").write_text(*blocks("settings.md", "toml"))
    assert load_settings(tmp_path).scenarios["shelf"].caps == {"brand": 2}


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
    named = re.findall(r"`((?:shortlist|tests|benchmarks|deploy)/[\w/.-]*)`", text)
    assert [path for path in named if not (ROOT / path).exists()] == []
