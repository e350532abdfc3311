"""What a rebuild counts once for each item: its links to other items, and its factors."""

import numpy as np
from scipy import sparse

from shortlist.features.arrays import Floats, Ints, Longs, compiled, offsets
from shortlist.features.items import Links
from shortlist.features.sequences import Sequences

CHANNELS = ("next", "previous", "near", "shared")
REACH = 60  # events on either side of an occurrence that count as shared
OCCURRENCES, MAX_LINKS, LINK_BUDGET = 2000, 256, 32_000_000
TASTE_WIDTH = 48


def before(sequences: Sequences, ends: Longs) -> tuple[Ints, Ints]:
    """The places of the events before each user's end, and their users."""
    user = np.repeat(np.arange(len(ends), dtype=np.int32), np.diff(sequences.starts))
    places = np.flatnonzero(np.arange(len(user)) < ends[user]).astype(np.int32)
    return places, user[places]


def item_links(sequences: Sequences, ends: Longs, items: int) -> tuple[Longs, Links]:
    """Each item's span in the links, and the links. A popular item is judged by its latest occurrences."""
    places, user = before(sequences, ends)
    item = sequences.item[places]
    shuffle = np.random.default_rng(0).random(len(places), np.float32)
    recency = sequences.seconds[places] / (sequences.seconds.max(initial=0) + 1) if sequences.seconds.any() else shuffle
    order = np.argsort(item - 0.9 * recency.astype(np.float64))
    counts = np.bincount(item, minlength=items)
    most = int(np.clip(LINK_BUDGET // max(int(np.count_nonzero(counts)), 1), 16, MAX_LINKS))
    visit = np.cumsum(sequences.opens, dtype=np.int32)
    starts, links = count_links(sequences, ends, visit, places[order], user[order], offsets(counts), most)
    return np.stack((starts[:-1], starts[1:]), axis=1), links


@compiled
def count_links(
    events: Sequences, ends: Longs, visit: Ints, places: Ints, users: Ints, groups: Longs, most: int
) -> tuple[Longs, Links]:
    """Each channel is a weighted count of pairs, over the root of the two items' counts."""
    items = len(groups) - 1
    counts = (groups[1:] - groups[:-1]).astype(np.float32)
    damping = (counts + 3) ** np.float32(-0.5)
    room = int(np.minimum(counts * 2 * REACH, most).astype(np.int64).sum())
    others, strengths = np.empty(room, np.int32), np.empty((room, len(CHANNELS)), np.uint8)
    starts = np.zeros(items + 1, np.int64)
    sums, touched = np.zeros((items, len(CHANNELS)), np.float32), np.empty(items, np.int32)
    for item in range(items):
        sampled, size = min(groups[item + 1] - groups[item], OCCURRENCES), 0
        for occurrence in range(groups[item], groups[item] + sampled):
            at, user = places[occurrence], users[occurrence]
            first, end = max(at - REACH, events.starts[user]), min(at + REACH + 1, ends[user])
            spread = min(1.0, (6 / (end - first)) ** 0.5)  # A long history says less of each pair.
            for beside in range(first, end):
                other, apart = events.item[beside], visit[beside] - visit[at]
                if other == item:
                    continue
                if sums[other, 3] == 0:
                    touched[size] = other
                    size += 1
                weight = events.weight[beside]
                if 0 < abs(apart) <= 3:
                    sums[other, 0 if apart > 0 else 1] += weight / (apart * apart)
                sums[other, 2] += weight / (1 + abs(apart)) if abs(apart) <= 12 else 0
                sums[other, 3] += weight * spread
        found = touched[:size]
        merit = np.empty(size, np.float32)
        for place, other in enumerate(found):
            merit[place] = -(2 * sums[other, 0] + sums[other, 2] + sums[other, 3]) * damping[other] ** 0.7
        if size > most:
            found = found[merit <= np.partition(merit, most - 1)[most - 1]]
            merit = merit[merit <= np.partition(merit, most - 1)[most - 1]]
        kept = found[np.argsort(merit)[:most]]
        starts[item + 1] = starts[item] + len(kept)
        for link, other in enumerate(kept, starts[item]):
            others[link] = other
            for channel in range(len(CHANNELS)):
                strength = sums[other, channel] * counts[item] / sampled * damping[item] * damping[other]
                strengths[link, channel] = round(255 * min(strength / 4, 1.0) ** 0.25)
        for other in touched[:size]:
            sums[other] = 0
    return starts, Links(others[: starts[-1]], strengths[: starts[-1]])


def item_taste(sequences: Sequences, ends: Longs, items: int) -> Floats:
    """The leading singular vectors of the normalised user-item matrix, by a randomised power iteration."""
    places, user = before(sequences, ends)
    has = sparse.csr_array((np.ones(len(user), np.float32), (user, sequences.item[places])), (len(ends), items))
    has.data = np.sqrt(has.data)
    scale = [sparse.diags_array((has.sum(axis) + np.float32(1)) ** -power) for axis, power in ((1, 0.5), (0, 0.35))]
    has = scale[0] @ has @ scale[1]
    basis = np.random.default_rng(0).standard_normal((items, TASTE_WIDTH), np.float32)
    for _ in range(6):
        basis = has.T @ (has @ basis)
        squares, axes = np.linalg.eigh((basis.T @ basis).astype(np.float64))
        real = squares > 1e-6 * squares[-1]
        basis = basis @ (axes * real / np.sqrt(np.where(real, squares, 1))).astype(np.float32)
    return np.asarray(basis, np.float32)


def item_stages(sequences: Sequences, ends: Longs, items: int) -> Floats:
    """Where in a history each item tends to come. Without times, this is all that tells a new item from an old one.

    The columns: its count among users' latest events, its mean share of the way through, and its mean log depth.
    The last two are measured from the average, so that zeros suit an item without events, whenever it was posted.
    """
    places, user = before(sequences, ends)
    item, lengths = sequences.item[places], ends - sequences.starts[:-1]
    depth = (places - sequences.starts[user]).astype(np.float32)
    share, counts = (depth + 0.5) / lengths[user].astype(np.float32) - 0.5, np.bincount(item, minlength=items)
    latest = np.bincount(item, 0.5 ** np.minimum(lengths[user] - 1 - depth, 30), items)
    lateness = np.bincount(item, share, items) / (counts + 2)
    usual = np.log1p(depth)
    depths = np.bincount(item, usual - usual.mean(), items) / (counts + 1)
    return np.stack((latest, lateness, depths), axis=1).astype(np.float32)
