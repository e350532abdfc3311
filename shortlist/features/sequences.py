"""What the towers and the item statistics learn from: each user's liked events, and where the recent windows start."""

from typing import NamedTuple

import numpy as np

from shortlist.data.attributes import rows_of
from shortlist.features.arrays import Bits, Bools, Doubles, Floats, Ints, Longs, compiled, offsets
from shortlist.features.clock import DAY, SECOND, advanced, gap_bucket, new_clock, readings
from shortlist.features.dataset import Dataset

WINDOW_VISITS, WINDOW_EVENTS, MAX_WINDOWS = 60_000, 300_000, 6
REPEAT_SHARE = 0.05


class Sequences(NamedTuple):
    """User u has the events from starts[u] to starts[u + 1]. Window w, where 0 is the past, ends at cuts[w, u]."""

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


def recent_windows(data: Dataset) -> Bits:
    """For each event, 0 if it is in the past, or else the number of its window.

    The ranker learns from each window with towers and statistics that have seen only what came before. Windows are
    chosen by counts, since traffic can stop and start. Where visits are few, there are
    several windows: one long one would leave the towers far staler than they are when serving.
    """
    log = data.events
    opens = visit_openings(log.user, log.time)
    share = float(np.clip(min(WINDOW_VISITS / opens.sum(), WINDOW_EVENTS / len(opens)), 0.03, MAX_WINDOWS / 8))
    if data.timed:
        last_day = float(np.mean(log.time[opens] > log.time.max() - DAY * SECOND))
        share = max(share, min(last_day, 0.125))  # Nights differ from days, so a busy site's window holds both.
        count = min(int(np.ceil(share / 0.125)), MAX_WINDOWS)
        edges = np.quantile(log.time[opens], np.linspace(1 - share, 1, count + 1)[:-1], method="lower")
        return edges.searchsorted(log.time).astype(np.uint8)
    lengths = np.diff(log.starts)
    each = max(1, int(min(share, 0.125) * len(opens) / data.users / 1.5))  # of a user's last events in a window
    count = int(np.clip(round(WINDOW_VISITS / 1.4 / (each * data.users)), 1, 2))
    from_end = log.starts[1:][log.user] - 1 - np.arange(len(opens))
    windows = count - from_end // np.clip(lengths // (4 * count), 1, each)[log.user]
    return np.where(from_end < lengths[log.user] - 1, np.maximum(windows, 0), 0).astype(np.uint8)


def make_sequences(data: Dataset, windows: Bits, seed: int) -> Sequences:
    log, liked = data.events, np.flatnonzero(data.weights > 0)
    user, time = log.user[liked], log.time[liked]
    starts, opens = offsets(np.bincount(user, minlength=data.users)), visit_openings(user, time)
    later = (user[windows[liked] > window] for window in range(max(int(windows.max()), 1) + 1))
    cuts = np.array([starts[1:] - np.bincount(users, minlength=data.users) for users in later])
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
    """For each item: its users, those who came back for it, their returns, the sum of log days between,
    and the sum of its shares of the visits that it was in."""
    counts = np.zeros((items, 5), np.float32)
    owner, last_visit = np.full(items, -1, np.int32), np.zeros(items, np.int64)
    returned = np.zeros(items, np.bool_)
    visit = size = 0
    for user in range(len(ends)):
        for at in range(sequences.starts[user], ends[user]):
            item = sequences.item[at]
            if sequences.opens[at]:
                visit, size = at, 1
                while at + size < ends[user] and not sequences.opens[at + size]:
                    size += 1
            counts[item, 4] += 1 / size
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


def longest_gap(sequences: Sequences) -> int:
    """The bucket of the longest gap between a user's visits that is common enough to learn."""
    gaps = np.diff(sequences.seconds, prepend=0, append=0)
    gaps[sequences.starts] = 0
    return gap_bucket(float(np.quantile(gaps[gaps > 0], 0.995))) if (gaps > 0).any() else 0
