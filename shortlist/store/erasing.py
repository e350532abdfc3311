"""Taking deleted users out of the part of the log that is kept for older versions."""

from shortlist.store.changes import (
    LETTERS,
    Change,
    EventsAdded,
    ExposuresAdded,
    UserDeleted,
    UsersMerged,
    UsersUpdated,
    decode,
    encode,
)
from shortlist.store.draining import commit
from shortlist.store.live import Store


def erase(store: Store) -> None:
    """Entries are rewritten in order, so after a crash the deletion is still there to be finished."""
    state = store.archive.state
    if not state.erasing:
        return
    deleted = deletions(store)
    for position, entry in store.entries(0, max(deleted.values(), default=0)):
        change = decode(entry)
        if (rest := without(change, deleted, position)) != change:
            store.backend.rewrite(position, encode(rest))
    store.backend.purge()
    state.erasing = False
    commit(store)


def deletions(store: Store) -> dict[str, int]:
    """The position up to which each id is erased. A visitor goes with the account that it was merged into."""
    letters = LETTERS[UserDeleted], LETTERS[UsersMerged]
    entries = [entry for entry in store.entries(0, store.archive.state.position) if entry[1].startswith(letters)]
    deleted: dict[str, int] = {}
    for position, entry in reversed(entries):
        match decode(entry):
            case UserDeleted(user_id):
                deleted.setdefault(user_id, position)
            case UsersMerged(visitor, account) if account in deleted:
                deleted.setdefault(visitor, position)
    return deleted


def without(change: Change, deleted: dict[str, int], position: int) -> Change:
    def stays(user_id: str) -> bool:
        return deleted.get(user_id, 0) < position

    match change:
        case EventsAdded(events):
            return EventsAdded([event for event in events if stays(event.user_id)])
        case ExposuresAdded(exposures):
            return ExposuresAdded([exposure for exposure in exposures if stays(exposure.user_id)])
        case UsersUpdated(rows):
            return UsersUpdated([row for row in rows if stays(row["user_id"])])
        case UserDeleted(user_id) | UsersMerged(user_id, _) if not stays(user_id):
            return EventsAdded([])
    return change
