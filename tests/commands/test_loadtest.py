import json
import signal
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import repeat

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from shortlist.services import generator
from shortlist.services.generator import Generator, Message
from shortlist.services.loadtest import Run, report, search, summary
from tests.helpers import Home
from tests.servers import eventually


def stored_events(site):
    families = text_string_to_metric_families(site.get("/metrics").text)
    return sum(sample.value for family in families if family.name == "shortlist_events" for sample in family.samples)


@contextmanager
def stand_in(status=200, seconds=0.0):
    """A server that answers one request at a time, each after these seconds."""
    turn = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with turn:
                time.sleep(seconds)
            self.wfile.write(b"HTTP/1.1 %d -\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n" % status)

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield httpx.URL(f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()


def run_against(url, rate, seconds):
    return summary(rate, Generator(url, None).run(repeat(Message("user", "/", b"{}")), rate, seconds))


def test_reads_are_a_mix_that_stores_nothing_and_spares_experiments(home, site):
    before = stored_events(site), site.get("/v1/experiments").json()
    found = json.loads(home.run("loadtest", site.base_url, "--rate", 100, "--seconds", 1, "--json").stdout)
    assert (found["requests"], found["errors"]) == (100, {})
    assert set(found["calls"]) == {"user", "visitor", "newcomer", "similar", "rank"}
    assert 0 < found["latency_ms"]["p50"] <= found["latency_ms"]["p99"]
    assert (stored_events(site), site.get("/v1/experiments").json()) == before


def test_the_users_that_it_writes_as_are_deleted_even_if_it_is_stopped(home, site):
    before = stored_events(site)
    command = home.command("loadtest", site.base_url, "--rate", 50, "--seconds", 60, "--writes")
    with subprocess.Popen(command, env=home.env, text=True, stderr=subprocess.PIPE) as process:
        made = next(line for line in process.stderr if "loadtest-" in line).split()[3].removesuffix("0")

        def known():
            return any(site.get("/v1/users", params={"user_id": f"{made}{n}"}).is_success for n in range(20))

        eventually(lambda: stored_events(site) > before and known())
        process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130 and not known()


def test_a_search_that_finds_no_rate_says_so(home, site):
    printed = home.run("loadtest", site.base_url, "--max-p99", 0.001, "--seconds", 0.1).stdout
    assert "No rate kept p99 under 0.001 ms" in printed and "Errors: none." in printed


def test_a_slow_server_cannot_hide_its_queue():
    with stand_in(seconds=0.03) as url:
        run = run_against(url, 100, 0.2)
    # The last request is due at 190 ms, and the server needs 600 ms for all.
    assert run.requests == 20 and run.latency_ms["max"] >= 400 and run.answered_rate < 34


def test_errors_are_counted_by_cause(monkeypatch):
    with stand_in(status=503) as url:
        assert run_against(url, 50, 0.1).errors == {"HTTP 503": 5}
    with stand_in() as url:
        pass
    assert run_against(url, 50, 0.1).errors == {"connection": 5}
    monkeypatch.setattr(generator, "PATIENCE", 0.05)
    with stand_in(seconds=30) as url:
        run = run_against(url, 10, 0.1)
    assert (run.errors, run.answered_rate) == ({"timeout": 1}, 0)


def test_a_generator_that_falls_behind_says_so_and_still_stops(capsys):
    def slowly():
        while True:
            time.sleep(0.05)
            yield Message("user", "/", b"{}")

    with stand_in() as url:
        run = summary(1000, Generator(url, None).run(slowly(), 1000, 0.1))
    assert run.requests < 100
    report([run], None, as_json=False)
    assert "the generator was the limit" in capsys.readouterr().out


@pytest.mark.parametrize("capacity", [30, 100, 777, 5000, 20_000])
def test_the_search_ends_within_a_tenth_of_the_capacity(capacity, capsys):
    def run_at(rate):
        return Run(rate, rate, 1, {}, {"p99": 1 if rate <= capacity else 99}, {}, 0, False)

    report(search(run_at, 10), 10, as_json=True)
    assert capacity - max(capacity / 10, 10) <= json.loads(capsys.readouterr().out)["highest_rate"] <= capacity


def test_a_wrong_key_address_or_rate_is_refused_before_any_load(home, site):
    assert "SHORTLIST_API_KEY" in Home(home.path).run("loadtest", site.base_url, status=2).stderr
    assert "--rate must be" in home.run("loadtest", site.base_url, "--rate", "nan", status=2).stderr
    assert "such as http://" in home.run("loadtest", "shop", status=2).stderr
    with stand_in() as url:
        assert "does not answer as Shortlist" in home.run("loadtest", url, status=2).stderr
