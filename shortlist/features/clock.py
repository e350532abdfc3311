"""A clock that stands still while nobody comes, so that a click today on years-old data leaves the lists good."""

from typing import NamedTuple

import numpy as np

from shortlist.data.schema import FIRST_TIME
from shortlist.features.arrays import Doubles, Longs, compiled

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
SECOND = 1_000_000  # in the microseconds of an event's `time`
SESSION = 30 * MINUTE
GAP_BUCKETS = 32


class Clock(NamedTuple):
    """Stretches of traffic. The clock runs from the start of each until `patience` after its last event."""

    starts: Longs
    ends: Longs
    readings: Doubles  # seconds on the clock at each start
    patience: int


def new_clock(times: Longs) -> Clock:
    """The clock of these sorted times. It waits through all but the longest thousandth of their gaps."""
    times = times[times > FIRST_TIME]
    gaps = np.diff(times)
    usual = np.quantile(gaps[gaps > 0], 0.999, method="lower") if gaps.any() else 0
    patience = int(np.clip(usual, 10 * MINUTE * SECOND, 7 * DAY * SECOND))
    return Clock(np.array([FIRST_TIME]), np.array([FIRST_TIME]), np.zeros(1), patience)


def advanced(clock: Clock, times: Longs) -> Clock:
    """The clock after events at these sorted times."""
    times = np.concatenate((clock.ends[-1:], times[times > clock.ends[-1]]))
    pauses = np.flatnonzero(np.diff(times) > clock.patience)
    starts = np.concatenate((clock.starts, times[pauses + 1]))
    ends = np.concatenate((clock.ends[:-1], times[pauses], times[-1:]))
    run = (ends - starts + clock.patience)[:-1] / SECOND
    return Clock(starts, ends, np.concatenate(([0.0], np.cumsum(run))), clock.patience)


@compiled
def readings(clock: Clock, times: Longs) -> Doubles:
    """Seconds on the clock at each time. An event without a time reads 0."""
    seconds = np.empty(len(times))
    stretch = 0
    for at, time in enumerate(times):
        time = max(time, FIRST_TIME)
        if not clock.starts[stretch] <= time <= clock.ends[stretch]:
            stretch = int(np.searchsorted(clock.starts, time, side="right")) - 1
        run = min(time, clock.ends[stretch] + clock.patience) - clock.starts[stretch]
        seconds[at] = clock.readings[stretch] + run / SECOND
    return seconds


@compiled
def gap_bucket(seconds: float) -> int:
    """Gaps under half an hour are alike: a page asks right after a click, but a log shows only the next click."""
    return 0 if seconds < SESSION else min(1 + int(2 * np.log2(seconds / SESSION)), GAP_BUCKETS - 1)
