"""The request rate of one worker on one core, beside an empty FastAPI route in the same run.

usage: python benchmarks/speed.py HOME [--filter JSON] [--redis URL] [--latency] [--events] [--textbook]
Needs wrk and two idle cores. Every request differs: a known user, plus one item just viewed.
`--latency` then offers half of the top rate at fixed arrival times: alone, during writes and during a version swap.
`--events` posts batches of 100 events with ids as fast as they are taken, while 100 lists a second are served.
"""

import argparse
import json
import os
import random
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

CORES = os.sched_getaffinity(0)
SERVER, LOAD = (["taskset", "-c", str(core)] for core in (min(CORES), max(CORES)))
SHORTLIST = [sys.executable, "-m", "shortlist"]
EMPTY = "from fastapi import FastAPI\napp = FastAPI()\n@app.get('/readyz')\nasync def empty():\n    return {}\n"
SCRIPT = """
local bodies, count = {}, 0
for line in io.lines("%s") do table.insert(bodies, line) end
function request()
  count = count + 1
  return wrk.format("POST", "/v1/recommend", {["Content-Type"] = "application/json"}, bodies[1 + count %% #bodies])
end
"""
EVENTS = """
local pairs, count = {}, 0
for line in io.lines("%s") do table.insert(pairs, line) end
function request()
  local events = {}
  for place = 1, 100 do
    count = count + 1
    events[place] = '{' .. pairs[1 + count %% #pairs] .. ',"event_id":"' .. count .. '"}'
  end
  local body = '{"events":[' .. table.concat(events, ",") .. ']}'
  return wrk.format("POST", "/v1/events", {["Content-Type"] = "application/json"}, body)
end
"""


@contextmanager
def running(*command):
    """Start a server on its own core, with `--port` added. Yields its URL and process id once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([*SERVER, *map(str, command), "--port", str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    if httpx.get(f"{url}/readyz").is_success:
                        break
                time.sleep(0.1)
            yield url, server.pid
        finally:
            server.terminate()


def rate(url, *options):
    output = subprocess.check_output([*LOAD, "wrk", "-t1", "-c8", "-d3s", *map(str, options), url], text=True)
    if "Non-2xx" in output or "Socket errors" in output:
        sys.exit(output)
    return float(re.search(r"Requests/sec:\s+([\d.]+)", output)[1])


def request_bodies(url, rule=None):
    users = httpx.get(f"{url}/v1/users/sample", params={"k": 1000}, timeout=60).json()["user_ids"]
    items = [item["item_id"] for item in httpx.get(f"{url}/v1/recommend", params={"k": 500}).json()["items"]]
    more = {"filter": json.loads(rule)} if rule else {}
    return [{"user_id": random.choice(users), "history": [random.choice(items)]} | more for _ in range(20_000)]


def stage_times(url):
    text = httpx.get(f"{url}/metrics").text
    lists = float(re.search(r"^shortlist_lists_total\S* (\S+)", text, re.MULTILINE)[1])
    stages = re.findall(r'^shortlist_stage_seconds_total\{stage="(\w+)"\} (\S+)', text, re.MULTILINE)
    return ", ".join(f"{stage} {float(seconds) / lists * 1e6:.0f}" for stage, seconds in stages)


def latency(label, url, offered, *options, meanwhile=None):
    command = [*LOAD, *SHORTLIST, "loadtest", url, "--rate", str(offered), "--seconds", "10", "--json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as load:
        if meanwhile:
            time.sleep(4)
            meanwhile()
        run = json.load(load.stdout)
    median, tail = run["latency_ms"]["p50"], run["latency_ms"]["p99"]
    print(f"{label}: median {median:.2f} ms, p99 {tail:.2f} ms, {tail / median:.1f} times; errors {run['errors']}")


def post_events(url, bodies, scratch):
    pairs = (json.dumps({"user_id": body["user_id"], "item_id": body["history"][0]})[1:-1] for body in bodies)
    (scratch / "pairs").write_text("\n".join(pairs))
    (scratch / "events.lua").write_text(EVENTS % (scratch / "pairs"))
    print(f"{100 * rate(url, '-s', scratch / 'events.lua', '-d5s'):,.0f} events a second")


def textbook(script):
    app = sys.executable, "-m", "uvicorn", "textbook:app", "--app-dir", Path(__file__).parent, "--no-access-log"
    for label, plain in ("compiled", 0), ("uncompiled", 1):
        with running("env", "OMP_NUM_THREADS=1", f"NUMBA_DISABLE_JIT={plain}", *app) as (url, _):
            print(f"The textbook way, features {label}: {rate(url, '-s', script):.0f} requests a second")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("--filter")
    parser.add_argument("--redis")
    for flag in "--latency", "--events", "--textbook":
        parser.add_argument(flag, action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        scratch = Path(scratch)
        os.environ.update(SHORTLIST_HOME=str(shutil.copytree(arguments.home, scratch / "home")))
        os.environ.update(SHORTLIST_REDIS_URL=arguments.redis or "")
        pointer = scratch / "home/versions/serving.json"
        if arguments.latency:
            shutil.copy(pointer, scratch / "earlier")  # `rollback` itself would take a core from the measurement.
            subprocess.run([*SHORTLIST, "rebuild", "--index-only"], check=True, capture_output=True)
        (scratch / "empty.py").write_text(EMPTY)
        empty = sys.executable, "-m", "uvicorn", "empty:app", "--app-dir", scratch, "--no-access-log"
        with running(*empty) as (baseline, _), running(*SHORTLIST, "serve") as (url, _):
            bodies = request_bodies(url, arguments.filter)
            (scratch / "bodies").write_text("\n".join(map(json.dumps, bodies)))
            (scratch / "load.lua").write_text(SCRIPT % (scratch / "bodies"))
            rounds = [(rate(f"{baseline}/readyz"), rate(url, "-s", scratch / "load.lua")) for _ in range(3)]
            limit, top = map(statistics.median, zip(*rounds, strict=True))
            print(f"{top:.0f} requests a second, {top / limit:.1%} of an empty route ({limit:.0f})")
            print(f"µs by stage: {stage_times(url)}")
            if arguments.textbook:
                textbook(scratch / "load.lua")
            if arguments.latency:
                latency("reads", url, top / 2)
                latency("with writes", url, top / 2, "--writes")
                latency("with a swap", url, top / 2, meanwhile=lambda: (scratch / "earlier").replace(pointer))
            if arguments.events:
                latency("lists meanwhile", url, 100, meanwhile=lambda: post_events(url, bodies, scratch))


if __name__ == "__main__":
    main()
