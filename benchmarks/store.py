"""The store by itself: the rates of `import` and of durable events, the time to read a record, and bytes per user.

python benchmarks/store.py [--events N] [--users N] [--items N] [--redis-url URL]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import redis

from shortlist.data.schema import Event
from shortlist.settings import load_settings
from shortlist.store.draining import archiving
from shortlist.store.opening import open_store


def write_files(folder, events, users, items):
    random = np.random.default_rng(0)
    pl.DataFrame(
        {
            "user_id": pl.Series(random.integers(users, size=events)).cast(pl.String),
            "item_id": pl.Series((items * random.random(events) ** 3).astype(int)).cast(pl.String),
            "timestamp": pl.Series(1_700_000_000_000_000 + 10**6 * np.arange(events)).cast(pl.Datetime("us", "UTC")),
        }
    ).write_parquet(folder / "events.parquet")
    number = pl.int_range(items)
    pl.select(
        item_id=number.cast(pl.String),
        title=pl.format("Item {} of range {}", number, number % 997),
        brand=pl.format("brand {}", number % 500),
        price=number % 89 + 0.5,
    ).write_parquet(folder / "items.parquet")


def command(label, count, *words):
    start = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "shortlist", *words], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label} failed")
    report(label, count, time.monotonic() - start, usage.ru_utime + usage.ru_stime)
    print(f"{'':<28}{usage.ru_maxrss / 2**20:>12.2f} GiB at most")


def report(label, count, wall, cpu):
    print(f"{label:<28}{count / wall:>12,.0f} a second {wall:>8.2f} s {cpu / count * 1e6:>8.1f} µs of CPU each")


@contextmanager
def timed(label, count):
    wall, cpu = time.monotonic(), time.process_time()
    yield
    report(label, count, time.monotonic() - wall, time.process_time() - cpu)


def live_bytes(home, url):
    return redis.from_url(url).info()["used_memory"] if url else sum(f.stat().st_size for f in home.glob("live.*"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in ("events", 2_000_000), ("users", 100_000), ("items", 100_000):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--redis-url", default="", help="a Redis that holds nothing else; the keys are left in it")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, random = Path(temporary), np.random.default_rng(1)
        home = folder / "home"
        os.environ.update(SHORTLIST_HOME=str(home), SHORTLIST_REDIS_URL=arguments.redis_url)
        write_files(folder, arguments.events, arguments.users, arguments.items)
        empty = live_bytes(home, arguments.redis_url)
        command("import of events", arguments.events, "import", folder / "events.parquet")
        print(f"{'live bytes per user':<28}{(live_bytes(home, arguments.redis_url) - empty) / arguments.users:>12.0f}")
        command("the same import again", arguments.events, "import", folder / "events.parquet")
        command("import of items", arguments.items, "import", "--items", folder / "items.parquet")

        store = open_store(load_settings())
        users = random.integers(arguments.users, size=100_000).astype(str).tolist()
        with timed("read a record", 10_000):
            for user in users[:10_000]:
                store.user(user)
        events = [Event(user, "7", time.time_ns() // 1000, event_id=uuid.uuid4().hex) for user in users]
        with timed("events in batches of 100", len(events)):
            for start in range(0, len(events), 100):
                store.add_events(events[start : start + 100])
        with timed("read a record with new rows", 10_000):
            for user in users[:10_000]:
                store.user(user)
        with timed("drain the log", len(events)), archiving(store):
            pass
        for start in range(0, 50_010, 30):
            store.add_events([Event("long", str(number), number) for number in range(start, start + 30)])
        with timed("read 50,000 events' record", 1000):
            for _ in range(1000):
                store.user("long")


if __name__ == "__main__":
    main()
