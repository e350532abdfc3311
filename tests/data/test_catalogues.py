import json
import random
from datetime import date

import polars as pl
import pytest

from shortlist.data.attributes import attribute_kinds, rows_of, table_of


def test_each_kind_of_attribute_is_inferred(desk):
    content = """\
ITEM_ID;Title;GENRES;Preis;category_id;plz;size;CREATION_TIMESTAMP;released;embedding;colours;image;sale
A1;Mug | large;Home|Gift;1.234,50;12;01067;38;1709285400;14.03.2024;[0.5, 1];['red', "it's"];https://a.example/1;TRUE
007;1984;Book;n/a;7;80331;XL;1709285400;;[0.25, -1e-1];[];https://a.example/2;false
"""
    kinds, (first, second) = desk.catalogue(desk.write("items.csv", content))
    assert {name: (kinds[name], first[name]) for name in kinds} == {
        "Title": ("text", "Mug | large"),
        "GENRES": ("list", ["Home", "Gift"]),
        "Preis": ("number", 1234.5),
        "category_id": ("category", "12"),
        "plz": ("category", "01067"),
        "size": ("category", "38"),
        "CREATION_TIMESTAMP": ("date", "2024-03-01T09:30:00Z"),
        "released": ("date", "2024-03-14T00:00:00Z"),
        "embedding": ("vector", [0.5, 1.0]),
        "colours": ("list", ["red", "it's"]),
        "image": ("ignored", "https://a.example/1"),
        "sale": ("category", True),
    }
    assert (second["item_id"], second["Title"], second["GENRES"]) == ("007", "1984", ["Book"])
    assert "Preis" not in second


def test_typed_parquet_keeps_its_values(desk):
    columns = {"item_id": [1, 2], "brand_id": [5.0, None], "price": [2.5, float("nan")], "tags": [[1, 2], None]}
    vectors = pl.Series([[0.5, 1.0], [float("nan"), 0.0]], dtype=pl.Array(pl.Float64, 2))
    pl.DataFrame(columns | {"look": vectors, "since": [date(2024, 3, 1), None]}).write_parquet("items.parquet")
    first = {"brand_id": "5", "price": 2.5, "tags": ["1", "2"], "look": [0.5, 1.0], "since": "2024-03-01T00:00:00Z"}
    assert desk.catalogue("items.parquet")[1] == [{"item_id": "1"} | first, {"item_id": "2"}]


TIME = "2024-03-01T09:30:00Z"
GORSE = [
    {"ItemId": "A1", "IsHidden": True, "Categories": ["a"], "Labels": {"embedding": [1, 0]}, "Timestamp": TIME},
    {"ItemId": "B2", "IsHidden": False, "Categories": None, "Labels": None, "Timestamp": "0001-01-01T00:00:00Z"},
]
CATALOGUES = {
    "gorse": (
        "\n".join(map(json.dumps, GORSE)),
        [
            {
                "item_id": "A1",
                "available": False,
                "Categories": ["a"],
                "Labels.embedding": [1.0, 0.0],
                "Timestamp": TIME,
            },
            {"item_id": "B2", "available": True},
        ],
    ),
    "recbole": (
        'item_id:token\ttitle:token_seq\tyear:token\tclass:token_seq\tx:float_seq\n1\t"Cats" live\t1995\ta b\t1 2\n',
        [{"item_id": "1", "title": '"Cats" live', "year": "1995", "class": ["a", "b"], "x": [1.0, 2.0]}],
    ),
    "shopify": (
        'Handle,Title,Tags,Published,Variant SKU,Variant Price\nmug,Mug,"a, b",TRUE,S,2.5\nmug,,,,L,\nmug,,,,,\n'
        "tea,Tea,,FALSE,T,1\n",
        [
            {
                "item_id": "S",
                "available": True,
                "Handle": "mug",
                "Title": "Mug",
                "Tags": ["a", "b"],
                "Variant Price": 2.5,
            },
            {"item_id": "L", "available": True, "Handle": "mug", "Title": "Mug", "Tags": ["a", "b"]},
            {"item_id": "T", "available": False, "Handle": "tea", "Title": "Tea", "Variant Price": 1},
        ],
    ),
    "headerless with a list": (
        "1::Tide, The (1995)::Drama|War|Crime|Noir\n2::Low Sun (1996)::Drama\n",
        [
            {"item_id": "1", "title": "Tide, The (1995)", "tags": ["Drama", "War", "Crime", "Noir"]},
            {"item_id": "2", "title": "Low Sun (1996)", "tags": ["Drama"]},
        ],
    ),
    "headerless with flags": (
        "1|Low Sun||0|1|1\n2|Été noir|01-Jan-1995|1|0|0\n".encode("cp1252"),
        [
            {"item_id": "1", "title": "Low Sun", "tags": ["column_5", "column_6"]},
            {"item_id": "2", "title": "Été noir", "column_3": "1995-01-01T00:00:00Z", "tags": ["column_4"]},
        ],
    ),
    "a vector in columns": ("id,emb_0,emb_1,emb_2\nA,0.5,1,2\n", [{"item_id": "A", "emb": [0.5, 1.0, 2.0]}]),
    "day numbers": ("id,released\nA,45352\n", [{"item_id": "A", "released": "2024-03-01T00:00:00Z"}]),
    "numbered tags": ('id,tags\nA,"1,2"\n', [{"item_id": "A", "tags": ["1", "2"]}]),
    "only ids": ("sku\nA 1\nB 2\n", [{"item_id": "A 1"}, {"item_id": "B 2"}]),
    "stock counts": (
        "id,Available\nA,12\nB,0\n",
        [{"item_id": "A", "available": True}, {"item_id": "B", "available": False}],
    ),
    "a repeated id": ("id,price,brand\nA,1,acme\nA,2,\n", [{"item_id": "A", "price": 2, "brand": "acme"}]),
    "a known name among the data": (
        "id,kind\nA,service\nB,product\n",
        [{"item_id": "A", "kind": "service"}, {"item_id": "B", "kind": "product"}],
    ),
}


@pytest.mark.parametrize("system", CATALOGUES)
def test_the_usual_catalogues_need_no_flags(desk, system):
    content, expected = CATALOGUES[system]
    assert desk.catalogue(desk.write("items", content))[1] == expected


def test_a_price_that_is_no_number_is_left_empty_and_counted(desk):
    _, rows = desk.catalogue(desk.write("items.csv", "id,price\nA,1\nB,on request\nC,3\n"))
    assert [row.get("price") for row in rows] == [1, None, 3]
    assert "do not fit its type: 1" in desk.err


def test_users_are_read_like_items(desk):
    content = "Customer ID,age,Personalize,zip\n17850.0,24,no,85711\n"
    kinds, rows = desk.catalogue(desk.write("users.csv", content), of="users")
    assert kinds == {"age": "number", "zip": "category"}
    assert rows == [{"user_id": "17850", "personalize": False, "age": 24, "zip": "85711"}]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,available\nA,yes\nB,perhaps\n", "line 3: available must be true or false"),
        ("thing,price\nA,1\n", "--item-column"),
        ("id,added\nA,01/02/2024\n", "--time-format"),
        (json.dumps([{"id": "A", "text": "x" * 1_000_001}]), "record 1: the cell"),
    ],
    ids=["switch", "no id", "day or month", "large cell"],
)
def test_a_catalogue_that_needs_a_guess_is_refused(desk, content, words):
    events = desk.write("events.csv", "user,item\nu,A\n")
    assert words in desk.refusal(events, "--items", desk.write("items.csv", content))


def test_json_rows_come_back_from_a_table_unchanged():
    first = {"item_id": "007", "price": 3, "tags": ["a"], "look": [0.5, 1.0], "at": "2024-03-01T09:30:00Z", "new": True}
    rows = [first, {"item_id": "2024-03-01", "price": 2.5, "available": False}]
    table = table_of(rows)
    assert list(rows_of(table)) == rows
    assert attribute_kinds(table) == {
        "price": "number",
        "tags": "list",
        "look": "vector",
        "at": "date",
        "new": "category",
    }


def test_one_odd_value_does_not_change_the_type_of_a_column():
    table = table_of(
        [{"price": 1}, {"price": 2.5}, {"price": 4}, {"price": "3"}, {"price": "free"}, {"price": 5}, {"price": [1]}]
    )
    assert table["price"].to_list() == [1, 2.5, 4, 3, None, 5, None]


def test_any_json_values_give_a_table_of_the_known_types():
    chance = random.Random(0)
    values = [None, True, 1, 10**400, 2.5, "", "a", "2024-03-01", "0000-01-01", "9999-12-31T23:59:59-12:00", {"a": 1}]
    values += [[], [None], ["a", 1], [0.5, 1], [1e300, 0.5], [10**400, 0.5], [[1]], [0.5]]
    known = [pl.String, pl.Float64, pl.Boolean, pl.Datetime("us", "UTC"), pl.List(pl.String), pl.List(pl.Float32)]
    for _ in range(300):
        some = chance.sample(values, 2)
        table = table_of({name: chance.choice(some) for name in ("x", "embedding", "brand_id")} for _ in range(3))
        assert all(dtype in known for dtype in table.dtypes)
        assert len(attribute_kinds(table)) == 3
        assert len(json.loads(json.dumps(list(rows_of(table)), allow_nan=False))) == 3


def test_order_lines_given_as_items_keep_what_describes_the_item_and_no_customer(desk):
    lines = [f"{n},A{n % 3},Mug number {n % 3},{n % 4 + 1},2.5,c{n % 7},{'UK' if n % 5 else 'FR'}" for n in range(60)]
    content = "\n".join(["InvoiceNo,StockCode,Description,Quantity,UnitPrice,CustomerID,Country", *lines])
    kinds, rows = desk.catalogue(desk.write("orders.csv", content))
    assert set(kinds) == {"Description", "UnitPrice"}
    assert rows[0] == {"item_id": "A0", "Description": "Mug number 0", "UnitPrice": 2.5}
