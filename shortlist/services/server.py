"""`shortlist serve`: listens on the port and keeps the workers running. It loads no model itself."""

import argparse
import json
import logging
import os
import socket
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE, Config
from uvicorn.supervisors import Multiprocess

from shortlist.api.access import Access, is_loopback
from shortlist.errors import BadInputError, ShortlistError
from shortlist.services.logs import LOG_CONFIG
from shortlist.settings import Settings

log = logging.getLogger(__name__)

# Each worker is one core's worth. These libraries read their variable once, when they are imported.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
STOP_SECONDS = 20
IDLE_SECONDS = 75  # longer than load balancers keep a connection, so that they never reuse one as it closes


class Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        """uvicorn keeps the worker's end of the ping pipe open, so a ping to a dying worker would time out."""
        for worker in self.processes:
            worker.child_conn.close()
        super().keep_subprocess_alive()


def serve_command(settings: Settings, arguments: argparse.Namespace) -> None:
    check_access(settings, arguments.host)
    check_experiments(settings)
    if arguments.workers < 1:
        raise BadInputError("--workers must be at least 1.")
    with listen(arguments.host, arguments.port) as listener, TemporaryDirectory(prefix="shortlist-") as run_folder:
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"), PROMETHEUS_MULTIPROC_DIR=run_folder)
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        config = Config(
            partial(start_worker, settings, Path(run_folder), url),
            factory=True,
            workers=arguments.workers,
            loop="uvloop",
            http="httptools",
            ws="none",
            lifespan="on",
            log_config=LOG_CONFIG,
            access_log=False,  # Queries hold user ids.
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=STOP_SECONDS,
            timeout_worker_healthcheck=60,
        )
        logging.getLogger("uvicorn").setLevel(logging.CRITICAL)  # here only: a failed start is reported below
        supervisor = Supervisor(config, [listener])
        supervisor.run()
        if (failure := Path(run_folder, "failure")).exists():
            bad_input, message = json.loads(failure.read_text())
            raise BadInputError(message) if bad_input else ShortlistError(message)
        if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
            raise ShortlistError("A worker could not start. The lines above say why.")


def start_worker(settings: Settings, run_folder: Path, url: str) -> ASGIApp:
    """Runs in each new process. Only a worker imports the engine."""
    from shortlist.services.worker import Worker

    try:
        app = Worker(settings, run_folder, url).app()
    except Exception as error:
        if not isinstance(error, ShortlistError):
            log.exception("A worker failed as it started.")
        if (run_folder / "served").exists():
            # This one replaces a worker that died. Giving up would stop the healthy ones too, so it tries again.
            log.error("A new worker could not start. %s", error if isinstance(error, ShortlistError) else "")
            time.sleep(1)
            os._exit(1)
        if isinstance(error, ShortlistError):
            note = run_folder / f"failure-{os.getpid()}"
            note.write_text(json.dumps([isinstance(error, BadInputError), str(error)]))
            note.replace(run_folder / "failure")
        os._exit(STARTUP_FAILURE)  # While Python tidied up, the supervisor would kill it and lose this status.
    (run_folder / "served").touch()
    return app


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise ShortlistError(f"Cannot listen on {host}:{port}: {error}. Choose another --port or --host.") from None


def check_access(settings: Settings, host: str) -> None:
    access = Access(settings)
    if access.client_key and access.api_key in (b"", access.client_key):
        raise BadInputError("SHORTLIST_CLIENT_KEY limits nothing unless SHORTLIST_API_KEY is set, to another secret.")
    if not access.api_key and not is_loopback(host):
        raise BadInputError(f"Anybody could read and delete users' data on {host}. Set SHORTLIST_API_KEY first.")


def check_experiments(settings: Settings) -> None:
    running: dict[str | None, str] = {}
    for name, experiment in settings.experiments.items():
        named = {f"arms.{arm_name}.scenario": arm.scenario for arm_name, arm in experiment.arms.items()}
        for key, scenario in {"scenario": experiment.scenario, **named}.items():
            if scenario is not None and scenario not in settings.scenarios:
                raise BadInputError(f"experiments.{name}.{key}: shortlist.toml has no [scenarios.{scenario}].")
        if (other := running.setdefault(experiment.scenario, name)) != name:
            raise BadInputError(f"experiments.{name}.scenario: {other} takes the same requests. Run one at a time.")
