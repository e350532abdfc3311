"""Files of items and of users to tables of typed attributes."""

import polars as pl

from shortlist.data.attributes import table_of
from shortlist.data.events import scan
from shortlist.data.options import ReadOptions


def read_items(path: str, options: ReadOptions) -> pl.DataFrame:
    return table_of(scan(str(path)).collect().unique("item_id", keep="last", maintain_order=True).to_dicts())


def read_users(path: str, options: ReadOptions) -> pl.DataFrame:
    return table_of(scan(str(path)).collect().unique("user_id", keep="last", maintain_order=True).to_dicts())
