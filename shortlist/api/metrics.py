"""Prometheus metrics. Each worker writes its own files in one folder, and a scrape adds them up."""

import logging
import os
from functools import cache
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

log = logging.getLogger(__name__)

BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)

REQUESTS = Histogram("shortlist_request_seconds", "Time to answer a call.", ["call", "status"], buckets=BUCKETS)
STAGES = Counter("shortlist_stage_seconds", "Time spent in each stage of recommend.", ["stage"])
LISTS = Counter("shortlist_lists", "Lists from recommend and rank.")
DEGRADED = Counter("shortlist_degraded_lists", "Lists made while the store was out of reach.")
EVENTS = Counter("shortlist_events", "Events stored.")
VERSION_AGE = Gauge("shortlist_version_age_seconds", "Age of the oldest version in use.", multiprocess_mode="livemax")
LOG_LAG = Gauge("shortlist_log_lag_seconds", "Time since a worker last had the whole log.", multiprocess_mode="livemax")
BEHIND = Gauge(
    "shortlist_version_behind", "1 if the promoted version could not be loaded.", multiprocess_mode="livemax"
)


@cache
def requests_of(call: str, status: int) -> Histogram:
    """`labels` takes longer than the observation itself."""
    return REQUESTS.labels(call, status)


def scrape() -> bytes:
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)


def forget_dead_workers(folder: Path) -> None:
    """Their counts stay in the sums, but their gauges would stand still for ever."""
    for file in folder.glob("gauge_live*.db"):
        pid = int(file.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            log.warning("Worker %s has died, and this one replaces it.", pid)
            file.unlink(missing_ok=True)
