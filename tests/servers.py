"""Real servers for the tests: Redis, Redis Cluster and S3, each on loopback with a folder of its own."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
import redis

SOURCES = {
    "redis-server": "Install it with `apt install redis-server` or `brew install redis`.",
    "chromium": "Install it with `apt install chromium`.",
    "weed": "Install conda-forge's `seaweedfs`.",
    "docker-compose": "Install conda-forge's `docker-compose`.",
    "kubectl": "Install conda-forge's `kubernetes-client`.",
    "kubectl-convert": "Install conda-forge's `kubernetes-client`.",
    "systemd-analyze": "Install it with `apt install systemd`.",
    "promtool": "Install it with `apt install prometheus`.",
}


def program(name):
    """The path of a program. Without it a test is skipped, or fails in CI."""
    if path := shutil.which(name):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH. {SOURCES[name]}")


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def eventually(condition, ignoring=(), patience=60):
    """The first true value of the condition."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with suppress(*ignoring):
            if value := condition():
                return value
        time.sleep(0.02)
    return condition() or pytest.fail("The condition never held.")


class RedisServer:
    """A durable Redis, as a context manager. Further words go on its command line and win."""

    def __init__(self, folder, *words):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, (self.port, self.bus_port) = folder, free_ports(2)
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)
        self.command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port)]
        self.command += ["--cluster-port", str(self.bus_port), "--appendonly", "yes", "--appendfsync", "always", *words]

    def start(self):
        self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=subprocess.DEVNULL)
        eventually(self.client.ping, ignoring=[redis.RedisError])
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()


@contextmanager
def redis_cluster(folder):
    """Three primaries that share the slots."""
    with ExitStack() as stack:
        nodes = [stack.enter_context(RedisServer(folder / name, "--cluster-enabled", "yes")) for name in "abc"]
        for node, slots in zip(nodes, [(0, 5460), (5461, 10922), (10923, 16383)], strict=True):
            node.client.execute_command("CLUSTER ADDSLOTSRANGE", *slots)
            node.client.execute_command("CLUSTER MEET", "127.0.0.1", nodes[0].port, nodes[0].bus_port)
        eventually(lambda: all(node.client.cluster("INFO")["cluster_state"] == "ok" for node in nodes))
        yield nodes


@contextmanager
def s3_server(folder):
    """SeaweedFS with a bucket called `shop`. Yields the variables that lead a client to it."""
    import s3fs

    names = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [program("weed"), "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += [f"{name}={port}" for name, port in ports.items()]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"]
    command += ["-s3.port.iceberg=0", "-master.telemetry=false"]
    address = f"http://127.0.0.1:{ports['-s3.port']}"
    variables = {
        "AWS_ENDPOINT_URL": address,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=os.environ | variables, stdout=log, stderr=log)
    try:
        eventually(lambda: not socket.create_connection(("127.0.0.1", ports["-s3.port"])).close(), ignoring=[OSError])
        files = s3fs.S3FileSystem(endpoint_url=address, key="test", secret="test-secret")
        files.mkdir("shop")
        files.pipe_file("shop/ready", b"yes")
        yield variables
    finally:
        process.kill()
        process.wait()
