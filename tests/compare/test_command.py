import json
import re
import subprocess
import sys

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from shortlist.errors import BadInputError, NotFoundError
from shortlist.services.compare import fit_ratings
from tests.compare.tables import rated_shop
from tests.examples import blocks
from tests.helpers import Home, shop
from tests.servers import program

TITLE = '<img src="x"> & $verdict'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, (events, items) = tmp_path_factory.mktemp("compare"), shop()
    events.write_csv(folder / "events.csv")
    items.with_columns(title=TITLE + " " + pl.col("title")).write_parquet(folder / "items.parquet")
    rated_shop()[0].write_csv(folder / "ratings.csv")
    events.drop("timestamp").write_csv(folder / "untimed.csv")
    events.head(2).write_csv(folder / "two.csv")
    return folder


def run(folder, file, *words, status=0):
    report = () if "--report" in words else ("--report", folder / "other.html")
    return Home(folder / "home").run("compare", folder / file, *words, *report, status=status)


@pytest.fixture(scope="module")
def rows(folder):
    words = "--items", folder / "items.parquet", "--json", "--sampled", "--report", folder / "default.html"
    return json.loads(run(folder, "events.csv", *words).stdout)


def test_the_default_sets_the_product_against_the_quick_rivals(rows, folder):
    scores = {row["model"]: row["ndcg@10"] for row in rows}
    assert set(scores) == {"shortlist", "two-tower", "popular", "trending", "item-knn", "rp3beta", "ease", "svd"}
    assert list(scores.values()) == sorted(scores.values(), reverse=True)
    assert min(scores["shortlist"], scores["two-tower"]) > 2 * scores["popular"]
    for row in rows:
        assert row["seconds"] > 0 and 0 < row["margins"]["ndcg@10"] < 0.1 and 0 < row["recall@10"] <= 1
        assert 0 < row["sampled_ndcg@10"] <= 1
    assert not (folder / "home").exists()


def test_the_report_stands_alone_and_shows_titles_as_text(rows, folder):
    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=program("chromium")).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "default.html").as_uri())
        assert len(requests) == 1 and page.locator("img, script").count() == 0
        assert page.locator("svg").count() == 4 and page.locator("svg g.ours").count() == 4 * 2
        assert page.locator(".verdict").inner_text().startswith("shortlist ")
        assert f"{rows[0]['ndcg@10']:.4f}" in page.locator("table").first.inner_text()
        assert page.locator(".factors li").first.inner_text().startswith(f"{TITLE} Thing number")


def test_the_table_warns_of_a_leaky_split_and_gives_sampled_figures_only_beside_full_ones(folder):
    printed = run(folder, "ratings.csv", "--models", "popular, EASE,funk-svd", "--split", "random", "--sampled").stdout
    assert re.match(r"model +ndcg@10 .* rmse .* sampled_ndcg@10\nease +0\.\d{4}", printed)
    assert "ease is ahead of" in printed
    assert "lets the future into training" in printed
    assert "lets the future into training" in (folder / "other.html").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("events.csv", "--models", "ease,eas"), "There is no model 'eas'. Give `all`, or some of: shortlist"),
        (("untimed.csv", "--split", "time"), "needs timestamps"),
        (("events.csv", "--report", "no/such/folder/report.html"), "Cannot write the report"),
        (("two.csv",), "too few events"),
    ],
)
def test_bad_input_is_refused_before_any_training(folder, words, message):
    done = run(folder, *words, status=2)
    assert message in done.stderr and "Training" not in done.stderr and not done.stdout


def test_the_report_does_not_replace_a_data_file(folder):
    assert "would replace" in run(folder, "events.csv", "--report", folder / "events.csv", status=2).stderr


def test_the_manuals_example_runs(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    exec(*blocks("compare.md", "python"), {})
    assert "ease is ahead of" in capsys.readouterr().out


def test_the_process_that_runs_the_rivals_does_not_load_faiss():
    code = "import shortlist.services.compare, sys; assert not {'faiss', 'torch'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("name", ["funk-svd", "gcmc"])
def test_ratings_are_predicted_by_id(study, name):
    ratings = fit_ratings(study, name)
    assert ratings.predict(["u0", "u0", "u1", "u1"], ["i0", "i8", "i1", "i9"]) == pytest.approx([5, 3, 5, 3], abs=0.7)
    with pytest.raises(NotFoundError, match="no user_id 'nobody'"):
        ratings.predict(["nobody"], ["i0"])


def test_a_ranking_model_is_refused_for_ratings(study):
    with pytest.raises(BadInputError, match="funk-svd or gcmc"):
        fit_ratings(study, "ease")
