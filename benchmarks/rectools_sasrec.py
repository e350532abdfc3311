"""RecTools' SASRec on a task without times. peer.py runs this in RecTools' own environment.

usage: python benchmarks/rectools_sasrec.py TASK_FOLDER CPU_SECONDS
"""

import logging
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from rectools.dataset import Dataset
from rectools.models import SASRecModel


def main(task, seconds):
    torch.manual_seed(0)
    events, future = (pd.read_parquet(task / f"{name}.parquet") for name in ("events", "future"))
    dataset = Dataset.construct(events.assign(weight=1, datetime=pd.to_datetime(events.index, unit="s")))
    # The size and the dropout of the paper. Every row is padded to the full length, so a longer one only costs time.
    length = min(int(events.groupby("user_id").size().quantile(0.95)), 200)
    model = SASRecModel(n_factors=64, n_heads=2, session_max_len=length, dropout_rate=0.5 if length < 50 else 0.2)
    spent = 0
    while spent < seconds:
        start = time.process_time()
        model.fit_partial(dataset, min_epochs=1, max_epochs=1)
        spent += time.process_time() - start
        lists = model.recommend(future["user_id"].unique(), dataset, k=10, filter_viewed=True)
        ranks = lists.merge(future, on=["user_id", "item_id"])["rank"]
        print(f"RecTools  {spent:>6.0f} CPU s  {(1 / np.log2(ranks + 1)).sum() / len(future):.4f}", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]), float(sys.argv[2]))
