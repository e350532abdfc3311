"""The live store in Redis or Redis Cluster. The log's keys share one slot, and the cells spread over all."""

import logging
import random
import struct
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.crc import key_slot
from redis.exceptions import RedisClusterException, RedisError, ResponseError
from redis.retry import Retry

from shortlist.errors import BadInputError, UnavailableError
from shortlist.store import scripts
from shortlist.store.backend import LONG_TAIL, BusyError, Cell, LostError, Marks

log = logging.getLogger(__name__)
HEADER = struct.Struct("<qqi")  # A cell is its position, its revision, its body's length, its body and its tail.
REQUEST_TIMEOUT, TIMEOUT = 0.25, 3.0
BATCH = 500  # keys in one command, since Redis does nothing else meanwhile
REQUIRED = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}


def cell_of(stored: bytes | None) -> Cell:
    if not stored:
        return Cell()
    position, revision, length = HEADER.unpack_from(stored)
    return Cell(position, revision, stored[HEADER.size : HEADER.size + length], stored[HEADER.size + length :])


class RedisBackend:
    def __init__(self, url: str, prefix: str) -> None:
        self.url, self.prefix = url, f"sl:{prefix}:".encode()
        self.log, self.marks_key = self.prefix + b"{log}", self.prefix + b"{log}:marks"
        self.failing = False
        self.locks: dict[bytes, redis.client.PubSub] = {}
        with self.guard():
            self.clustered = False
            with self.connect(TIMEOUT) as probe:
                self.clustered = bool(probe.info().get("cluster_enabled"))
            self.client, self.quick = self.connect(TIMEOUT), self.connect(REQUEST_TIMEOUT)
            for server in self.servers():
                check_settings(server)

    def connect(self, timeout: float) -> Any:
        """With no retries: an append that is sent twice would store its events twice."""
        kind = redis.RedisCluster if self.clustered else redis.Redis
        try:
            return kind.from_url(
                self.url, socket_timeout=timeout, socket_connect_timeout=timeout, retry=Retry(NoBackoff(), 0)
            )
        except ValueError:
            raise BadInputError("SHORTLIST_REDIS_URL must look like redis://:password@host:6379/0.") from None

    def servers(self) -> list[Any]:
        return list(map(self.client.get_redis_connection, self.client.get_nodes())) if self.clustered else [self.client]

    def log_server(self) -> Any:
        if self.clustered:
            return self.client.get_redis_connection(self.client.get_node_from_key(self.log))
        return self.client

    def failure(self, error: Exception) -> UnavailableError:
        self.failing = not isinstance(error, ResponseError)
        return LostError() if "LOST" in str(error) else UnavailableError(f"Cannot use Redis: {error}")

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except (RedisError, RedisClusterException) as error:
            raise self.failure(error) from error
        self.failing = False

    def run(self, script: str, keys: Sequence[bytes], *arguments: bytes | int) -> Any:
        with self.guard():
            return self.client.eval(script, len(keys), *keys, *arguments)

    def run_on_cells(self, script: str, values: Mapping[bytes, bytes], *arguments: int) -> list[bytes]:
        """A script takes the keys of one slot, a value for each and the arguments, and returns some of the keys."""
        groups: dict[int, list[bytes]] = defaultdict(list)
        for place, key in enumerate(values):
            groups[key_slot(self.prefix + key) if self.clustered else place // BATCH].append(key)
        with self.guard():
            pipeline = self.client.pipeline(transaction=False)
            for keys in groups.values():
                names = [self.prefix + key for key in keys]
                pipeline.execute_command("EVAL", script, len(keys), *names, *map(values.get, keys), *arguments)
            return [name.removeprefix(self.prefix) for names in pipeline.execute() for name in names]

    def reset(self, position: int) -> None:
        with self.guard():
            pipeline = self.client.pipeline(transaction=False)
            for key in self.client.scan_iter(self.prefix + b"*", count=10_000):
                pipeline.unlink(key)
            pipeline.execute()
            self.client.hset(self.marks_key, mapping=dict.fromkeys(("trimmed", "applied", "head"), position))

    def transaction(self) -> AbstractContextManager[None]:
        return nullcontext()

    def append(self, entry: bytes, event_ids: Sequence[bytes], day: int) -> list[bytes]:
        days = [b"%s:ids:%d" % (self.log, number) for number in (day, day - 1)]
        return list(self.run(scripts.APPEND, [self.marks_key, self.log, *days], entry, *event_ids))

    def read(self, after: int, limit: int) -> list[tuple[int, bytes]]:
        return list(map(tuple, self.run(scripts.READ, [self.marks_key, self.log], after, limit)))

    def rewrite(self, position: int, entry: bytes) -> None:
        with self.guard():
            self.client.hset(self.log, position, entry)

    def trim(self, position: int, day: int) -> None:
        while self.run(scripts.TRIM, [self.marks_key, self.log], position):  # Event ids expire by themselves.
            pass

    def marks(self) -> Marks:
        with self.guard():
            applied, head = self.client.hmget(self.marks_key, ["applied", "head"])
        if head is None:
            raise LostError
        return Marks(int(applied), int(head))

    def mark_applied(self, position: int) -> None:
        self.run(scripts.MARK, [self.marks_key], position)

    def cell(self, key: bytes) -> Cell:
        if self.failing:  # Requests do not each wait. The next call that works, such as a poll of the log, ends this.
            raise UnavailableError("Cannot use Redis: it did not answer the last call.")
        try:
            return cell_of(self.quick.get(self.prefix + key))
        except (RedisError, RedisClusterException) as error:
            raise self.failure(error) from error

    def cells(self, keys: Sequence[bytes]) -> list[Cell]:
        names = [self.prefix + key for key in keys]
        get = self.client.mget_nonatomic if self.clustered else self.client.mget
        with self.guard():
            return [cell_of(got) for start in range(0, len(keys), BATCH) for got in get(names[start : start + BATCH])]

    def swap(self, cells: Mapping[bytes, Cell]) -> list[bytes]:
        values = {
            key: HEADER.pack(cell.position, cell.revision + 1, len(cell.body)) + cell.body
            for key, cell in cells.items()
        }
        return self.run_on_cells(scripts.SWAP, values)

    def extend(self, position: int, tails: Mapping[bytes, bytes]) -> list[bytes]:
        return self.run_on_cells(scripts.EXTEND, tails, position, LONG_TAIL)

    def purge(self) -> None:
        with self.guard():
            try:
                for server in self.servers():
                    server.slowlog_reset()  # It keeps the start of each slow command.
                    in_background(server, "BGREWRITEAOF")
                    in_background(server, "BGSAVE")
            except ResponseError as error:
                log.warning("Redis did not rewrite its files (%s). Deleted ids stay in them until it does.", error)

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[None]:
        """The lock is to be a channel's only subscriber. Redis ends that with the process, so nothing must expire."""
        channel = self.prefix + name.encode()
        while not self.take(channel):
            if not wait:
                raise BusyError(name)
            time.sleep(random.uniform(0.02, 0.2))
        try:
            yield
        finally:
            self.locks.pop(channel).close()

    def subscribers(self, channel: bytes) -> int:
        return int(self.log_server().pubsub_numsub(channel)[0][1])

    def take(self, channel: bytes) -> bool:
        with self.guard():
            while not self.subscribers(channel):
                subscription = self.log_server().pubsub()
                subscription.subscribe(channel)
                if subscription.get_message(timeout=TIMEOUT) and self.subscribers(channel) == 1:
                    self.locks[channel] = subscription
                    return True
                subscription.close()  # Two came at once, and both step back.
                time.sleep(random.uniform(0, 0.1))
        return False

    def confirm_locks(self) -> None:
        with self.guard():
            for subscription in self.locks.values():
                subscription.ping()
                if not (answer := subscription.get_message(timeout=TIMEOUT)) or answer["type"] != "pong":
                    raise UnavailableError("The connection that held a lock in Redis broke. Run the command again.")

    def close(self) -> None:
        self.client.close()
        self.quick.close()


def check_settings(server: Any) -> None:
    try:
        actual = {name: server.config_get(name).get(name, wanted) for name, wanted in REQUIRED.items()}
    except ResponseError:  # Managed services hide their settings.
        return
    if wrong := [f"  {name} {wanted}" for name, wanted in REQUIRED.items() if actual[name] != wanted]:
        raise BadInputError("\n".join(["This Redis could lose events. Put these lines in its redis.conf:", *wrong]))


def in_background(server: Any, command: str) -> None:
    """Run a command that Redis forks for, after any that is running, and wait for it."""

    def wait() -> None:
        flags = "aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress"
        while any(map(server.info("persistence").get, flags)):
            time.sleep(0.02)

    wait()
    server.execute_command(command)
    wait()
    info = server.info("persistence")
    if "err" in (info["aof_last_bgrewrite_status"], info["rdb_last_bgsave_status"]):
        raise UnavailableError(f"Redis failed at {command}. Its log says why; check its disk and memory.")
