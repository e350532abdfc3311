"""What the towers and the item statistics learn from: each user's liked events, and where the recent window starts."""

from typing import NamedTuple

import numpy as np

from shortlist.data.attributes import rows_of
from shortlist.features.arrays import Bools, Doubles, Floats, Ints, Longs, compiled, offsets
from shortlist.features.clock import advanced, new_clock, readings
from shortlist.features.dataset import Dataset

WINDOW_VISITS = 60_000
REPEAT_SHARE = 0.05


class Sequences(NamedTuple):
    """User u has the events from starts[u] to starts[u + 1]. Those from cuts[u] on are in the window."""

    starts: Longs
    cuts: Longs
    item: Ints
    weight: Floats
    action: Ints
    opens: Bools  # whether the event is the first of its visit
    seconds: Doubles  # on the clock; all 0 in data without times
    context: Ints
    context_tokens: Ints  # (contexts, width)
    user_tokens: Ints  # (users, width), numbered after the contexts' tokens


def visit_openings(user: Ints, time: Longs) -> Bools:
    opens = np.ones(len(user), bool)
    opens[1:] = (user[1:] != user[:-1]) | (time[1:] != time[:-1])
    return opens


def recent_window(data: Dataset) -> Bools:
    """The events that teach the ranker, and that the first towers and statistics must not see.

    The window is chosen by number of visits and never by the calendar, since traffic can stop and start.
    """
    log = data.events
    opens = visit_openings(log.user, log.time)
    share = float(np.clip(WINDOW_VISITS / max(opens.sum(), 1), 0.03, 0.15))
    if data.timed:
        return log.time > np.quantile(log.time[opens], 1 - share, method="lower")
    place, lengths = np.arange(len(opens)), np.diff(log.starts)
    last = max(1, int(share * len(opens) / max(data.users, 1) / 1.5))
    held = np.clip(lengths // 4, 1, last) * (lengths > 1)
    return np.asarray(place >= (log.starts[1:] - held)[log.user])


def make_sequences(data: Dataset, window: Bools, seed: int) -> Sequences:
    log, liked = data.events, np.flatnonzero(data.weights > 0)
    user, time = log.user[liked], log.time[liked]
    starts, opens = offsets(np.bincount(user, minlength=data.users)), visit_openings(user, time)
    cuts = starts[1:] - np.bincount(user[window[liked]], minlength=data.users)
    seconds = np.zeros(len(liked))
    if data.timed:
        times = np.sort(log.time)
        seconds = readings(advanced(new_clock(times), times), time)
    liked = liked[shuffled_visits(opens, seed)]
    contexts, users = data.encoders["contexts"], data.encoders["users"]
    user_tokens = users.token_table(rows_of(data.people)) if users.vocabulary else np.zeros((data.users, 1), np.int32)
    user_tokens[user_tokens > 0] += len(contexts.vocabulary)
    events = log.item[liked], data.weights[liked], data.actions[liked], opens, seconds, log.context[liked]
    return Sequences(starts, cuts, *events, contexts.token_table(data.contexts), user_tokens)


@compiled
def shuffled_visits(opens: Bools, seed: int) -> Ints:
    """An order of the events that shuffles each visit, since the order inside a basket means nothing."""
    np.random.seed(seed)
    order = np.arange(len(opens)).astype(np.int32)
    first = 0
    for at in range(len(opens)):
        if opens[at]:
            first = at
        else:
            other = np.random.randint(first, at + 1)
            order[at], order[other] = order[other], order[at]
    return order


@compiled
def repeat_counts(sequences: Sequences, ends: Longs, items: int) -> Floats:
    """For each item: its users, those who came back for it, their returns, and the sum of log days between."""
    counts = np.zeros((items, 4), np.float32)
    owner, last_visit = np.full(items, -1, np.int32), np.zeros(items, np.int64)
    returned = np.zeros(items, np.bool_)
    visit = 0
    for user in range(len(ends)):
        for at in range(sequences.starts[user], ends[user]):
            item = sequences.item[at]
            visit = at if sequences.opens[at] else visit
            if owner[item] != user:
                owner[item], returned[item] = user, False
                counts[item, 0] += 1
            elif last_visit[item] != visit:
                counts[item, 1] += not returned[item]
                counts[item, 2] += 1
                counts[item, 3] += np.log1p((sequences.seconds[at] - sequences.seconds[last_visit[item]]) / 86400)
                returned[item] = True
            last_visit[item] = visit
    return counts


def people_repeat(data: Dataset, sequences: Sequences) -> bool:
    """Whether enough events return to an item. A rating after a viewing is no return."""
    counts = repeat_counts(sequences, sequences.starts[1:], len(data.keys)).sum(0, dtype=np.float64)
    is_rating = np.isfinite(data.signals.dislike)[(sequences.action - 1) // 3]
    follow_ups = 0 if is_rating.all() else min(is_rating.sum(), (~is_rating).sum())
    return bool(counts[2] - follow_ups > max(REPEAT_SHARE * (counts[0] + counts[2]), 2))
