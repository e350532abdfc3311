"""A large made-up task with structure to learn.

usage: python benchmarks/generate.py FOLDER ITEMS
There are as many users as items, and 20 events for each. Items fall into topics of about 200, with a long tail inside
each topic and among topics. A user has three topics and tends to stay in the last one.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl


def skewed(random, count, size):
    return (count * random.random(size) ** 2.5).astype(np.int32)


def main(folder, items):
    random, topics, events = np.random.default_rng(0), items // 200, 20 * items
    user = np.sort((items * random.random(events) ** 1.3).astype(np.int32))
    tastes = skewed(random, topics, (items, 3))
    which = np.cumsum(random.random(events) < 0.3) % 3
    topic = np.where(random.random(events) < 0.9, tastes[user, which], random.integers(topics, size=events))
    item = topic + topics * skewed(random, items // topics, events)
    seconds = np.sort(user.astype(np.int64) << 32 | random.integers(90 * 86_400, size=events)) & (2**32 - 1)
    folder.mkdir(parents=True, exist_ok=True)
    pl.DataFrame({"user_id": user, "item_id": item, "timestamp": 1_700_000_000 + seconds}).sort("timestamp").select(
        pl.format("u{}", "user_id").alias("user_id"),
        pl.format("i{}", "item_id").alias("item_id"),
        pl.from_epoch("timestamp").dt.replace_time_zone("UTC"),
    ).write_parquet(folder / "events.parquet")
    row = pl.int_range(items)
    pl.select(
        item_id=pl.format("i{}", row),
        category=pl.format("c{}", row % topics // 10),
        brand=pl.format("b{}", row.hash() % 2000),
        price=pl.Series(random.lognormal(3, 1, items).round(2)),
    ).write_parquet(folder / "items.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
