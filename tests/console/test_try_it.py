import json
import re

from playwright.sync_api import expect

MARKUP = '<img src=x onerror="document.title=1"><b>Bold</b> &amp; tea'
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>'


def titles(site, call="recommend", **request):
    """What the API itself lists."""
    request |= {"experiments": False} if call == "recommend" else {}
    answer = site.post(f"/v1/{call}", json={"k": 12, "attributes": True} | request)
    return [item["attributes"]["title"] for item in answer.json()["items"]]


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def test_clicks_change_the_list_with_reasons_and_are_never_stored(page, site):
    page.goto("/")
    cards = page.locator(".card .title")
    expect(cards).to_have_text(trending := titles(site))
    expect(page.locator(".stages")).to_contain_text(re.compile(r"took \d.*retrieve.*rank"))

    cards.first.click()
    expect(cards).to_have_text(titles(site, history=[f"i{trending[0].split()[2]}"]))
    expect(page.locator(".because").first).to_have_text(f"Because of {trending[0]}")
    page.get_by_role("button", name=f"Remove {trending[0]}").click()
    expect(cards).to_have_text(trending)

    before = site.get("/v1/users?user_id=u3").json()
    enter(page, "User id", "u3")
    expect(cards).to_have_text(titles(site, user_id="u3"))
    expect(page.get_by_text("Stored events: 10.")).to_be_visible()
    cards.first.click()
    page.get_by_label("Scenario").select_option("shelf")  # It records impressions when an application asks.
    expect(cards).to_have_count(4)
    assert [arm["users"] for arm in site.get("/v1/experiments").json()[0]["arms"]] == [0, 0]
    assert site.get("/v1/users?user_id=u3").json() == before

    page.get_by_role("button", name="New visitor").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Trending for a new visitor")
    page.get_by_role("button", name="Random user").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(re.compile(r"For user u\d+"))


def test_search_similar_filters_and_diversity_reach_the_api(page, site):
    page.goto("/")
    cards = page.locator(".card .title")
    enter(page, "Search the catalogue", "NUMBER 157")
    expect(cards).to_have_text(["Thing number 157 from aisle5"])
    page.get_by_role("button", name="Similar to Thing number 157").click()
    expect(cards).to_have_text(titles(site, "similar", item_id="i157"))
    page.get_by_role("button", name="Back to the list").click()

    page.get_by_role("button", name=re.compile("^aisle: ")).click()
    suggested = json.loads(page.get_by_label("Filter").input_value())
    expect(cards).to_have_text(titles(site, filter=suggested))
    with page.expect_request(lambda request: '"diversity":0.8' in (request.post_data or "")):
        page.get_by_role("slider", name="Diversity").fill("0.8")

    for written, message in ("{aisle", "A filter is JSON"), ('{"colour": "red"}', "filter.colour"):
        enter(page, "Filter", written)
        expect(page.get_by_role("alert")).to_contain_text(message)
    enter(page, "Filter", '{"aisle": "none"}')
    expect(page.get_by_text("No item qualifies")).to_be_visible()


def test_markup_in_a_title_or_an_id_is_shown_as_text(page, site):
    odd = {"item_id": "<i>a/b?&#</i>", "title": MARKUP, "brand": "<u>odd</u>", "image": "https://pictures.test/1"}
    trap = {"item_id": "<u>odd</u>", "image": f"{site.base_url}/v1/recommend?user_id=u1&record_impressions=true"}
    site.post("/v1/items", json={"items": [odd, trap]}).raise_for_status()
    page.route(odd["image"], lambda route: route.fulfill(body=PICTURE, content_type="image/svg+xml"))
    page.goto("/")

    enter(page, "Search the catalogue", "<u>odd</u>")
    expect(page.locator(".card")).to_have_count(2)
    expect(page.get_by_role("button", name="<u>odd</u>", exact=True)).to_be_visible()
    expect(page.locator("main img")).to_have_js_property("naturalWidth", 7)
    page.get_by_role("button", name=f"Similar to {MARKUP}").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Similar to {MARKUP}")
    enter(page, "Search the catalogue", odd["item_id"])
    page.get_by_role("button", name=MARKUP, exact=True).click()
    expect(page.locator(".clicks bdi")).to_have_text(MARKUP)
    enter(page, "User id", MARKUP)
    expect(page.get_by_role("heading", level=1)).to_have_text(f"For user {MARKUP}")
    assert page.title() == "Try it · Shortlist" and not page.locator("main u, img[src=x]").count()
    for item in odd, trap:
        site.delete("/v1/items", params={"item_id": item["item_id"]})


def test_the_keyboard_reaches_an_item_and_keeps_its_place(page):
    page.goto("/")
    first = page.locator(".card .title").first
    title = first.inner_text()
    page.get_by_role("searchbox").focus()
    for key in "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator(".clicks bdi")).to_have_text(title)
    expect(first).to_be_focused()


def test_a_late_answer_does_not_replace_a_newer_one(page):
    held = []
    page.route("**/v1/items/search?q=aisle1*", lambda route: held.append(route))
    page.goto("/")
    enter(page, "Search the catalogue", "aisle1")
    enter(page, "Search the catalogue", "no such words")
    expect(page.get_by_text("No available item holds")).to_be_visible()
    with page.expect_event("requestfinished"):
        held[0].continue_()
    page.evaluate("new Promise((done) => setTimeout(done, 100))")
    expect(page.locator(".card")).to_have_count(0)
