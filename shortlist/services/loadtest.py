"""`shortlist loadtest`: one run at a fixed rate, or a search for the highest rate under a latency bound."""

import argparse
import json
import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import httpx
import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from shortlist.client import ApiError, Client
from shortlist.errors import BadInputError, ShortlistError
from shortlist.services.generator import Generator, Measurements
from shortlist.services.traffic import Traffic
from shortlist.settings import Settings

log = logging.getLogger(__name__)

MAX_RATE, MAX_SECONDS = 100_000, 3600
FIRST_RATE, MAX_RUNS, PRECISION = 100, 12, 0.1
PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "max": 100}
NOTICEABLE_MS = 2


@dataclass
class Run:
    """`rate` is what was asked for, and `answered_rate` counts the requests that succeeded."""

    rate: float
    answered_rate: float
    requests: int
    errors: dict[str, int]
    latency_ms: dict[str, float]
    calls: dict[str, dict[str, float]]
    generator_late_ms: float
    generator_limited: bool

    def meets(self, max_p99: float) -> bool:
        return not self.errors and self.latency_ms["p99"] <= max_p99

    def text(self) -> str:
        lines = [
            f"Asked for {self.rate:,g} requests a second, and {self.answered_rate:,g} a second were answered.",
            f"{'':<10}{'requests':>10}" + "".join(f"{name + ' ms':>10}" for name in PERCENTILES),
        ]
        for kind, row in {"all": {"requests": self.requests, **self.latency_ms}, **self.calls}.items():
            lines.append(f"{kind:<10}{row['requests']:>10,}" + "".join(f"{row[name]:>10.2f}" for name in PERCENTILES))
        errors = ", ".join(f"{count:,} {cause}" for cause, count in self.errors.items())
        return "\n".join([*lines, f"Errors: {errors or 'none'}."])


def loadtest_command(settings: Settings, arguments: argparse.Namespace) -> None:
    url, key = checked_url(arguments.url), settings.api_key.get_secret_value().strip() if settings.api_key else None
    for flag, most in ("rate", MAX_RATE), ("seconds", MAX_SECONDS), ("max_p99", 5000):
        if (value := getattr(arguments, flag)) is not None and not 0 < value <= most:
            raise BadInputError(f"--{flag.replace('_', '-')} must be over 0 and at most {most:,}.")

    with Client(str(url), key, timeout=30) as client, traffic_for(client, arguments.writes) as traffic:

        def run_at(rate: float) -> Run:
            log.info("Sending %g requests a second for %g s.", rate, arguments.seconds)
            return summary(rate, Generator(url, key).run(traffic.messages(), rate, arguments.seconds))

        runs = search(run_at, arguments.max_p99) if arguments.max_p99 else [run_at(arguments.rate)]
        report(runs, arguments.max_p99, arguments.json)


def checked_url(text: str) -> httpx.URL:
    problem = BadInputError("Give the service's address, such as http://127.0.0.1:8000, with no query or password.")
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        raise problem from None
    if url.scheme not in ("http", "https") or not url.host or url.query or url.userinfo or (url.port or 0) > 65535:
        raise problem
    return url


@contextmanager
def traffic_for(client: Client, writes: bool) -> Iterator[Traffic]:
    """No load goes to what is not Shortlist, and the made users are deleted however the test ends."""
    try:
        client.status()
    except (ApiError, ValidationError) as error:
        if isinstance(error, ApiError) and error.status in (401, 403):
            raise BadInputError(f"The service answered {error} Set SHORTLIST_API_KEY to its key.") from None
        raise BadInputError("That address does not answer as Shortlist does. Give the one that `serve` logs.") from None
    traffic = Traffic(client, writes)
    if writes:
        log.info("Writing as users %s to %s, then deleting them.", traffic.made_users[0], traffic.made_users[-1])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield traffic
    finally:
        try:
            for user_id in traffic.made_users:
                client.delete_user(user_id)
        except ShortlistError as error:
            raise ShortlistError(f"Delete the users named above with DELETE /v1/users. {error}") from None


def percentiles(seconds: ArrayLike) -> dict[str, float]:
    found = np.percentile(np.asarray(seconds), list(PERCENTILES.values()), method="higher")
    return dict(zip(PERCENTILES, (found * 1000).round(3).tolist(), strict=True))


def summary(rate: float, measured: Measurements) -> Run:
    requests, late = len(measured.lateness), percentiles(measured.lateness)["p99"]
    latency = percentiles(np.concatenate(list(measured.latencies.values())))
    return Run(
        rate=rate,
        answered_rate=round((requests - measured.errors.total()) / measured.seconds, 1),
        requests=requests,
        errors=dict(measured.errors),
        latency_ms=latency,
        calls={kind: {"requests": len(own), **percentiles(own)} for kind, own in sorted(measured.latencies.items())},
        generator_late_ms=late,
        generator_limited=late > max(NOTICEABLE_MS, latency["p99"] / 2),
    )


def search(run_at: Callable[[float], Run], max_p99: float) -> list[Run]:
    """Double the rate until a run fails, then halve the gap."""
    runs: list[Run] = []
    passed, failed, rate = 0, 0, FIRST_RATE
    while len(runs) < MAX_RUNS and passed < rate <= MAX_RATE:
        runs.append(run_at(rate))
        passed, failed = (rate, failed) if runs[-1].meets(max_p99) else (passed, rate)
        if failed and failed - passed <= max(PRECISION * passed, 10):
            break
        rate = (passed + failed) // 2 if failed else 2 * rate
    return runs


def report(runs: list[Run], max_p99: float | None, as_json: bool) -> None:
    """Shows the best run that met the bound. The generator was the limit if it spoilt the run just above that."""
    passed = [run for run in runs if max_p99 and run.meets(max_p99)]
    failed = [run for run in runs if run not in passed]
    shown, limit = (passed or failed)[-1], (failed or passed)[-1]
    if as_json:
        found = {"highest_rate": shown.rate if passed else None, "runs": list(map(asdict, runs))} if max_p99 else {}
        print(json.dumps(asdict(shown) | {"generator_limited": limit.generator_limited} | found, indent=2))
        return
    if max_p99:
        goal = f"p99 under {max_p99:g} ms with no error"
        print(f"The highest rate that kept {goal} is {shown.rate:,g} a second." if passed else f"No rate kept {goal}.")
    print(shown.text())
    if limit.generator_limited:
        print(
            f"At {limit.rate:,g} a second the generator was the limit: it sent 1% of the requests "
            f"{limit.generator_late_ms:,.1f} ms late or more. Give it a core of its own, or run several."
        )
