"""Writing a model's arrays, index and catalogue into a folder that `Recommender` can load."""

from pathlib import Path

import numpy as np

from shortlist.engine.graphs import load_towers
from shortlist.engine.replay import stream_of
from shortlist.engine.spec import Spec
from shortlist.engine.state import State, with_room
from shortlist.features.arrays import Bits, Floats, Ints, save_arrays
from shortlist.features.clock import DAY, new_clock
from shortlist.features.dataset import Dataset
from shortlist.features.items import Items
from shortlist.features.live import HALF_LIVES, new_live, observe
from shortlist.features.sequences import Sequences, repeat_counts
from shortlist.features.statistics import item_links, item_stages, item_taste
from shortlist.index.search import Index

PAIR_MEMORY = 5 * DAY


def token_rarity(tokens: Ints, vocabulary: int) -> Ints:
    """0 for a token that more than 3% of the items have, 2 for one that at most 0.3% have, and 1 between."""
    shares = np.bincount(tokens.ravel(), minlength=vocabulary + 1) / len(tokens)
    return np.digitize(shares, [0.03, 0.003]).astype(np.int32)


def assemble(
    folder: Path,
    spec: Spec,
    data: Dataset,
    sequences: Sequences,
    attributes: tuple[Ints, Floats],
    windows: Bits,
    last: int,
) -> None:
    """The folder already holds the towers, if any were trained. Windows after the `last` are left out."""
    size, (tokens, content) = spec.size, attributes
    ends, events = sequences.cuts[last], windows <= last
    spec.until = int(data.events.time[events].max())
    if last == len(sequences.cuts) - 1:
        spec.until = int(data.impressions.time.max(initial=spec.until))
    spec.save(folder)

    towers, rows = load_towers(folder, spec), np.arange(size, dtype=np.int32)
    parts = np.array_split(rows, 1 + size // 10_000)
    vectors = np.concatenate([towers.items(part, tokens[part], content[part]) for part in parts])
    Index.build(vectors[:, :-1]).save(folder / "index.faiss")
    spans, links = item_links(sequences, ends, size)
    save_arrays(folder, links)
    del links
    taste, habits = item_taste(sequences, ends, size), repeat_counts(sequences, ends, size)
    stages = item_stages(sequences, ends, size)
    counts, showings = np.zeros((2, size, len(HALF_LIVES)), np.float32)
    items = Items(
        data.keys, vectors, tokens, content, taste, habits, stages, spans, counts, showings, np.zeros((size, 2))
    )
    live = new_live(len(spec.encoders["contexts"].vocabulary))
    for arrays in with_room(items, size), live, new_clock(np.sort(data.events.time)), data.signals:
        save_arrays(folder, arrays)
    del items, vectors, taste
    np.save(folder / "rarity.npy", token_rarity(tokens, len(spec.encoders["items"].vocabulary)))
    data.catalogue.write_ipc(folder / "items.arrow", compression="uncompressed")

    state = State(folder, writing=True)
    stream = stream_of(data, state, rows, events, np.asarray(data.impressions.time <= spec.until))[0]
    pairs_from = max(stream.seconds.max(initial=0) - PAIR_MEMORY, 0)
    observe(state.live, state.items, state.trails, stream, 0, len(stream.item), pairs_from)
    save_arrays(folder, state.clock)
