"""What a live store needs from a database: an ordered log, cells that change one at a time, and locks."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from shortlist.errors import ShortlistError, UnavailableError

LONG_TAIL = 768  # Bytes. Every read sorts a tail, and every compaction rewrites a body, so neither is left to one side.


class Cell(NamedTuple):
    """The stored state of one user or item."""

    position: int = 0  # of the last log entry that was applied to it
    revision: int = 0  # rises with every write
    body: bytes = b""
    tail: bytes = b""  # appended since the body was written


class Marks(NamedTuple):
    applied: int  # every entry up to here has reached the cells
    head: int  # the position of the last entry


class LostError(UnavailableError):
    def __init__(self) -> None:
        super().__init__(
            "The live store is empty or older than the archive. Check SHORTLIST_REDIS_URL, or put back a backup. "
            "If its data is gone, `shortlist restore` refills it from the archive."
        )


class BusyError(ShortlistError):
    def __init__(self, lock: str) -> None:
        super().__init__(f"Another {lock} is running on this home. Wait for it to end, and try again.")


class Backend(Protocol):
    """Safe across threads and processes. A write that returns is durable. A failure is an `UnavailableError`."""

    def reset(self, position: int) -> None:
        """Drop everything, and begin a log whose first entry follows this position."""

    def transaction(self) -> AbstractContextManager[object]:
        """Lets a database commit several writes at once. Nothing may rely on their being atomic."""

    def append(self, entry: bytes, event_ids: Sequence[bytes], day: int) -> list[bytes]:
        """Add an entry, unless some of its event ids came on this day or the one before. Returns those."""

    def read(self, after: int, limit: int) -> list[tuple[int, bytes]]:
        """The next entries that the log still holds, with their positions."""

    def rewrite(self, position: int, entry: bytes) -> None: ...

    def trim(self, position: int, day: int) -> None:
        """Forget the entries up to this position, and the event ids that `append` no longer looks at."""

    def marks(self) -> Marks: ...

    def mark_applied(self, position: int) -> None:
        """The mark never moves back."""

    def cell(self, key: bytes) -> Cell:
        """The one read of a request. It gives up quickly."""

    def cells(self, keys: Sequence[bytes]) -> list[Cell]: ...

    def swap(self, cells: Mapping[bytes, Cell]) -> list[bytes]:
        """Write each position and body, with no tail, if the revision is still the given one. Returns the rest."""

    def extend(self, position: int, tails: Mapping[bytes, bytes]) -> list[bytes]:
        """Append to each cell that has not reached this position. Returns the keys whose tails are now long."""

    def purge(self) -> None:
        """Remove what was overwritten or deleted from the database's files."""

    def lock(self, name: str, wait: bool = True) -> AbstractContextManager[object]:
        """Held until the block or the process ends. Without `wait`, a taken lock is a `BusyError`."""

    def confirm_locks(self) -> None:
        """Raise if this process has lost a lock that it took."""

    def close(self) -> None: ...
