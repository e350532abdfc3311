"""A long run of lists, events, item changes and rebuilds. Exits 1 on a failed request, a lost event or rising memory.

python -m benchmarks.soak [--minutes 30] [--rebuilds 10] [--redis-url URL]      (Linux: it reads /proc)
"""

import argparse
import itertools
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from tests.helpers import AISLES, Home, shop

USERS, ITEMS = 600, 800
STEPS_A_SECOND = 12


class Shoppers:
    """Each step asks for a list. Every fourth also takes an item, and every tenth changes one."""

    def __init__(self, client):
        self.client, self.random = client, random.Random(0)
        self.calls, self.faults, self.versions, self.sent = 0, Counter(), set(), defaultdict(list)

    def post(self, path, **body):
        self.calls += 1
        try:
            answer = self.client.post(f"/v1/{path}", json=body, headers={"Connection": "close"})  # to any worker
            return answer.raise_for_status().json()
        except httpx.HTTPError as error:
            self.faults[f"{path}: {error!r}"[:100]] += 1
            return None

    def listed(self, user_id):
        if not (answer := self.post("recommend", user_id=user_id)):
            return []
        self.versions.add(answer["version"])
        self.faults["degraded or short list"] += bool(answer.get("degraded")) or len(answer["items"]) != 10
        return [item["item_id"] for item in answer["items"]]

    def step(self, number):
        user_id = f"u{self.random.randrange(USERS)}"
        items = self.listed(user_id)
        if number % 4 == 0 and items:
            event = {"user_id": user_id, "item_id": self.random.choice(items), "event_id": uuid.uuid4().hex}
            if self.post("events", events=[event]):
                self.sent[user_id].append(event["event_id"])
                self.faults["the next list ignored an event"] += event["item_id"] in self.listed(user_id)
        if number % 10 == 0:
            item = self.random.randrange(ITEMS + 100)
            change = {"price": self.random.uniform(1, 50), "available": self.random.random() < 0.9}
            self.post("items", items=[{"item_id": f"i{item}", "aisle": f"aisle{item % AISLES}"} | change])

    def check_events(self):
        for user_id, sent in self.sent.items():
            events = self.client.get("/v1/users", params={"user_id": user_id}).json()["events"]
            stored = [event["event_id"] for event in events if event["event_id"]]
            self.faults["users with a lost or doubled event"] += sorted(stored) != sorted(sent)


def workers_mib(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    statuses = [Path(f"/proc/{child}/status").read_text() for child in children]
    return sum(int(status.split("VmRSS:")[1].split()[0]) for status in statuses) / 1024


def rebuild_often(home, count, seconds):
    start, statuses = time.monotonic(), []
    for number in range(count):
        time.sleep(max(0, start + (number + 0.2) * seconds / count - time.monotonic()))
        done = subprocess.run(home.command("rebuild"), env=home.env, capture_output=True, text=True)
        statuses.append(done.returncode)
        print(f"rebuild {number + 1}: {(done.stderr if done.returncode else done.stdout).splitlines()[-1]}", flush=True)
    return statuses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    parser.add_argument("--rebuilds", type=int, default=10)
    parser.add_argument("--redis-url", default="")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        home = Home(folder, redis_url=arguments.redis_url)
        home.train(*shop(USERS, ITEMS))
        with home.serve(workers=2) as client:
            shoppers, memory, steps = Shoppers(client), [], itertools.count()
            rebuilds = pool.submit(rebuild_often, home, arguments.rebuilds, arguments.minutes * 60)
            start = time.monotonic()
            for minute in range(1, arguments.minutes + 1):
                while time.monotonic() < start + 60 * minute:
                    shoppers.step(next(steps))
                    time.sleep(1 / STEPS_A_SECOND)
                memory.append(workers_mib(client.process.pid))
                print(f"minute {minute}: {shoppers.calls:,} calls, {memory[-1]:.0f} MiB", flush=True)
            statuses = rebuilds.result()
            shoppers.check_events()

    third = max(1, len(memory) // 3)  # The first third is left out: the first swaps raise the allocator's level.
    middle, last = statistics.median(memory[-2 * third :][:third]), statistics.median(memory[-third:])
    shoppers.faults["failed rebuilds"] = sum(status not in (0, 3) for status in statuses)
    shoppers.faults["memory rose by more than 5%"] = int(last > 1.05 * middle)
    print(f"{shoppers.calls:,} calls, {sum(map(len, shoppers.sent.values())):,} events.")
    print(
        f"{statuses.count(0)} versions promoted, {statuses.count(3)} refused, {len(shoppers.versions)} seen in lists."
    )
    print(f"Workers held {middle:.0f} MiB in the middle third and {last:.0f} MiB in the last.")
    print(f"Faults: {dict(+shoppers.faults) or 'none'}")
    return bool(+shoppers.faults)


if __name__ == "__main__":
    sys.exit(main())
