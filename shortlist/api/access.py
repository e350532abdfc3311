"""Who may call: the keys, or without them the `Host` check."""

import ipaddress
import re
from functools import lru_cache
from hmac import compare_digest

from starlette.exceptions import HTTPException

from shortlist.settings import Settings

Headers = dict[bytes, bytes]


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(64)
def names_loopback(host_header: bytes) -> bool:
    match = re.fullmatch(r"(?:\[([^]]+)]|([^:]+))(?::\d+)?", host_header.decode("latin-1"))
    return match is not None and is_loopback(match[1] or match[2])


class Access:
    def __init__(self, settings: Settings) -> None:
        # A key that comes from a file often ends in a newline, which no header can carry.
        self.api_key, self.client_key = (
            key.get_secret_value().strip().encode() if key else b"" for key in (settings.api_key, settings.client_key)
        )

    def check(self, headers: Headers, guarded: bool, for_clients: bool) -> None:
        """`guarded` is false for what holds no data: the probes, the docs and the console's files."""
        if not self.api_key:
            # Another site's page can reach loopback, by DNS rebinding or with a plain <img>.
            if not names_loopback(headers.get(b"host", b"")):
                raise HTTPException(403, "Host must name loopback, such as localhost. Or set SHORTLIST_API_KEY.")
            if guarded and headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
                raise HTTPException(403, "Another site's page may not call this service. Call it from a back end.")
        elif guarded:
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            key = key.strip() if scheme.lower() == b"bearer" else b""
            if compare_digest(key, self.api_key):
                return
            if not (key and compare_digest(key, self.client_key)):
                raise HTTPException(401, "Send the key as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"})
            if not for_clients:
                raise HTTPException(403, "The client key allows recommend, similar, rank and events. Use the API key.")
