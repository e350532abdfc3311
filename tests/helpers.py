"""Made-up shops, and a home that tests drive as users do: through the command line and HTTP."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import numpy as np
import polars as pl

START = datetime(2020, 1, 1, tzinfo=UTC)
AISLES = 8


def shop(users=300, items=160, visits=10, seed=0):
    """Events and items. Item `i{n}` is in aisle n % 8, user `u{n}` keeps mostly to aisle n % 8, and nobody repeats."""
    random, aisle, rows = np.random.default_rng(seed), np.arange(items) % AISLES, []
    appeal = 1 / (3 + np.arange(items) // AISLES)
    for user in range(users):
        chance = appeal * np.where(aisle == user % AISLES, 1, 0.01)
        taken = random.choice(items, min(visits, items), replace=False, p=chance / chance.sum())
        minutes = np.sort(random.choice(30 * 24 * 60, len(taken), replace=False))
        rows += [(f"u{user}", f"i{n}", START + timedelta(minutes=int(m))) for n, m in zip(taken, minutes, strict=True)]
    events = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row").sort("timestamp", "user_id")
    catalogue = pl.DataFrame(
        {
            "item_id": [f"i{n}" for n in range(items)],
            "title": [f"Thing number {n} from aisle{n % AISLES}" for n in range(items)],
            "aisle": [f"aisle{n}" for n in aisle],
            "brand": [f"brand{n % 5}" for n in range(items)],
            "price": random.uniform(1, 50, items).round(2),
            "tags": [[f"tag{n % 3}", f"tag{3 + n % 7}"] for n in range(items)],
        }
    )
    return events, catalogue


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def ids(answer):
    """The item ids of an HTTP answer that must be a list."""
    assert answer.status_code == 200, answer.text
    return [item["item_id"] for item in answer.json()["items"]]


class Home:
    """One service's folder. Keywords are settings: `Home(path, redis_url=...)`."""

    def __init__(self, path, **settings):
        self.path = Path(path)
        outside = {name: value for name, value in os.environ.items() if not name.startswith("SHORTLIST_")}
        self.env = outside | {f"SHORTLIST_{name.upper()}": str(value) for name, value in settings.items()}
        self.env |= {"SHORTLIST_HOME": str(path), "OMP_NUM_THREADS": "1"}

    def command(self, *words):
        return [sys.executable, "-m", "shortlist", *map(str, words)]

    def run(self, *words, status=0):
        done = subprocess.run(self.command(*words), env=self.env, text=True, capture_output=True)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    def train(self, events, items=None, users=None):
        with tempfile.TemporaryDirectory() as folder:
            words = []
            for flag, table in (None, events), ("--items", items), ("--users", users):
                if table is not None:
                    table.write_parquet(file := Path(folder, f"{len(words)}.parquet"))
                    words += [flag, file] if flag else [file]
            return self.run("train", *words)

    @contextmanager
    def serve(self, workers=1):
        """An HTTP client of a running server. `client.process` is the server."""
        port = free_port()
        command = self.command("serve", "--port", port, "--workers", workers)
        with tempfile.TemporaryFile("w+") as log:
            process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log, start_new_session=True)
            try:
                with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
                    deadline = time.monotonic() + 240
                    while not is_ready(client):
                        assert process.poll() is None and time.monotonic() < deadline, (log.seek(0), log.read())[1]
                        time.sleep(0.05)
                    client.process = process
                    yield client
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def is_ready(client):
    with suppress(httpx.TransportError):
        return client.get("/readyz").status_code == 200
    return False
