"""The `shortlist` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import argparse
import importlib
import logging
import sys
from pathlib import Path

from shortlist import __version__
from shortlist.errors import ShortlistError


def add_files(command: argparse.ArgumentParser, events: str) -> None:
    command.add_argument("events", nargs=events, metavar="EVENTS", help="files, folders or globs of events")
    command.add_argument("--items", metavar="FILE", help="the catalogue: item_id and any attributes")
    command.add_argument("--users", metavar="FILE", help="user_id and any attributes")
    for role in ("user", "item", "time", "event", "value"):
        command.add_argument(f"--{role}-column", metavar="NAME", help=f"the column that holds the {role}")
    command.add_argument("--time-format", metavar="FORMAT", help="how times are written, such as %%d/%%m/%%Y")
    command.add_argument("--timezone", metavar="ZONE", help="the zone of times that have none (default: UTC)")


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="shortlist", description="A self-hosted, two-stage recommendation service.")
    root.add_argument("--version", action="version", version=__version__)
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, module: str, summary: str, json: bool = False) -> argparse.ArgumentParser:
        """A command runs `<name>_command(settings, arguments)` from its module in `services`."""
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(module=f"shortlist.services.{module}", function=f"{name}_command")
        command.add_argument("--home", type=Path, metavar="DIR", help="the service's folder (default: shortlist-home)")
        if json:
            command.add_argument("--json", action="store_true", help="print one JSON value")
        return command

    demo = add("demo", "demo", "Train on real grocery data and serve it.")
    train = add("train", "rebuild", "Import files, then rebuild.")
    add_files(train, "+")
    imports = add("import", "importing", "Add files to the home, also while it serves.")
    add_files(imports, "*")
    rebuild = add("rebuild", "rebuild", "Train, index, check and promote a new version.")
    rebuild.add_argument("--index-only", action="store_true", help="embed and index the catalogue without training")
    for command in train, imports:
        command.add_argument("--replace", action="store_true", help="items that the file lacks become unavailable")
    for command in train, rebuild:
        command.add_argument("--force", action="store_true", help="promote the version even if it fails its checks")

    serve = add("serve", "server", "Serve the promoted version.")
    for command in demo, serve:
        command.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
        command.add_argument("--port", type=int, default=8000, help="default: %(default)s")
        command.add_argument("--workers", type=int, default=1, help="processes (default: %(default)s)")

    add_files(add("inspect", "inspecting", "Show how files would be read, and store nothing.", json=True), "+")
    add("restore", "rebuild", "Refill a lost live store from the archive, then rebuild.")
    backup = add("backup", "backup", "Copy all that the home holds into a new home, also while it serves.")
    backup.add_argument("target", type=Path, metavar="DIR", help="a folder that does not exist yet")
    add("versions", "versions", "List the versions with their scores.", json=True)
    rollback = add("rollback", "versions", "Serve an earlier version.")
    rollback.add_argument("version", nargs="?", metavar="VERSION", help="default: the one that served before")

    compare = add("compare", "compare", "Score models side by side and write a report.", json=True)
    add_files(compare, "+")
    compare.add_argument("--models", metavar="A,B", help="or `all` (default: Shortlist and the quick, strong rivals)")
    compare.add_argument("--split", choices=("time", "last", "random"), help="default: time if there are timestamps")
    compare.add_argument("--sampled", action="store_true", help="also show the figures against 100 sampled negatives")
    compare.add_argument("--report", type=Path, default="shortlist-report.html", help="default: %(default)s")

    export = add("export", "export", "Write lists for all users to Parquet or CSV.")
    export.add_argument("out", type=Path, metavar="OUT", help="a .parquet or .csv file")
    export.add_argument("-k", type=int, help="items for each user (default: 10)")
    export.add_argument("--scenario", metavar="NAME", help="a scenario from shortlist.toml")
    export.add_argument("--at", metavar="TIME", help="the time to answer for (default: now)")

    loadtest = add("loadtest", "loadtest", "Send realistic traffic and report rate, latency and errors.", json=True)
    loadtest.add_argument("url", metavar="URL", help="your own Shortlist service")
    pace = loadtest.add_mutually_exclusive_group()
    pace.add_argument("--rate", type=float, default=200, help="requests a second (default: %(default)s)")
    pace.add_argument("--max-p99", type=float, metavar="MS", help="search for the highest rate under this latency")
    loadtest.add_argument("--seconds", type=float, default=10, help="the length of a run (default: %(default)s)")
    loadtest.add_argument("--writes", action="store_true", help="also send events, as users that it deletes again")
    return root


def main() -> int:
    arguments = parser().parse_args(sys.argv[1:] or ["--help"])
    progress = logging.getLogger("shortlist")
    progress.addHandler(logging.StreamHandler(sys.stderr))
    progress.setLevel(logging.INFO)
    try:
        from shortlist.settings import load_settings

        settings = load_settings(arguments.home)
        getattr(importlib.import_module(arguments.module), arguments.function)(settings, arguments)
    except ShortlistError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    except OSError as error:
        print(f"{error.filename or 'System error'}: {error.strerror or error}.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
