"""What a load test asks for: a mix of calls, made from the service's own users and items."""

import random
import secrets
from collections.abc import Iterator
from itertools import accumulate

import orjson

from shortlist.client import Client
from shortlist.data.schema import IMPRESSION
from shortlist.errors import ShortlistError
from shortlist.lists import MAX_K
from shortlist.services.generator import Message

READS = {"user": 60, "visitor": 15, "newcomer": 5, "similar": 15, "rank": 5}
WRITES = {"events": 10}
SAMPLED_USERS, MADE_USERS = 1000, 20


class Traffic:
    def __init__(self, client: Client, writes: bool) -> None:
        self.items = [item.item_id for item in client.recommend(k=MAX_K).items]
        if not self.items:
            raise ShortlistError("The service has no item to recommend. Import some that are available.")
        self.prefix = f"loadtest-{secrets.token_hex(6)}-"
        self.made_users = [f"{self.prefix}{number}" for number in range(MADE_USERS if writes else 0)]
        self.users = client.sample_users(SAMPLED_USERS) + self.made_users or [self.prefix]
        self.mix = READS | WRITES if writes else READS
        self.popularity = list(accumulate(1 / rank for rank in range(1, len(self.items) + 1)))
        self.random = random.Random(0)

    def messages(self) -> Iterator[Message]:
        kinds = [kind for kind, weight in self.mix.items() for _ in range(weight)]
        while True:
            kind = self.random.choice(kinds)
            call, body = self.request(kind)
            yield Message(kind, f"/v1/{call}", orjson.dumps(body))

    def some_items(self, count: int) -> list[str]:
        return self.random.choices(self.items, cum_weights=self.popularity, k=count)

    def request(self, kind: str) -> tuple[str, dict[str, object]]:
        match kind:
            case "user":
                # Otherwise a running experiment would count real people as exposed.
                return "recommend", {"user_id": self.random.choice(self.users), "experiments": False}
            case "visitor":
                return "recommend", {"history": self.some_items(self.random.randint(1, 10))}
            case "newcomer":
                return "recommend", {}
            case "similar":
                return "similar", {"item_id": self.some_items(1)[0]}
            case "rank":
                return "rank", {"user_id": self.random.choice(self.users), "item_ids": self.some_items(50)}
        # An impression is stored like any event, but makes no item trend.
        user_id = self.random.choice(self.made_users)
        events = [{"user_id": user_id, "item_id": item_id, "event": IMPRESSION} for item_id in self.some_items(10)]
        return "events", {"events": events}
