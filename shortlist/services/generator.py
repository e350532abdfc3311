"""Sends HTTP requests at a fixed rate, whether or not earlier ones have been answered.

It writes to plain streams, because an HTTP library spends longer on a request than Shortlist does on a list.
"""

import asyncio
import selectors
import ssl
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple

import httpx
from httptools import HttpParserError, HttpResponseParser

MAX_CONNECTIONS = 200  # Further requests wait for one, and the wait counts in their latency.
PATIENCE = 5  # seconds

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Message(NamedTuple):
    kind: str
    path: str
    body: bytes


@dataclass
class Measurements:
    """Times are seconds from when a request was due, so a queue shows wherever it forms."""

    latencies: dict[str, "array[float]"] = field(default_factory=lambda: defaultdict(lambda: array("d")))  # by kind
    lateness: "array[float]" = field(default_factory=lambda: array("d"))  # until the generator got round to it
    errors: Counter[str] = field(default_factory=Counter)
    seconds: float = 0


class Answer:
    complete = keep_alive = False

    def __init__(self) -> None:
        self.parser = HttpResponseParser(self)

    def on_message_complete(self) -> None:
        self.complete, self.keep_alive = True, self.parser.should_keep_alive()


class Generator:
    """One run."""

    def __init__(self, url: httpx.URL, key: str | None) -> None:
        self.tls = ssl.create_default_context() if url.scheme == "https" else None
        self.address = url.host, url.port or (443 if self.tls else 80)
        self.prefix = url.raw_path.decode().rstrip("/")
        self.headers = f"Host: {url.netloc.decode()}\r\nContent-Type: application/json\r\n"
        self.headers += f"Authorization: Bearer {key}\r\n" if key else ""
        self.idle: list[Streams] = []
        self.slots = asyncio.Semaphore(MAX_CONNECTIONS)
        self.measured = Measurements()

    def run(self, messages: Iterator[Message], rate: float, seconds: float) -> Measurements:
        # The default loop's timers, and uvloop's, round to a millisecond, which is more than a list takes.
        with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selectors.SelectSelector())) as runner:
            runner.run(self.pace(messages, rate, seconds))
        return self.measured

    async def pace(self, messages: Iterator[Message], rate: float, seconds: float) -> None:
        start = monotonic()
        async with asyncio.TaskGroup() as requests:
            for number in range(max(1, round(rate * seconds))):
                due, message = start + number / rate, next(messages)
                await asyncio.sleep(due - monotonic())
                requests.create_task(self.measure(message, due))
                if monotonic() > start + seconds + 1:
                    break  # The generator cannot keep up, and the lateness will say so.
        self.measured.seconds = max(seconds, monotonic() - start)
        for _, writer in self.idle:
            writer.close()

    async def measure(self, message: Message, due: float) -> None:
        self.measured.lateness.append(monotonic() - due)
        try:
            async with asyncio.timeout(PATIENCE), self.slots:
                status = await self.exchange(message)
            if status != 200:
                self.measured.errors[f"HTTP {status}"] += 1
        except TimeoutError:
            self.measured.errors["timeout"] += 1
        except (OSError, HttpParserError):
            self.measured.errors["connection"] += 1
        self.measured.latencies[message.kind].append(monotonic() - due)

    async def connection(self) -> Streams:
        while self.idle:
            reader, writer = self.idle.pop()
            if not reader.at_eof():
                return reader, writer
            writer.close()
        return await asyncio.open_connection(*self.address, ssl=self.tls)

    async def exchange(self, message: Message) -> int:
        (reader, writer), answer = await self.connection(), Answer()
        head = f"POST {self.prefix}{message.path} HTTP/1.1\r\n{self.headers}Content-Length: {len(message.body)}\r\n\r\n"
        try:
            writer.write(head.encode() + message.body)
            while not answer.complete:
                if not (received := await reader.read(1 << 16)):
                    raise ConnectionResetError
                answer.parser.feed_data(received)
        finally:
            if answer.keep_alive:
                self.idle.append((reader, writer))
            else:
                writer.close()
        return answer.parser.get_status_code()
