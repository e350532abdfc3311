import json
import random
from datetime import UTC, datetime

import polars as pl
import pytest

TIME = "2024-03-01T09:30:00Z"
FIELDS = ("user_id", "item_id", "timestamp", "event", "value")
EXPORTS = {
    "personalize": ("USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\n7,A,1709285400,Click,2\n", "Click", 2),
    "gorse": ("feedback_type,user_id,item_id,time_stamp\nstar,7,A,2024-03-01 09:30:00 +0000 UTC\n", "star", None),
    "recbole": ("user_id:token\titem_id:token\trating:float\ttimestamp:float\n7\tA\t4\t1709285400.0\n", "rating", 4),
    "retailrocket": ("timestamp,visitorid,event,itemid,transactionid\n1709285400000,7,view,A,\n", "view", None),
    "ga4": (
        "event_date,event_timestamp,event_name,user_pseudo_id,item_id\n20240301,1709285400000000,x,7,A\n",
        "x",
        None,
    ),
    "till": ("Invoice,StockCode,Quantity,InvoiceDate,Price,Customer ID\n1,A,6,2024-03-01 09:30,2.5,7.0\n", None, 6),
    "words": ("Order Date,Order Time,Customer No.,Product Code\n2024-03-01,9:30 AM,7,A\n", None, None),
    "unknown time name": ("buyer,sku,Bestellt\n7,A,2024-03-01 09:30\n", None, None),
    "headerless ratings": ("7::A::4.5::1709285400\n", "rating", 4.5),
    "headerless plays": ("7\tA\t350\t2024-03-01T09:30:00Z\n", None, 350),
    "headerless types": ("7,A,view,1709285400\n", "view", None),
    "headerless, time second": ("7,2024-03-01T09:30:00Z,A\n", None, None),
    "reserved type": ("user,item,ts,action\n7,A,1709285400,IMPRESSION\n", "impression", None),
    "segment": (
        json.dumps({"userId": 7, "type": "track", "event": "Viewed", "timestamp": TIME, "properties": {"sku": "A"}}),
        "Viewed",
        None,
    ),
}


@pytest.mark.parametrize("system", EXPORTS)
def test_the_usual_exports_need_no_flags(desk, system):
    content, event, value = EXPORTS[system]
    assert desk.events(desk.write("export", content), fields=FIELDS) == [("7", "A", TIME, event, value)]


def test_shopify_rows_continue_their_own_order_and_no_other(desk):
    content = """Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Billing Country
#1001,a@example.com,paid,2024-03-01 11:30:00 +0200,1,Mug,A1,DE
#1001,,,,2,Tea,B2,
#1001,,,,1,Tip,,
#1002,,paid,2024-03-02 10:00:00 +0200,1,Mug,A1,FR
#1002,,,,1,Tea,B2,
"""
    report = desk.inspect(desk.write("orders.csv", content))
    assert [(row["user_id"], row["item_id"], row["timestamp"], row["context"]) for row in report["rows"]] == [
        ("a@example.com", "A1", TIME, {}),
        ("a@example.com", "B2", TIME, {}),
    ]
    assert [(rows["reason"], rows["count"]) for rows in report["set_aside"]] == [("no user", 2), ("no item", 1)]


@pytest.mark.parametrize("form", ["ndjson", "parquet"])
def test_a_ga4_event_becomes_one_event_for_each_of_its_items(desk, form):
    shared = {"event_timestamp": 1709285400000000, "user_pseudo_id": "1.10", "device": {"category": "mobile"}}
    shared["event_params"] = [{"key": "page", "value": {"string_value": "/"}}]
    items = [{"item_id": "A", "quantity": 2, "item_name": "Mug"}, {"item_id": "B", "quantity": 1, "item_name": "Tea"}]
    records = [
        shared | {"event_name": "page_view", "user_id": None, "items": []},
        shared | {"event_name": "view_item", "user_id": None, "items": items[1:]},
        shared | {"event_name": "purchase", "user_id": "7", "items": items},
    ]
    getattr(pl.DataFrame(records), f"write_{form}")("ga4")
    assert desk.events("ga4", fields=(*FIELDS, "context")) == [
        ("1.10", "B", TIME, "view_item", 1, {"device.category": "mobile"}),
        ("7", "A", TIME, "purchase", 2, {"device.category": "mobile"}),
        ("7", "B", TIME, "purchase", 1, {"device.category": "mobile"}),
    ]


def test_a_guest_does_not_continue_the_row_above(desk):
    content = "name,customer_id,line_item_sku\nMug,7,A\nMug,,A\n,,B\n"
    assert desk.field("user_id", content) == ["7"]


def test_a_list_beside_the_item_does_not_multiply_the_event(desk):
    content = json.dumps({"user": "u", "product_id": "A", "shown": [{"product_id": "B"}, {"product_id": "C"}]})
    assert desk.field("item_id", content) == ["A"]


def test_the_items_of_one_basket_do_not_share_an_event_id(desk):
    content = json.dumps([{"event_id": "e", "user": "u", "items": ["A", "B"]}])
    assert desk.events(desk.write("e.json", content), fields=("item_id", "event_id")) == [("A", "e/0"), ("B", "e/1")]


def test_a_missing_column_is_refused_with_the_columns_and_the_flag(desk):
    name = desk.write("orders.csv", "Who,Sku,When\na,b,2024-03-01\n")
    assert desk.refusal(name) == (
        "No user column in orders.csv. Its columns are Who, Sku and When. Name one with --user-column.\n"
    )
    assert desk.events(name, "--user-column", "who", "--time-column", "none") == [("a", "b", None)]
    assert "No column 'Whom'" in desk.refusal(name, "--user-column", "Whom")


@pytest.mark.parametrize(
    ("header", "flag"),
    [("customer_id,member_id,item", "--user-column"), ("user,item,item", "--item-column")],
)
def test_two_columns_that_are_as_likely_are_refused_with_the_flag(desk, header, flag):
    assert flag in desk.refusal(desk.write("e.csv", f"{header}\na,b,c\n"))


def test_a_less_likely_column_is_mentioned_with_its_flag(desk):
    assert desk.run("inspect", desk.write("e.csv", "session_id,user_id,item_id\ns,u,i\n")) == 0
    assert "--user-column 'session_id'" in desk.out
    assert desk.events("e.csv") == [("u", "i", None)]


def test_an_unknown_shape_with_no_header_is_read_only_by_column_numbers(desk):
    name = desk.write("e.tsv", "7\t2024-03-01T09:30:00Z\t30.2\t-97.7\t22847\n")
    assert "--user-column" in desk.refusal(name)
    assert desk.events(name, "--user-column", "1", "--item-column", "5") == [("7", "22847", TIME)]


def test_the_home_remembers_choices_and_uses_them_where_they_fit(desk):
    first = desk.write("first.csv", "Who,What,When\na,b,01/03/2024\n")
    flags = ["--user-column", "Who", "--item-column", "What", "--time-format", "%d/%m/%Y", "--timezone", "Asia/Tokyo"]
    assert desk.run("import", first, *flags) == 0, desk.err
    assert desk.events(desk.write("next.csv", "Who,What,When\nc,d,02/03/2024 18:30\n")) == [
        ("c", "d", "2024-03-02T09:30:00Z")
    ]
    assert desk.events(desk.write("other.csv", f"user,item,time\ne,f,{TIME}\n")) == [("e", "f", TIME)]

    desk.write("home/reading.json", '{"format": 2}')
    assert "newer Shortlist" in desk.refusal("next.csv")


def test_guests_and_returns_are_counted_by_reason_with_a_line(desk):
    report = desk.inspect(desk.write("e.csv", "user,item,qty\nu,A,1\n\n,A,1\nu,B,-2\n,C,oops\nu,,1\n"))
    assert (report["events"], report["skipped"]) == (1, 4)
    assert [(rows["reason"], rows["count"], rows["line"]) for rows in report["set_aside"]] == [
        ("no user", 2, 4),
        ("no item", 1, 7),
        ("a negative quantity (a return)", 1, 5),
    ]


def test_context_is_what_a_request_could_supply(desk):
    chance = random.Random(0)
    rows = []
    for number in range(600):
        item, bought = chance.randrange(30), number % 5 == 0
        rows.append(
            {
                "user_id": chance.randrange(50),
                "item_id": item,
                "timestamp": datetime.fromtimestamp(1709285400 + number, UTC),
                "event": "purchase" if bought else "view",
                "device": "phone" if item < 15 else 'a "desk"',
                "region": None if number == 0 else chance.randrange(5),
                "tier": "gold" if chance.random() < 0.05 else "basic",
                "InvoiceNo": number // 50,
                "amount_paid": chance.randrange(3),
                "card": chance.choice(["visa", "amex"]) if bought else None,
                "blurb": f"thing {item}",
                "trace": f"t{number}",
                "gauge": chance.randrange(20) / 7,
            }
        )
    pl.DataFrame(rows).write_parquet("e.parquet")
    first, second = desk.inspect("e.parquet")["rows"][:2]
    assert first["context"] == {name: rows[0][name] for name in ("device", "tier")}
    assert second["context"] == {name: str(rows[1][name]) for name in ("device", "region", "tier")}


def test_a_context_object_is_the_context(desk):
    record = {"user_id": "u", "item_id": "i", "context": {"device": "phone", "page": 2}}
    assert desk.field("context", json.dumps({"events": [record]})) == [{"device": "phone", "page": "2"}]
    content = 'user,item,context\nu,i,"{""device"":""phone"",""page"":2}"\nu,j,\n'
    assert desk.field("context", content) == [{"device": "phone", "page": "2"}, {}]
