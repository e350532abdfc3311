"""A version's items and counters in memory, kept fresh as events and items arrive."""

import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from shortlist.data.schema import IMPRESSION, NOT_INTERESTED, Attributes, Event, keys_of, kind_of
from shortlist.engine.graphs import load_towers
from shortlist.engine.spec import Spec
from shortlist.features.arrays import Floats, Ints, Longs, frozen, load_arrays, unit
from shortlist.features.clock import Clock, advanced, readings
from shortlist.features.items import Items, Links, enter_keys, key_table, rows_of_keys
from shortlist.features.live import EVER, Live, Stream, new_trails, observe
from shortlist.features.signals import Signals, weigh


def with_room(items: Items, rows: int) -> Items:
    """Spare rows for the items that will arrive."""
    spare = rows + 1024 + rows // 16 - len(items.keys)
    return Items._make(np.pad(array, [(0, spare)] + [(0, 0)] * (array.ndim - 1)) for array in items)


class State:
    def __init__(self, folder: Path, writing: bool = False) -> None:
        spec = self.spec = Spec.load(folder)
        self.size, self.given_items, self.repeats = spec.size, spec.given_items, spec.repeats
        self.items, self.live = load_arrays(folder, Items, writing), load_arrays(folder, Live, writing)
        self.links = load_arrays(folder, Links)
        self.clock, self.signals = copy.deepcopy(load_arrays(folder, Clock)), load_arrays(folder, Signals)
        self.rarity: Ints = np.load(folder / "rarity.npy")
        self.towers, self.trails = load_towers(folder, spec), new_trails()
        self.ids = pl.scan_ipc(folder / "items.arrow", glob=False).select("item_id").collect().to_series()
        self.new_ids: list[str] = []
        self.fresh = np.empty(0, np.int32)  # rows whose vectors the index lacks
        self.token_sums = np.zeros((len(self.rarity), 3), np.float32)
        self.make_scratch()

    def make_scratch(self) -> None:
        room = len(self.items.keys)
        self.table = key_table(self.items.keys, self.size)
        self.places, self.stamps = np.zeros((5, room), np.int32), np.zeros(room, np.int64)

    @property
    def keys(self) -> Longs:
        return self.items.keys[: self.size]

    def item_id(self, row: int) -> str:
        return self.ids[int(row)] if row < self.spec.size else self.new_ids[row - self.spec.size]

    def rows_of(self, keys: Longs) -> Ints:
        """−1 for a key that no item has."""
        return rows_of_keys(self.table, self.items.keys, frozen(keys))

    def rows(self, item_ids: Sequence[str]) -> Ints:
        return self.rows_of(keys_of(item_ids))

    def directions(self, rows: Ints) -> Floats:
        return unit(self.items.vectors[rows])

    def exposure(self) -> Floats:
        return self.items.counts[: self.size, EVER] + self.items.showings[: self.size, EVER]

    def add(self, item_ids: Sequence[str]) -> Ints:
        """The items' rows. An unknown item gets a new one."""
        keys = keys_of(item_ids)
        rows = self.rows_of(keys)
        if new := list(dict.fromkeys(item_ids[place] for place in np.flatnonzero(rows < 0).tolist())):
            start, end = self.size, self.size + len(new)
            if end > len(self.items.keys):
                self.items = with_room(self.items, end + end // 4)
                self.make_scratch()
            self.items.keys[start:end] = keys_of(new)
            enter_keys(self.table, self.items.keys, start, end)
            self.size, self.new_ids[len(self.new_ids) :] = end, new
            self.embed(np.arange(start, end, dtype=np.int32))
            rows = self.rows_of(keys)
        return rows

    def describe(self, rows: Ints, attributes: Sequence[Attributes]) -> None:
        """Give items their full, current attributes."""
        encoder = self.spec.encoders["items"]
        tokens, content = encoder.token_table(attributes), encoder.content(attributes)
        changed = (tokens != self.items.tokens[rows]).any(1) | (abs(content - self.items.content[rows]) > 1e-4).any(1)
        self.items.tokens[rows[changed]], self.items.content[rows[changed]] = tokens[changed], content[changed]
        if changed.any():
            self.embed(rows[changed])

    def embed(self, rows: Ints) -> None:
        self.items.vectors[rows] = self.towers.items(rows, self.items.tokens[rows], self.items.content[rows])
        self.fresh = np.union1d(self.fresh, rows).astype(np.int32)

    def observe(self, events: Sequence[Event]) -> None:
        events = sorted((event for event in events if event.event != NOT_INTERESTED), key=lambda event: event.time)
        encoder, blank = self.spec.encoders["contexts"], [0] * self.spec.encoders["contexts"].width
        user, time = keys_of(event.user_id for event in events), np.array([event.time for event in events], np.int64)
        kind = np.array([kind_of(event.event) for event in events], np.uint32)
        value = np.array([event.value for event in events], np.float32)
        tokens = np.array([encoder.tokens(event.context) if event.context else blank for event in events], np.int32)
        rows, context = self.add([event.item_id for event in events]), np.arange(len(events), dtype=np.int32)
        self.clock = advanced(self.clock, time)
        weight, shown = weigh(self.signals, kind, value)[0], kind == kind_of(IMPRESSION)
        stream = Stream(user, rows, readings(self.clock, time), weight, shown, context, tokens.reshape(-1, len(blank)))
        self.count(stream, 0, len(events))

    def count(self, events: Stream, start: int, end: int) -> None:
        observe(self.live, self.items, self.trails, events, start, end, 0.0)
