"""NDCG@10 against CPU time: the retriever alone, then RecTools' SASRec, on one thread each.

usage: python benchmarks/peer.py TASK_FOLDER ROUNDS PEER_SECONDS [PEER_ENVIRONMENT]

The task has no times, and `future.parquet` has each user's next item. Both models train on `events.parquet` and rank
all unseen items. Scoring is not timed. RecTools is installed into an environment of its own.
"""

import os
import subprocess
import sys
import tempfile
import time
import venv
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from accuracy import Task

from shortlist.features.dataset import make_dataset
from shortlist.features.sequences import make_sequences
from shortlist.models.batches import batches, groups
from shortlist.models.loop import Average, descend
from shortlist.models.retriever import Trainer, TwoTowers
from shortlist.services.build import Build


@torch.no_grad()
def ndcg(towers, whole):
    """`whole` ends with each user's next item. The towers read only what comes before it."""
    starts, ends, random = whole.starts[:-1], whole.starts[1:], np.random.default_rng(0)
    rows = np.stack((np.arange(len(ends)), np.maximum(ends - towers.recipe.length, starts), ends), 1)
    parts, vectors, gains = groups(rows, 16_000, random), towers.embed(torch.arange(len(towers.tokens))), []
    made = batches(whole, np.zeros(len(whole.item), np.uint8), parts, np.zeros(1, np.int64), 0, random)
    for part, batch in zip(parts, made, strict=True):
        last = np.arange(len(part)) * batch.items.shape[1] + part[:, 2] - part[:, 1] - 1
        for user, scores in zip(part[:, 0], (towers.encode(batch)[0][last] @ vectors.T).numpy(), strict=True):
            scores[whole.item[starts[user] : ends[user] - 1]] = -np.inf
            rank = (scores >= scores[whole.item[ends[user] - 1]]).sum()
            gains.append((rank <= 10) / np.log2(rank + 1))
    return np.mean(gains)


def retriever(task, rounds):
    build = Build(make_dataset(task.past, task.items, None, task.settings.objective), task.scratch, task.settings, True)
    order, ends = build.order(), build.sequences.starts[1:]
    whole = make_sequences(task.whole, np.zeros(len(task.whole.weights), np.uint8), 0)
    towers = TwoTowers(order.recipe, *build.attributes, order.vocabulary, order.situations)
    trainer = Trainer(towers, build.sequences)
    trainer.admit(ends)
    stream, average, spent = trainer.stream(ends), Average(towers, 1 / 16), 0
    steps = trainer.round_steps(ends)
    for _ in range(rounds):
        start = time.process_time()
        descend(towers, trainer.optimisers, towers, average.along(islice(stream, steps), steps // 8))
        spent += time.process_time() - start
        with average.applied():
            print(f"Shortlist {spent:>6.0f} CPU s  {ndcg(towers, whole):.4f}", flush=True)


def main(folder, rounds, seconds, environment=".venv/rectools"):
    python = Path(environment, "bin/python")
    if not python.exists():
        venv.create(environment, with_pip=True)
        pinned = f"torch=={torch.__version__.split('+')[0]}", "rectools[torch]==0.19.0", "pyarrow<21"
        subprocess.run([python, "-m", "pip", "install", "--quiet", *pinned], check=True)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    with tempfile.TemporaryDirectory() as scratch:
        retriever(Task(Path(folder), Path(scratch), validation=False, seed=0, quick=True), int(rounds))
    script = Path(__file__).with_name("rectools_sasrec.py")
    subprocess.run([python, script, folder, seconds], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (4, 5) else sys.exit(__doc__)
