import random
from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest

TIME = "2024-03-14T18:05:00Z"


def column(name, cells, separator=","):
    rows = [("user", "item", name), *(("u", "i", f'"{cell}"') for cell in cells)]
    return "".join(separator.join(row) + "\n" for row in rows)


def test_ids_stay_text(desk):
    ids = ["007", "12345678901234567890", "NA", "null", "1e5", "1.10", "1.1", "17850.0"]
    assert desk.field("item_id", "user,item\n" + "".join(f"u,{id}\n" for id in ids)) == ids


def test_json_numbers_keep_their_spelling_as_ids(desk):
    ids = ["1.10", "1.1", "123456789012345678901234567890", "7"]
    assert desk.field("item_id", "".join(f'{{"user": "u", "item": {id}}}\n' for id in ids)) == ids


def test_whole_floats_are_whole_ids_file_by_file(desk):
    desk.write("days/1.csv", "user,item\n17850.0,A\n,B\n100.0,C\n")
    desk.write("days/2.csv", "user,item\n17850,A\n")
    pl.DataFrame({"user": [17850.0, float("nan")], "item": [1, 2]}).write_parquet("days/3.parquet")
    assert desk.events("days", fields=["user_id"]) == [("17850",), ("100",), ("17850",), ("17850",)]


def test_a_float_that_has_lost_digits_is_no_id(desk):
    pl.DataFrame({"user": [1.0, 1.2345678901234567e19], "item": [1, 2]}).write_parquet("e.parquet")
    assert "row 2: the id" in desk.refusal("e.parquet")


@pytest.mark.parametrize(
    "cell",
    [
        "1710439500",
        "1710439500000",
        "1710439500000000",
        "1710439500000000000",
        "1.7104395E+09",
        "20240314180500",
        "20240314T180500Z",
        "45365.753472222",
        "45365,753472222",
        "2024-03-14 18:05",
        "2024-03-14T20:05:00+02:00",
        "2024-03-14 13:05:00.000-05",
        "2024-03-14 18:05:00,000",
        "2024-03-14 18:05:00 UTC",
        "2024/3/14 18:05",
        "14.03.2024 18:05",
        "14/03/24, 18:05",
        "3/14/2024 6:05:00 PM",
        "14-Mar-24 18:05",
        "March 14th, 2024 at 6:05pm",
        "Thu, 14 Mar 2024 18:05:00 GMT",
        "Thu Mar 14 18:05:00 +0000 2024",
        "Thu Mar 14 2024 19:05:00 GMT+0100 (Central European Standard Time)",
    ],
)
def test_each_spelling_of_a_time_is_understood(desk, cell):
    assert desk.field("timestamp", column("timestamp", [cell])) == [TIME]


def test_eight_digits_are_a_date(desk):
    assert desk.field("timestamp", column("date", [20240301])) == ["2024-03-01T00:00:00Z"]
    assert "line 3" in desk.refusal(desk.write("e.csv", column("date", [20240301, 20241301])))
    pl.DataFrame({"user": [1, 1], "item": [1, 2], "date": [20240301, 20241301]}).write_parquet("e.parquet")
    assert "row 2" in desk.refusal("e.parquet")


def test_one_column_may_mix_spellings_and_gaps(desk):
    cells = [TIME, "1710439500", "2024-03-14 19:05:00.25+01:00", "1 Sept 2024", "", "NULL", "0001-01-01T00:00:00Z", "0"]
    expected = [TIME, TIME, "2024-03-14T18:05:00.250Z", "2024-09-01T00:00:00Z", None, None, None, None]
    assert desk.field("timestamp", column("time", cells)) == expected


@pytest.mark.parametrize("seed", range(6))
def test_random_times_come_back_from_any_offset(desk, seed):
    chance = random.Random(seed)
    spelling = ["%d/%m/%Y %H:%M:%S %z", "%m/%d/%y %I:%M:%S %p %z", "%d %B %Y %H:%M:%S%z"][seed % 3]
    times = [datetime.fromtimestamp(chance.randrange(10**9, 17 * 10**8), UTC) for _ in range(20)]
    cells = [time.astimezone(timezone(timedelta(minutes=chance.randrange(-720, 720, 15)))) for time in times]
    read = desk.field("timestamp", column("time", [cell.strftime(spelling) for cell in cells]))
    assert list(map(datetime.fromisoformat, read)) == times


def test_the_last_row_of_the_last_file_can_settle_day_and_month(desk):
    desk.write("days/1.csv", column("date", ["01/03/2024"] * 3000))
    desk.write("days/2.csv", column("date", ["02/03/2024"]) + ",guest,01/13/2024\n")
    assert desk.events("days")[0][2] == "2024-01-03T00:00:00Z"


def test_dates_that_cannot_settle_their_order_are_refused_with_both_formats(desk):
    content = column("date", ["01/03/2024 09:30", "02/03/2024 09:30"])
    message = desk.refusal(desk.write("e.csv", content))
    assert "--time-format '%d/%m/%Y %H:%M'" in message
    assert "--time-format '%m/%d/%Y %H:%M'" in message
    assert desk.field("timestamp", content, "--time-format", "%m/%d/%Y %H:%M")[0] == "2024-01-03T09:30:00Z"


@pytest.mark.parametrize(
    ("cells", "flags", "words"),
    [
        (["14/03/2024", "03/14/2024"], [], "line 3"),
        (["14/03/2024"], ["--time-format", "%m/%d/%Y"], "line 2"),
        (["2024-03-14 18:05 CST"], [], "--timezone"),
        (["2024-03-14", "9024-03-14"], [], "line 3: the year"),
        ([TIME], ["--timezone", "Mars/Olympus"], "Unknown time zone"),
        ([TIME], ["--time-format", "%H"], "--time-format"),
    ],
)
def test_a_time_that_would_need_a_guess_is_refused(desk, cells, flags, words):
    assert words in desk.refusal(desk.write("e.csv", column("time", cells)), *flags)


def test_a_zone_applies_only_to_times_without_one_and_survives_clock_changes(desk):
    cells = ["2024-03-14 19:05", "2024-03-14 19:05:00", "2024-03-14 19:05:00 CET", "2024-03-14 18:05:00 UTC", TIME]
    cells += ["1710439500", "2024-03-31 02:30", "2024-10-27 02:30"]
    expected = [*[TIME] * 6, "2024-03-31T01:30:00Z", "2024-10-27T00:30:00Z"]
    assert desk.field("timestamp", column("time", cells), "--timezone", "Europe/Berlin") == expected


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (pl.Series([datetime(2024, 3, 14, 18, 5)], dtype=pl.Datetime("ns")), TIME),
        (pl.Series([datetime(2024, 3, 15, 3, 5)]).dt.replace_time_zone("Asia/Tokyo"), TIME),
        (pl.Series([date(2024, 3, 14)]), "2024-03-14T00:00:00Z"),
        (pl.Series([1710439500000]), TIME),
        (pl.Series([TIME], dtype=pl.Categorical), TIME),
    ],
)
def test_typed_times_are_taken_as_they_are(desk, times, expected):
    pl.DataFrame({"user": ["u"], "item": ["i"], "time": times}).write_parquet("e.parquet")
    assert desk.events("e.parquet") == [("u", "i", expected)]


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1,5", "1.234", "1.234,5", "1\u00a0234,5 €"], ",", [1.5, 1234, 1234.5, 1234.5]),
        (["1.5", "1,234", "$1,234.50", "1e3"], ";", [1.5, 1234, 1234.5, 1000]),
        (["1,234", "2"], ";", [1.234, 2]),
        (["1,234", "2"], ",", [1234, 2]),
        (["-1", "n/a", "NaN", "inf", "#DIV/0!", "", "４"], ",", [-1, None, None, None, None, None, 4]),
    ],
)
def test_the_column_settles_the_decimal_mark(desk, cells, separator, expected):
    assert desk.field("value", column("value", cells, separator)) == expected
