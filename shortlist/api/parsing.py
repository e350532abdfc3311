"""From bytes to a checked request, or to an error that names the field and never echoes its value."""

import json
from collections.abc import Iterator
from urllib.parse import parse_qsl

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from shortlist.api.access import Headers
from shortlist.api.schemas import MAX_BODY, MAX_ROWS, NewEvent
from shortlist.errors import BadInputError

TOO_LARGE = f"A body takes up to {MAX_BODY >> 20} MiB, and a write up to {MAX_ROWS:,} rows. Send smaller batches."
BATCHES = (("events",), ("items",), ("users",))
FAULTS_SHOWN = 5


async def read_body(headers: Headers, receive: Receive) -> bytes:
    # A form on another site's page can post any other type without asking first.
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
        raise BadInputError("Send the body as JSON, with `Content-Type: application/json`.")
    if int(headers.get(b"content-length", 0)) > MAX_BODY:
        raise HTTPException(413, TOO_LARGE)
    parts, size = [], 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        parts.append(message["body"])
        size += len(parts[-1])
        if size > MAX_BODY:
            raise HTTPException(413, TOO_LARGE)
        if not message["more_body"]:
            return b"".join(parts)


def parse(schema: type[BaseModel], body: bytes | None, query: bytes) -> BaseModel:
    try:
        if body is None:
            return schema.model_validate(fields_of(query))
        if query:
            raise BadInputError("A POST takes its fields in the body, not in the URL.")
        return schema.model_validate_json(body)
    except ValidationError as error:
        faults = error.errors(include_url=False, include_context=False, include_input=False)[:FAULTS_SHOWN]
    if any(fault["type"] == "too_long" and fault["loc"] in BATCHES for fault in faults):
        raise HTTPException(413, TOO_LARGE)
    if body and faults[0]["type"] == "json_invalid":
        refuse_surrogates(body)
    raise BadInputError(" ".join(describe(fault, schema) for fault in faults))


def describe(fault: ErrorDetails, schema: type[BaseModel]) -> str:
    place, message = ".".join(map(str, fault["loc"]))[:200] or "body", fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        # An event is the only row with fixed fields.
        fields = (schema if len(fault["loc"]) == 1 else NewEvent).model_fields
        message = f"there is no such field. This call takes {', '.join(fields) or 'none'} here"
    return f"{place}: {message}."


def fields_of(query: bytes) -> dict[str, str]:
    fields: dict[str, str] = {}
    for name, value in parse_qsl(query.decode(errors="surrogateescape"), True, errors="surrogateescape"):
        if name in fields:
            raise BadInputError(f"{name}: the query gives this field twice.")
        fields[name] = value
    for place in broken_texts(fields, ()):
        raise BadInputError(f"{place}: this is not valid UTF-8.")
    return fields


def refuse_surrogates(body: bytes) -> None:
    """The fast parser gives only a column for half a surrogate pair. The standard one lets us name the field."""
    try:
        place = next(broken_texts(json.loads(body), ()), None)
    except (ValueError, RecursionError):
        return
    if place:
        raise BadInputError(f"{place}: this text holds a lone surrogate, so it is not valid Unicode.")


def broken_texts(value: object, place: tuple[object, ...]) -> Iterator[str]:
    if isinstance(value, str):
        if value.encode(errors="replace").decode() != value:
            yield ".".join(map(str, place))
    elif isinstance(value, dict | list):
        for name, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from broken_texts(name, (*place, name))
            yield from broken_texts(part, (*place, name))
