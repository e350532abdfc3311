"""The table of calls under /v1. The gate dispatches from it, and the OpenAPI document is generated from it."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar, get_type_hints

from pydantic import BaseModel

Handler = Callable[..., Awaitable[object]]
H = TypeVar("H", bound=Handler)


class Call(NamedTuple):
    """A handler takes the service and a `request`, whose type is the schema of the body or the query."""

    name: str  # such as "POST /v1/recommend"
    handler: Handler
    request: type[BaseModel]
    answer: Any
    for_clients: bool  # whether the client key allows it


CALLS: dict[str, dict[str, Call]] = {}  # by path and method


def call(name: str, for_clients: bool = False) -> Callable[[H], H]:
    def register(handler: H) -> H:
        method, path = name.split()
        types = get_type_hints(handler)
        CALLS.setdefault(path, {})[method] = Call(name, handler, types["request"], types["return"], for_clients)
        return handler

    return register
