"""`shortlist versions` and `shortlist rollback`."""

import argparse
import json
from contextlib import closing

from shortlist.errors import BadInputError
from shortlist.settings import Settings
from shortlist.store.opening import open_store
from shortlist.store.versions import Versions

NO_VERSION = "There is no version yet. Run `shortlist train EVENTS` first."


def versions_command(settings: Settings, arguments: argparse.Namespace) -> None:
    listing = Versions(settings).listing()
    if arguments.json or not listing:
        print(json.dumps(listing, indent=2) if arguments.json else NO_VERSION)
        return
    print(f"{'version':<22}{'state':<9}{'stages':<10}{'events':>13}{'items':>11}{'NDCG@10':>9}{'index recall':>14}")
    for row in listing:
        state = "serving" if row["serving"] else "refused" if row["refusals"] and not row["forced"] else "kept"
        score = f"{row['scores']['shortlist']['ndcg']:.4f}" if "shortlist" in row["scores"] else "-"
        print(
            f"{row['version']:<22}{state:<9}{row['stages']:<10}{row['events']:>13,}{row['items']:>11,}"
            f"{score:>9}{row['index_recall']:>14.3f}"
        )
        for refusal in row["refusals"]:
            print(f"  failed a check: {refusal}")


def rollback_command(settings: Settings, arguments: argparse.Namespace) -> None:
    versions = Versions(settings)
    if not versions.all():
        raise BadInputError(NO_VERSION)
    with closing(open_store(settings)) as store, store.backend.lock("promotion"):
        print(f"Promoted version {versions.rollback(arguments.version)}. Workers change to it by themselves.")
