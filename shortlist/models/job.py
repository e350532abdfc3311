"""The torch steps of a rebuild: `python -m shortlist.models.job ORDER_FILE`.

They run in a process of their own, because torch and FAISS each bring an OpenMP runtime and the two can crash.
"""

import logging
import os
import sys
import threading
from pathlib import Path

import numpy as np
import torch
from torch import distributed

from shortlist.features.arrays import load_arrays
from shortlist.features.request import Lists
from shortlist.features.sequences import Sequences
from shortlist.models.export import ranker_exporter, tower_writer
from shortlist.models.order import Order
from shortlist.models.ranker import RankerTrainer
from shortlist.models.retriever import Trainer, TwoTowers


def train_towers(order: Order, work: Path, first: bool) -> list[float]:
    sequences = load_arrays(work, Sequences)
    tokens, content = np.load(work / "tokens.npy"), np.load(work / "content.npy")
    towers = TwoTowers(order.recipe, tokens, content, order.vocabulary, order.situations)
    trainer, gaps = Trainer(towers, sequences), []
    write = tower_writer(towers, sequences.context_tokens.shape[1] + sequences.user_tokens.shape[1])
    for window, folder in enumerate(order.folders):
        if window:
            trainer.learn_window(window)
        else:
            trainer.learn_past()
        if first:
            gaps.append(write(folder))
    return gaps


def train_ranker(order: Order, work: Path) -> list[float]:
    lists = load_arrays(work, Lists)
    trainer, width = RankerTrainer(lists, order.situations, order.recipe.seed), lists.situations.shape[1]
    draft, rounds = trainer.trained(np.arange(order.lists))
    exporter = ranker_exporter(draft, width)
    gap = exporter.write(trainer.for_raw_features(draft), order.folders[-2] / "ranker.onnx")
    final = trainer.distilled(draft, rounds, order.recipe.rankers)
    return [gap, exporter.write(trainer.for_raw_features(final), order.folders[-1] / "ranker.onnx")]


def end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # Returns when the rebuild closes the pipe, however it dies.
    os._exit(1)


def main(file: Path) -> None:
    threading.Thread(target=end_with_parent, daemon=True).start()
    order, first = Order.model_validate_json(file.read_bytes()), int(os.environ.get("RANK", 0)) == 0
    progress = logging.getLogger("shortlist")
    progress.addHandler(logging.StreamHandler())
    progress.setLevel(logging.INFO if order.verbose and first else logging.WARNING)
    if distributed.is_torchelastic_launched():
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group("gloo")  # NCCL cannot average the id table's sparse gradient.
    torch.manual_seed(order.recipe.seed + int(os.environ.get("RANK", 0)))
    torch.set_flush_denormal(True)
    gaps = train_ranker(order, file.parent) if order.lists else train_towers(order, file.parent, first)
    if first:
        (file.parent / "gap").write_text(str(np.max(gaps)))
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
