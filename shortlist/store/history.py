"""Questions about all that has happened, which the archive and the rest of the log answer together."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson
import polars as pl

from shortlist.data.schema import FIRST_TIME
from shortlist.errors import UnavailableError
from shortlist.store.archive import IS_EVENT, Archive
from shortlist.store.changes import LETTERS, ItemsUpdated, UserDeleted, UsersMerged, decode
from shortlist.store.identity import are_new
from shortlist.store.live import Store
from shortlist.store.pending import Pending

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MOVES = LETTERS[UserDeleted], LETTERS[UsersMerged]


def ask(store: Store, question: Callable[[Archive, int], pl.DataFrame]) -> pl.DataFrame:
    """Takes no lock. If a rebuild has replaced the files or trimmed the log meanwhile, it asks again."""
    failure = None
    for _ in range(5):
        archive = Archive(store.archive.settings)
        try:
            answer = question(archive, store.head())
        except (OSError, pl.exceptions.ComputeError) as error:
            failure = error
        else:
            if Archive(archive.settings).state.position == archive.state.position:
                return answer
    raise UnavailableError("The archive cannot be read just now. Try again.") from failure


def unarchived(store: Store, archive: Archive, head: int) -> Pending:
    entries = store.entries(archive.state.position, head)
    return Pending.of([decode(entry) for _, entry in entries if not entry.startswith(LETTERS[ItemsUpdated])])


def all_rows(archive: Archive, pending: Pending) -> pl.LazyFrame:
    return pl.concat([pending.reassign(archive.rows()), pending.table().lazy()])


def rows_of_user(store: Store, archive: Archive, head: int, user_id: str) -> pl.DataFrame:
    after = archive.state.position
    names = {user_id}
    for move in reversed([decode(entry) for _, entry in store.entries(after, head) if entry.startswith(MOVES)]):
        if isinstance(move, UsersMerged) and move.into_user_id in names:
            names.add(move.from_user_id)
    needles = [orjson.dumps(name) for name in names]  # Searching the bytes spares decoding most of the log.
    entries = (entry for _, entry in store.entries(after, head))
    wanted = (entry for entry in entries if entry.startswith(MOVES) or any(needle in entry for needle in needles))
    pending, theirs = Pending.of(list(map(decode, wanted))), pl.col("user_id") == user_id
    archived = pending.reassign(archive.rows().filter(pl.col("user_id").is_in(list(names)))).filter(theirs).collect()
    logged = pending.table().filter(theirs)
    new = logged.filter(are_new(logged.lazy(), archived.lazy(), imported=False))
    return pl.concat([archived, new]).sort("time", maintain_order=True)


def export_user(store: Store, user_id: str) -> dict[str, Any] | None:
    """All that is held on a user, or None if nothing is."""
    rows = ask(store, lambda archive, head: rows_of_user(store, archive, head, user_id))
    record = store.users([user_id])[0]
    if record is None and rows.is_empty():
        return None
    attributes = dict(record.attributes) if record else {}
    events = rows.filter(IS_EVENT).select(
        "item_id", "time", "event", "value", "event_id", "recommendation_id", "context"
    )
    exposures = rows.filter(~IS_EVENT).select("time", "experiment", "arm", "recommendation_id")
    return {
        "user_id": user_id,
        "personalize": attributes.pop("personalize", True),
        "attributes": attributes,
        "events": list(map(exported, events.iter_rows(named=True))),
        "exposures": list(map(exported, exposures.iter_rows(named=True))),
    }


def exported(row: dict[str, Any]) -> dict[str, Any]:
    time = row.pop("time")
    moment = None if time < FIRST_TIME else EPOCH + timedelta(microseconds=time)
    row["timestamp"] = moment and moment.isoformat().replace("+00:00", "Z")
    if row.get("context"):
        row["context"] = orjson.loads(row["context"])
    return row


def user_ids(store: Store) -> list[str]:
    """Everyone who has an event or an attribute, sorted."""

    def question(archive: Archive, head: int) -> pl.DataFrame:
        pending = unarchived(store, archive, head)
        changed = list(pending.users)
        present = [user_id for user_id, record in zip(changed, store.users(changed), strict=True) if record]
        users = (
            all_rows(archive, pending).filter(IS_EVENT).select("user_id"),
            archive.table("users").lazy().filter(~pl.col("id").is_in(changed)).select(user_id="id"),
            pl.LazyFrame({"user_id": present}, {"user_id": pl.String}),
        )
        return pl.concat(users).unique().sort("user_id").collect(engine="streaming")

    return ask(store, question)["user_id"].to_list()


def experiment_outcomes(store: Store, experiment: str) -> pl.DataFrame:
    """Each exposed user's first `arm`, and the types of the `events` that name a list of that arm."""

    def question(archive: Archive, head: int) -> pl.DataFrame:
        rows = all_rows(archive, unarchived(store, archive, head)).filter(pl.col("recommendation_id").is_not_null())
        shown = rows.filter(pl.col("experiment") == experiment).select("user_id", "time", "arm", "recommendation_id")
        shown = shown.filter(pl.col("arm") == pl.col("arm").sort_by("time").first().over("user_id"))
        events = rows.filter(IS_EVENT).select("user_id", "recommendation_id", pl.col("event").fill_null(""))
        joined = shown.join(events, on=["user_id", "recommendation_id"], how="left")
        return joined.group_by("user_id", "arm").agg(events=pl.col("event").drop_nulls().unique().sort()).collect()

    return ask(store, question)


def sample_user_ids(store: Store, count: int) -> list[str]:
    """A few archived users at random, without reading all."""

    def question(archive: Archive, _: int) -> pl.DataFrame:
        return archive.rows().select("user_id").head(200_000).unique().collect()

    users = ask(store, question)["user_id"]
    sample = users.sample(min(count, len(users))).to_list()
    return [user_id for user_id, record in zip(sample, store.users(sample), strict=True) if record]
