"""How well attributes alone place an item that training never saw.

usage: python benchmarks/new_items.py TASK_FOLDER

A tenth of the items are hidden from training, with their events, and are posted once the service runs. For each user
whose next item is one of them, the service lists ten of the hidden items. See accuracy.py for the task folder.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
from calls import started

from shortlist.client import Client


def main(task):
    events, items, future = (pl.read_parquet(task / f"{name}.parquet") for name in ("events", "items", "future"))
    hidden = items.sample(fraction=0.1, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        home, files = Path(folder, "home"), [Path(folder, name) for name in ("events.parquet", "items.parquet")]
        for table, file in zip((events, items), files, strict=True):
            table.join(hidden, on="item_id", how="anti", maintain_order="left").write_parquet(file)
        train = [sys.executable, "-m", "shortlist", "train", files[0], "--items", files[1], "--home", home]
        subprocess.run(train, check=True)
        with started(home) as port, Client(f"http://127.0.0.1:{port}") as client:
            for batch in hidden.with_columns(hidden=True).iter_slices(1000):
                client.update_items(batch.to_dicts())
            cases = future.join(hidden, on="item_id", how="semi").select("user_id", "item_id").rows()
            lists = (client.recommend(user_id=user, filter={"hidden": True}).items for user, _ in cases)
            hits = [wanted in [item.item_id for item in items] for (_, wanted), items in zip(cases, lists, strict=True)]
    recall, chance = sum(hits) / len(hits), 10 / len(hidden)
    print(f"recall@10 {recall:.4f} for {len(hits):,} users; chance {chance:.4f}; {recall / chance:.1f} times as good")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
