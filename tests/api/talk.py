"""Short ways to talk to a server."""

from datetime import timedelta

from prometheus_client.parser import text_string_to_metric_families

from tests.helpers import START

AT = START + timedelta(days=31)
SHOP = {"item_id": [f"i{n}" for n in range(160)]}  # a filter for the items that the model was trained on


def listed(answer):
    return [item.item_id for item in answer.items]


def aisles(answer):
    return [int(item_id[1:]) % 8 for item_id in listed(answer)]


def events_of(user_id, item_ids, **fields):
    return [{"user_id": user_id, "item_id": item_id, **fields} for item_id in item_ids]


def pages(client, *arguments, **fields):
    cursor = None
    while True:
        page = client.recommend(*arguments, cursor=cursor, **fields)
        yield page
        if not (cursor := page.cursor):
            return


def metric(site, name, **labels):
    families = text_string_to_metric_families(site.get("/metrics", headers={"Connection": "close"}).text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())
