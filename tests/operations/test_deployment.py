"""The real tools read the files, and their commands run as plain processes, changed only in ports and paths."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from shortlist.settings import load_settings
from tests.helpers import ids
from tests.operations.steps import post, versions
from tests.servers import eventually, free_ports, program

ROOT = Path(__file__).parents[2]
SHORTLIST = Path(sys.executable).with_name("shortlist")
KEY = "a long secret"


def output(*words, env=None, stdin=None):
    done = subprocess.run(words, env=env, input=stdin, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def here(words, ports):
    """A command with free ports, on loopback, and with this checkout's program."""
    text = json.dumps(words).replace("0.0.0.0", "127.0.0.1").replace("/opt/shortlist/bin/shortlist", str(SHORTLIST))
    return json.loads(re.sub("8000|6379", lambda port: str(ports[port[0]]), text))


@contextmanager
def started(words, env, cwd=None):
    process = subprocess.Popen(words, env=env, cwd=cwd, start_new_session=True)
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def passes(words, env):
    return subprocess.run(words, env=env, capture_output=True).returncode == 0


@pytest.fixture
def ports():
    return dict(zip(("8000", "6379"), free_ports(2), strict=True))


@pytest.fixture
def env(home):
    return home.env | {"PATH": f"{SHORTLIST.parent}:{os.environ['PATH']}", "SHORTLIST_API_KEY": KEY, "no_proxy": "*"}


@pytest.fixture
def client(ports):
    headers = {"Authorization": f"Bearer {KEY}"}
    with httpx.Client(base_url=f"http://127.0.0.1:{ports['8000']}", headers=headers, trust_env=False) as client:
        yield client


def test_the_compose_file_is_valid_and_its_three_commands_work_together(cli, home, env, ports, client, tmp_path):
    program("redis-server")
    env["WORKERS"] = "1"
    compose = output(
        program("docker-compose"), "-f", ROOT / "docker-compose.yml", "config", "--format", "json", env=env
    )
    api, nightly, redis = (json.loads(compose.replace("$$", "$"))["services"][n] for n in ("api", "nightly", "redis"))
    env |= here(api["environment"], ports)
    env["SHORTLIST_REDIS_URL"] = env["SHORTLIST_REDIS_URL"].replace("//redis", "//127.0.0.1")
    with started([*redis["command"], "--bind", "127.0.0.1", "--port", str(ports["6379"])], env, cwd=tmp_path):
        eventually(lambda: passes(["sh", "-c", *here(redis["healthcheck"]["test"][1:], ports)], env))
        with started(here(api["command"], ports), env):
            eventually(lambda: client.get("/readyz").is_success, ignoring=[httpx.TransportError])
            assert passes(here(api["healthcheck"]["test"][1:], ports), env)
            assert len(ids(post(client, "recommend"))) == 10

        # This `sleep` notes when it would wake, and lets the loop run once.
        (tmp_path / "sleep").write_text('#!/bin/sh\ntest ! -e "$0.until" && echo $(($(date +%s) + $1)) > "$0.until"')
        (tmp_path / "sleep").chmod(0o755)
        assert "Promoted" in output(*nightly["command"], env=env | {"PATH": f"{tmp_path}:{env['PATH']}"})
        assert int((tmp_path / "sleep.until").read_text()) % 86_400 // 60 == 3 * 60


def within(part, whole):
    if isinstance(part, dict):
        return all(key in whole and within(value, whole[key]) for key, value in part.items())
    return all(map(within, part, whole)) if isinstance(part, list) else part == whole


def test_the_kubernetes_manifests_are_valid_and_their_commands_and_probes_work(cli, home, env, ports, client):
    offline = os.environ | {"KUBECONFIG": os.devnull}
    text = output(program("kubectl"), "kustomize", ROOT / "deploy/kubernetes", env=offline)
    objects = {document["kind"]: document for document in yaml.safe_load_all(text)}
    for document in objects.values():
        # A trip through Kubernetes' own types fails on a wrong value and drops a misspelt field.
        convert = "--local", "--validate=false", "--output-version", document["apiVersion"], "-o", "json", "-f", "-"
        typed = output(program("kubectl-convert"), *convert, env=offline, stdin=json.dumps(document))
        assert within(document, json.loads(typed)["items"][0]), typed
    (home.path / "shortlist.toml").write_text(objects["ConfigMap"]["data"]["shortlist.toml"])
    load_settings(home.path)

    [api] = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    [job] = objects["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    assert json.dumps(api["command"]) in (ROOT / "Dockerfile").read_text()
    with started(here(api["command"], ports), env):
        for probe in "startupProbe", "readinessProbe", "livenessProbe":
            url = client.base_url.join(api[probe]["httpGet"]["path"])  # The kubelet has no key, and names the pod.
            eventually(
                lambda url=url: httpx.get(url, headers={"Host": "pod"}, trust_env=False).is_success,
                ignoring=[httpx.TransportError],
            )
    cli(home, *job["command"][1:])
    assert len(versions(cli, home)) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs systemd")
def test_the_systemd_units_are_valid_and_their_commands_give_what_the_alerts_watch(
    cli, home, env, ports, client, tmp_path
):
    units = shutil.copytree(ROOT / "deploy/systemd", tmp_path / "units")
    for unit in units.iterdir():
        unit.write_text(here(unit.read_text(), ports))
    verify = subprocess.run([program("systemd-analyze"), "verify", *units.iterdir()], text=True, capture_output=True)
    assert verify.returncode == 0 and "shortlist" not in verify.stderr, verify.stderr
    serve, rebuild = (
        shlex.split(re.search("ExecStart=(.*)", (units / f"{name}.service").read_text())[1])
        for name in ("shortlist", "shortlist-rebuild")
    )
    with started(serve, env):
        eventually(lambda: client.get("/readyz").is_success, ignoring=[httpx.TransportError])
        post(client, "recommend")
        alerted = set(re.findall(r"shortlist_\w+", (ROOT / "deploy/alerts.yml").read_text()))
        assert eventually(lambda: alerted <= set(re.findall(r"\w+", client.get("/metrics").text)) and alerted)
    cli(home, *rebuild[1:])
    assert len(versions(cli, home)) == 2


def test_prometheus_accepts_the_alert_rules_and_the_manual_answers_each():
    output(program("promtool"), "check", "rules", ROOT / "deploy/alerts.yml")
    alerts = re.findall(r"alert: (\w+)", (ROOT / "deploy/alerts.yml").read_text())
    assert alerts and [name for name in alerts if name not in (ROOT / "docs/operations.md").read_text()] == []
