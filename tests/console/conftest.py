import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from shortlist.settings import Settings
from shortlist.store.versions import Version, Versions
from tests.helpers import Home
from tests.servers import program

KEY = "a-key-for-tests"
SETTINGS = """
[scenarios.shelf]
k = 4
record_impressions = true

[scenarios.front]

[experiments.everyone]
arms = { control = { trending = true }, personal = {} }

[experiments.front-page]
scenario = "front"
min_users = 20
arms = { control = { trending = true }, personal = {} }
"""


@pytest.fixture(scope="package")
def site(trained_home, tmp_path_factory):
    """The made-up shop, with a key, experiments, and a newer version that was refused."""
    home = Home(shutil.copytree(trained_home.path, tmp_path_factory.mktemp("console") / "home"), api_key=KEY)
    (home.path / "shortlist.toml").write_text(SETTINGS)
    versions = Versions(Settings(home=home.path))
    serving, folder = versions.load()
    report = serving.report | {"coverage": 0.125, "concentration": 0.91}
    refused = Version(position=serving.position, report=report, refusals=["some scores are not finite"])
    versions.publish(refused, folder)
    with home.serve() as client:
        client.headers["Authorization"] = f"Bearer {KEY}"
        client.key = KEY
        yield client


@pytest.fixture(scope="package")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def locked(browser, site):
    """A tab with no key yet. The test fails if the browser complains of the page, or loads from another host."""
    page, faults = browser.new_page(base_url=str(site.base_url)), []

    def is_foreign(url):
        return urlsplit(url).netloc != site.base_url.netloc.decode()

    def note(line):
        if line.type == "error" and "Failed to load resource" not in line.text:  # Some tests provoke refused calls.
            faults.append(line.text)

    page.route(is_foreign, lambda route: (faults.append(route.request.url), route.abort()))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", note)
    yield page
    page.close()
    assert not faults


@pytest.fixture
def page(locked):
    locked.add_init_script(f"sessionStorage.setItem('shortlist-key', '{KEY}')")
    return locked
