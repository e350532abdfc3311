"""Training pairs, with negatives that the user does not have."""

from collections.abc import Iterator

import numpy as np

from shortlist.features.arrays import Ints, Longs, compiled
from shortlist.models.reference.protocol import Interactions

Pairs = tuple[Longs, Longs]  # users, and for each a row of one item that they have and then some that they lack


@compiled
def draw_negatives(starts: Longs, owned: Ints, users: Longs, known: Longs, items: Longs, seed: int) -> None:
    """Fill all but the first column of `items`. `users` are sorted, so each one's items are marked only once."""
    np.random.seed(seed)
    owner = np.full(known[-1] + 1, -1)
    for row, user in enumerate(users):
        if row == 0 or user != users[row - 1]:
            for at in range(starts[user], starts[user + 1]):
                owner[owned[at]] = user
        lacks_some = starts[user + 1] - starts[user] < len(known)
        for column in range(1, items.shape[1]):
            item = known[np.random.randint(len(known))]
            while lacks_some and owner[item] == user:
                item = known[np.random.randint(len(known))]
            items[row, column] = item


def pairs(
    log: Interactions, size: int, negatives: int, random: np.random.Generator, by_user: bool = False
) -> Iterator[Pairs]:
    """One pass in batches of about `size`. Negatives are uniform over the items that have events.

    With `by_user`, each pair is drawn as a user and then one of their items, so that all users count alike.
    """
    starts, owned = log.matrix.indptr.astype(np.int64), log.matrix.indices.astype(np.int32)
    sizes = np.diff(starts)
    turns = random.multinomial(len(owned), (sizes > 0) / np.count_nonzero(sizes)) if by_user else sizes
    users = np.repeat(np.arange(len(sizes)), turns)
    positives = owned[starts[users] + random.integers(sizes[users])] if by_user else owned
    items = np.repeat(positives.astype(np.int64)[:, None], 1 + negatives, axis=1)
    draw_negatives(starts, owned, users, np.flatnonzero(log.counts), items, int(random.integers(2**31)))
    for part in np.array_split(random.permutation(len(users)), max(len(users) // size, 1)):
        part.sort()  # A user's pairs together make better use of the cache.
        yield users[part], items[part]
