"""A cursor holds the keys of the items given so far, so any worker and any version can serve the next page."""

import base64
import zlib

import numpy as np
from numpy.typing import NDArray

from shortlist.errors import BadInputError

MAX_PAGED = 1000
STAMP = "1"


def checksum(packed: bytes) -> bytes:
    return zlib.crc32(packed).to_bytes(4)


def write_cursor(packed: bytes) -> str:
    return STAMP + base64.urlsafe_b64encode(checksum(packed) + packed).decode().rstrip("=")


def read_cursor(cursor: str) -> NDArray[np.int64]:
    try:
        raw = base64.urlsafe_b64decode(cursor[1:] + "==")
        keys = np.frombuffer(raw, np.int64, offset=4).copy()
        if cursor.startswith(STAMP) and raw[:4] == checksum(raw[4:]) and len(keys) < MAX_PAGED:
            return keys
    except ValueError:
        pass
    raise BadInputError("cursor: this is not a cursor from this release. Pass the last page's unchanged, or none.")
