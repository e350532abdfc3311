import csv
import gzip
import io
import json
import random
import zipfile
from datetime import date, datetime, time
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

HEADER = ["user_id", "item_id", "timestamp"]
EVENTS = [("007", "Crème", "2024-03-01T09:30:00Z"), ("Jörg", "0108", "2024-03-14T18:00:00Z")]
CSV = "".join(",".join(row) + "\n" for row in [HEADER, *EVENTS])
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in EVENTS]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)

SPELLINGS = {
    "tabs": CSV.replace(",", "\t"),
    "semicolons": CSV.replace(",", ";"),
    "bars": CSV.replace(",", "|"),
    "colons": CSV.replace(",", "::"),
    "spaces": CSV.replace(",", " "),
    "padded": CSV.replace(",", " ,  "),
    "quoted": '"' + CSV.replace(",", '", "').replace("\n", '"\n"')[:-1],
    "windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CSV.replace("\n", "\r"),
    "marked": CSV.encode("utf-8-sig"),
    "wide": CSV.replace(",", "\t").encode("utf-16"),
    "packed": gzip.compress(CSV.encode()),
    "titled": "Orders, by user; March\n\nUser:,admin\n,,\n" + CSV,
    "hinted": "sep=;\n" + CSV.replace(",", ";"),
    "grouped": "Customer,Product,\n" + CSV,
    "gappy": CSV.replace("\n", "\n\n,,\n   \n"),
    "trailing": CSV.replace("\n", ",\n"),
    "totalled": CSV + "Total,2,\n",
    "remarked": "# exported\n" + CSV + "(2 rows)\n",
    "joined": CSV.replace("Jörg", "user_id,item_id,timestamp\nJörg"),
    "json lines": "\n" + LINES + "\n",
    "packed json lines": gzip.compress(LINES.encode()),
    "json": json.dumps(RECORDS, indent=2, ensure_ascii=False).encode("utf-16"),
    "json columns": json.dumps({name: {"0": RECORDS[0][name], "1": RECORDS[1][name]} for name in HEADER}),
    "json lists": json.dumps({name: [record[name] for record in RECORDS] for name in HEADER}),
    "odd names": "*,^a$," + CSV.replace("\n", "\nx,y,", 2),
    "json envelope": json.dumps({"count": 2, "events": RECORDS}),
}


def workbook(name, **sheets):
    with xlsxwriter.Workbook(name, {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return name


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_way_to_write_a_table_gives_the_same_events(desk, spelling):
    report = desk.inspect(desk.write("export.txt", SPELLINGS[spelling]))
    assert [(row["user_id"], row["item_id"], row["timestamp"]) for row in report["rows"]] == EVENTS
    assert (report["events"], report["users"], report["items"], report["skipped"]) == (2, 2, 2, 0)
    assert not Path("home").exists()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Gufu 👩‍🔬 ✅", "utf-8"),
        ("Niño £5", "cp1252"),
        ("Świeca zapachowa różana", "cp1250"),
        ("Чайник электрический", "cp1251"),
        ("東京の緑茶", "cp932"),
    ],
)
def test_text_survives_its_encoding(desk, text, encoding):
    assert desk.field("item_id", f"user,item\nu,{text}\n".encode(encoding)) == [text]


def test_an_accent_late_in_a_large_file_settles_the_encoding(desk):
    content = "user,item,event\n" + "someone,something,view\n" * 60_000 + "u,i,aperçu\n"
    assert desk.inspect(desk.write("e.csv", content.encode("cp1252")))["event_types"]["aperçu"] == 1


@pytest.mark.parametrize("seed", range(8))
def test_any_ids_come_back_exactly(desk, seed):
    chance = random.Random(seed)
    rows = [
        tuple("x" + "".join(chance.choices("a0 ,;|\t\n\"'é茶\\#:", k=chance.randrange(8))) + "0" for _ in "ui")
        for _ in range(20)
    ]
    text = io.StringIO()
    csv.writer(text, delimiter=",;\t|"[seed % 4]).writerows([("user", "item"), *rows])
    assert desk.events(desk.write("e.csv", text.getvalue()), fields=("user_id", "item_id")) == rows


def test_a_quote_mark_inside_a_cell_is_text(desk):
    assert desk.field("item_id", 'user,item\na,12" mug\nb,x\nc,7" plate\n') == ['12" mug', "x", '7" plate']
    assert desk.field("item_id", 'user\titem\na\t"Cats" live\nb\t"x\n') == ['"Cats" live', '"x']


def test_a_workbook_gives_whole_ids_and_its_date_cells(desk):
    rows = [
        ["Sales"],
        [],
        HEADER,
        [17850, 123456789012345, datetime(2024, 3, 1, 9, 30)],
        ["007", 1.5, date(2024, 3, 2)],
    ]
    more = [HEADER, [1, 2, "14/03/2024 10:00"]]
    assert desk.events(workbook("b.xlsx", Notes=[["Read me"], ["first"]], March=rows, More=more)) == [
        ("17850", "123456789012345", "2024-03-01T09:30:00Z"),
        ("007", "1.5", "2024-03-02T00:00:00Z"),
        ("1", "2", "2024-03-14T10:00:00Z"),
    ]
    assert "Notes" in desk.err


def test_one_workbook_can_hold_events_and_items(desk):
    events = [["User", "SKU", "Date", "Time"], ["u", "A1", date(2024, 3, 1), time(9, 30)]]
    name = workbook("b.xlsx", Events=events, Items=[["SKU", "Price"], ["A1", 2.5]])
    assert desk.events(name) == [("u", "A1", "2024-03-01T09:30:00Z")]
    assert desk.catalogue(name)[1] == [{"item_id": "A1", "Price": 2.5}]


def test_folders_and_globs_are_read_in_natural_order_and_each_file_once(desk):
    for number in 10, 2:
        desk.write(f"my [2024]/part-{number}.csv", f"user,item\nu,{number}\n")
    for name in "README.txt", "_SUCCESS", ".hidden.csv", "chart.png":
        desk.write(f"my [2024]/{name}", "other things")
    desk.write("my [2024]/quiet-day.csv", "user,item\n")
    for given in ["my [2024]"], ["my*/part-*.csv"], ["my [2024]", "my [2024]/part-2.csv"]:
        assert desk.events(*given, fields=["item_id"]) == [("2",), ("10",)]


def parquet_bytes():
    pl.DataFrame(RECORDS * 50).write_parquet(file := io.BytesIO())
    return file.getvalue()


BROKEN = {
    "extra cell": (CSV + 'a,"two\nlines",2024-03-01\nu,i,2024-03-01,x\n', "line 6: 4 cells"),
    "cut short": (CSV + "u,i", "line 4: 2 cells"),
    "open quote": (CSV + 'u,"i,2024-03-01\nv,j,2024-03-01\n', "line 4: a quote is not closed"),
    "bad time": (CSV + "\nu,i,2024-02-30\n", "line 5: cannot read the time '2024-02-30'"),
    "bad value": ("user,item,rating\nu,i,4\nu,j,5\nu,k,good\n", "line 4: the value 'good'"),
    "bad json line": (LINES + '\n{"user_id": \n', "line 4: not valid JSON"),
    "bad json": ('[\n{"user": 1, "item": 2},\n]', "line 3: not valid JSON"),
    "json of numbers": (LINES + "7\n", "line 3: expected an object"),
    "deep json": ('{"a":' * 5000, "nested too deeply"),
    "mixed encodings": (("user,item\n" + "é,é\n" * 600).encode() + b"u,\xe9\n", "line 602: bytes that are not text"),
    "cut gzip": (gzip.compress(CSV.encode())[:-12], "damaged or incomplete gzip"),
    "cut parquet": (parquet_bytes()[:-20], "damaged"),
    "cut workbook": (b"PK\x03\x04abc", "damaged workbook"),
    "binary": (random.Random(0).randbytes(20_000), "not CSV, JSON, Parquet or xlsx"),
    "empty": ("", "No rows"),
    "header only": ("user,item\n", "No rows"),
    "only guests": ("user,item\n,A1\n", "No events"),
    "long id": ("user,item\nu," + "x" * 257 + "\n", "line 2: the item_id"),
    "large cell": ("user,item,note\nu,i," + "x" * 1_000_001 + "\n", "line 2: a cell is past the limit"),
    "long line": ("user,item\nu,i\n" + "x," * 10_000_000, "line 3: longer than the limit"),
    "many columns": ("user,item" + ",x" * 2000 + "\nu,i" + ",1" * 2000 + "\n", "2,002 columns"),
    "many keys": (json.dumps([{f"key{number}": 1} for number in range(3000)]), "columns, and the limit"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_file_is_refused_with_its_name_and_the_place(desk, fault):
    content, words = BROKEN[fault]
    message = desk.refusal(desk.write("export.csv", content))
    assert words in message
    assert "export.csv" in message


def test_a_stray_cell_in_the_far_corner_of_a_sheet_is_refused(desk):
    with xlsxwriter.Workbook("b.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.write("XFD1048576", "x")
    assert "reaches to XFD1048576" in desk.refusal("b.xlsx")


def test_a_missing_file_is_named(desk):
    assert "No such file: nothing.csv" in desk.refusal("nothing.csv")


def test_a_file_that_unpacks_past_the_limit_is_refused(desk):
    assert "200 times its size" in desk.refusal(desk.write("e.gz", gzip.compress(b"0" * 2**20) * 300))
    with zipfile.ZipFile("b.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.getinfo("xl/workbook.xml").file_size = 2**31
    assert "limit of 1,024 MiB" in desk.refusal("b.xlsx")
