"""The time and memory of the commands.

usage: python benchmarks/commands.py train HOME TASK_FOLDER | serve HOME | export HOME | help
Memory is the proportional set size of all of a command's processes, so a page that they share counts once.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import polars as pl
from speed import SHORTLIST, request_bodies, running


def mebibytes(pid):
    with suppress(FileNotFoundError, ProcessLookupError, IndexError):
        own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1024
        children = " ".join(file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children"))
        return own + sum(map(mebibytes, children.split()))
    return 0


def train(home, task):
    start, peak = time.monotonic(), 0
    command = [*SHORTLIST, "train", task / "events.parquet", "--items", task / "items.parquet", "--home", home]
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            peak = max(peak, mebibytes(process.pid))
            time.sleep(0.5)
    if process.returncode:
        sys.exit(process.returncode)
    print(f"train: {time.monotonic() - start:.0f} s, {peak / 1024:.1f} GiB at most", flush=True)


def serve(home, workers):
    start = time.monotonic()
    with running(*SHORTLIST, "serve", "--home", home, "--workers", workers) as (url, pid):
        ready = time.monotonic() - start
        time.sleep(3 * (workers - 1))
        # A connection for each request, so that every worker gets some.
        with httpx.Client(headers={"Connection": "close"}) as client, ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda body: client.post(f"{url}/v1/recommend", json=body), request_bodies(url)[:3000]))
        print(f"serve --workers {workers}: ready in {ready:.1f} s, {mebibytes(pid):.0f} MiB after 3,000 lists")


def seconds(*words):
    start = time.monotonic()
    subprocess.run([*SHORTLIST, *words], check=True, capture_output=True)
    return time.monotonic() - start


def export(home):
    with tempfile.TemporaryDirectory() as folder:
        spent = seconds("export", file := Path(folder, "lists.parquet"), "--home", home)
        users = pl.read_parquet(file)["user_id"].n_unique()
    print(f"export: {users:,} lists in {spent:.1f} s, {users / spent:,.0f} a second")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["train", home, task]:
            train(home, Path(task))
        case ["serve", home]:
            for workers in 1, 2:
                serve(home, workers)
        case ["export", home]:
            export(home)
        case ["help"]:
            print(f"--help: {min(seconds('--help') for _ in range(5)):.2f} s")
        case _:
            sys.exit(__doc__)
