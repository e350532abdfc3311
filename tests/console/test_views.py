import re

from playwright.sync_api import expect


def panel(page, title):
    return page.locator(".panel").filter(has=page.get_by_role("heading", name=title))


def test_it_asks_for_the_key_and_keeps_it_for_the_tab(locked, site):
    locked.goto("/")
    locked.get_by_label("API key").fill("a guess")
    locked.keyboard.press("Enter")
    expect(locked.get_by_role("alert")).to_have_text("That key is wrong.")
    locked.keyboard.type(site.key)
    locked.keyboard.press("Enter")
    expect(locked.locator(".card")).to_have_count(12)
    locked.reload()
    expect(locked.locator(".card")).to_have_count(12)
    assert site.key not in locked.url and locked.evaluate("localStorage.length") == 0


def test_model_shows_the_baselines_and_why_a_version_was_refused(page, site):
    refused, serving = site.get("/v1/versions").json()
    page.goto("/#model")
    for label, name in ("Shortlist", "shortlist"), ("Popular", "popular"):
        expect(panel(page, "Against the baselines")).to_contain_text(f"{label}{serving['scores'][name]['ndcg']:.3f}")
    rows = page.locator("tbody tr")
    expect(rows).to_contain_text([f"{refused['version']} refused", f"{serving['version']} serving"])
    expect(rows.first).to_contain_text("some scores are not finite")
    expect(page.get_by_text("The newest version was refused")).to_be_visible()


def test_traffic_follows_the_metrics(page, site):
    page.clock.install()
    page.goto("/#traffic")
    _refused, serving = site.get("/v1/versions").json()
    expect(panel(page, "Coverage by version")).to_contain_text(f"Coverage {serving['coverage']:.1%}")
    expect(panel(page, "Concentration by version")).to_contain_text(f"Concentration {serving['concentration']:.2f}")

    for _ in range(40):
        site.post("/v1/rank", json={"item_ids": ["i1", "i2"]}).raise_for_status()
    site.post("/v1/rank", json={})
    page.clock.fast_forward(2000)
    expect(page.get_by_role("row", name="POST /v1/rank").locator("td div")).to_contain_text(["41", "1", "0", "ms"])
    expect(page.get_by_role("row", name="POST /v1/rank")).to_have_count(1)

    page.route("**/metrics", lambda route: route.abort())
    page.clock.fast_forward(2000)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def scrape(within_1_ms, within_5_ms, events):
    labels = 'call="POST /v1/recommend",status="200"'
    buckets = {"0.001": within_1_ms, "0.005": within_5_ms, "+Inf": within_5_ms}
    lines = [f'request_seconds_bucket{{le="{bound}",{labels}}} {count}' for bound, count in buckets.items()]
    lines += [f"request_seconds_count{{{labels}}} {within_5_ms}", f"events_total {events}"]
    return "".join(f"shortlist_{line}\n" for line in lines)


def test_rates_and_percentiles_come_from_the_change_between_scrapes(page):
    scrapes = [scrape(5000, 5000, 1e6), scrape(5100, 5200, 1e6 + 50), scrape(1, 1, 0)]
    page.route("**/metrics", lambda route: route.fulfill(body=scrapes.pop(0)))
    page.clock.install(time=0)
    page.clock.pause_at(1000)
    page.goto("/#traffic")
    expect(page.get_by_text("1,000,000")).to_be_visible()
    page.clock.run_for(2000)
    expect(panel(page, "Requests a second")).to_contain_text("All 100Failed 0")
    expect(panel(page, "Latency of lists")).to_contain_text("Median 1.00 msp99 4.92 ms")
    expect(panel(page, "Events a second")).to_contain_text("Stored 25")
    expect(panel(page, "Events a second").locator(".scale span")).to_have_text(["30", "15", "0"])
    page.clock.run_for(2000)  # The server has restarted.
    expect(panel(page, "Requests a second")).to_contain_text("All –")


def test_experiments_show_each_arm_and_a_verdict(page, site):
    events = []
    for user_id in (f"u{n}" for n in range(100, 180)):
        shown = site.post("/v1/recommend", json={"user_id": user_id, "scenario": "front"}).json()
        if shown["arm"] == "personal":
            events.append({"user_id": user_id, "item_id": "not-sold", "recommendation_id": shown["id"]})
    site.post("/v1/events", json={"events": events}).raise_for_status()
    page.goto("/#experiments")
    expect(panel(page, "everyone")).to_contain_text("too early to tell")
    expect(panel(page, "front-page")).to_contain_text("personal converts better than control.")
    cells = panel(page, "front-page").locator("tbody tr").last.locator("td > div")
    expect(cells).to_have_text(
        [str(len(events)), str(len(events)), re.compile(r"^100.0% \(9\d"), re.compile(r"^\+100")]
    )


def test_every_view_fits_a_phone(page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto("/")
    views = {"Try it": "Trending", "Model": "Model", "Traffic": "Traffic", "Experiments": "Experiments"}
    for link, heading in views.items():
        page.get_by_role("link", name=link).click()
        expect(page.get_by_role("heading", level=1)).to_contain_text(heading)
        assert page.evaluate("document.documentElement.scrollWidth") == 340, link


def test_empty_and_failed_views_say_what_to_do(page, site):
    [version] = [version for version in site.get("/v1/versions").json() if version["serving"]]
    unscored = {"scores": {}, "coverage": None, "concentration": None}
    status = site.get("/v1/status").json()
    page.route("**/v1/versions*", lambda route: route.fulfill(json=[version | unscored]))
    page.route("**/v1/experiments*", lambda route: route.fulfill(json=[]))
    page.route("**/v1/status*", lambda route: route.fulfill(json=status | unscored))
    for view, advice in ("model", "No scores yet"), ("traffic", "Not measured yet"), ("experiments", "shortlist.toml"):
        page.goto(f"/#{view}")
        expect(page.locator(".empty")).to_contain_text(advice)

    page.route("**/v1/status*", lambda route: route.abort(), times=1)
    page.goto("/#try")
    expect(page.get_by_role("alert")).to_contain_text("shortlist serve")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".card")).to_have_count(12)
