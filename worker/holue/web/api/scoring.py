"""Takes items: for a decision at once, or into the stream."""

import asyncio
import json
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from holue.messages import Decision, Item, ItemMessage
from holue.text.fields import Fields, dig
from holue.text.json_values import Unreadable, parse_json
from holue.web.batcher import SHORT_BYTES
from holue.web.guard import Anyone, Platform
from holue.web.site import Components, Site
from holue.web.threads import Busy
from holue_gallery.errors import Conflict, HolueError, Missing

T = TypeVar("T")

router = APIRouter(prefix="/v1", tags=["scoring"])
MAX_ITEMS = 1000  # in a call
ITEM = ItemMessage.model_json_schema()
ITEMS = {"anyOf": [ITEM, {"type": "array", "items": ITEM, "maxItems": MAX_ITEMS}]}
BODY = {"required": True, "content": {"application/json": {"schema": ITEMS}}}
MAX_ARRIVING = 64 << 20  # bytes, of all the long bodies that are still being sent
Galleries = Annotated[list[str] | None, Query(description="Score against these alone; repeatable.")]


class Accepted(BaseModel):
    ids: list[str | None] = Field(description="Each item's id, or null if it was skipped.")


@router.post(
    "/score", openapi_extra={"requestBody": BODY}, response_model=Decision | list[Decision | None]
)
async def score(request: Request, site: Site, _: Anyone, gallery: Galleries = None) -> Any:
    """Decide on one item, or on an array of them. Nothing is stored, published or queued.

    An item that `skip_textless` skips gets null in an array, and the status 204 alone. While too
    many texts wait to be scored, the answer is 429, with the header Retry-After.
    """
    body = await read_body(request, site)

    def read() -> tuple[list[Item], list[bool] | None]:
        chosen, found = served(site, gallery or []), parse_body(body)
        items = _each(found, lambda one: as_item(one, site.settings.fields.suited_to(one)))
        skipped = [not item for item in items] if isinstance(found, list) else None
        return [replace(item, galleries=chosen) for item in items if item], skipped

    decisions, skipped = await decide_as_json(request, site, len(body), read)
    if skipped is not None:
        in_order = iter(decisions)
        answer = b"[%b]" % b",".join(b"null" if each else next(in_order) for each in skipped)
    elif decisions:
        answer = decisions[0]
    else:
        return Response(status_code=204)
    return Response(answer, media_type="application/json")


@router.post("/items", openapi_extra={"requestBody": BODY}, status_code=202)
async def send_items(request: Request, site: Site, _: Platform) -> Accepted:
    """Put one item, or an array of them, on the stream. If one is unreadable, none is sent.

    An item without an id is given one. Its decision comes on the decisions topic, or by webhook.
    """
    body, fields = await read_body(request, site), site.settings.fields
    if site.settings.value_format != "json":
        raise Conflict("the workers read plain text, since value_format is text")

    def record(found: dict[str, Any]) -> tuple[bytes, bytes] | None:
        if fields.suited_to(found).texts != fields.texts:  # or skip_textless would hide it
            raise Unreadable(f"it has `text`, and the workers read `{site.settings.text_field}`")
        if not (item := as_item(found, fields)):
            return None
        named = found | {fields.id: item.id} if dig(found, fields.id) in (None, "") else found
        return item.id.encode(), json.dumps(named, ensure_ascii=False).encode()

    def send() -> Accepted:
        records = _each(parse_body(body), record)
        site.sender.send([*filter(None, records)])
        return Accepted(ids=[each and each[0].decode() for each in records])

    return await site.threads["items to send"].run(send)


def served(site: Components, names: Sequence[str]) -> tuple[str, ...]:
    """These galleries, if the service has them."""
    if names and (missing := {*names} - {each.gallery for each in site.scorer.watcher.refresh()}):
        raise Missing(f"this service has no gallery {min(missing)[:64]} with a class")
    return tuple(names)


async def read_body(request: Request, site: Components) -> bytearray:
    """A call that is still being sent holds no place in a lane, so a stalled one blocks nobody."""
    batcher, body = site.batcher, bytearray()
    batcher.lane(int(request.headers.get("content-length", 0))).check_room()
    try:
        async for chunk in request.stream():
            body += chunk
            batcher.arriving += len(chunk)
            if len(body) > SHORT_BYTES and batcher.arriving > MAX_ARRIVING:
                raise Busy("texts to score")
    finally:
        batcher.arriving -= len(body)
    return body


async def decide(
    request: Request, site: Components, size: int, read: Callable[[], tuple[Sequence[Item], T]]
) -> tuple[list[Decision], T]:
    """As `decide_as_json`, for a caller that looks into the decisions."""
    decisions, rest = await decide_as_json(request, site, size, read)
    return list(map(Decision.model_validate_json, decisions)), rest


async def decide_as_json(
    request: Request, site: Components, size: int, read: Callable[[], tuple[Sequence[Item], T]]
) -> tuple[list[bytes], T]:
    """For a request that has arrived whole, with `size` bytes. It is `read` if there is room.

    That gives its items, and whatever else the caller needs of it, which is passed back.
    """
    with (lane := site.batcher.lane(size)).holding(size):
        items, rest = await run_in_threadpool(read)
        decided = asyncio.create_task(lane.decide(items))
        gone = asyncio.create_task(_until_gone(request))
        try:
            await asyncio.wait([decided, gone], return_when=asyncio.FIRST_COMPLETED)
            if not decided.done():
                raise ClientDisconnect
            return decided.result(), rest
        except HolueError as error:
            raise Conflict(str(error)) from error
        finally:
            decided.cancel()
            gone.cancel()


def parse_body(body: bytearray) -> Any:
    """Read as a worker reads a record, so that both take the same items."""
    try:
        return parse_json(body.decode("utf-8-sig"))
    except (Unreadable, UnicodeDecodeError) as error:
        raise HolueError(f"the body cannot be read: {error}") from error


def as_item(found: dict[str, Any], fields: Fields) -> Item | None:
    id_ = uuid.uuid4().hex
    return fields.read(found, id_, id_, datetime.now(UTC))


def _each(found: Any, read: Callable[[dict[str, Any]], T]) -> list[T]:
    """Of an array's objects, or of the one object."""
    is_array, results = isinstance(found, list), list[T]()
    if is_array and len(found) > MAX_ITEMS:
        raise HolueError(f"a call takes at most {MAX_ITEMS:,} items")
    for one in found if is_array else [found]:
        try:
            if not isinstance(one, dict):
                raise Unreadable("not a JSON object")
            results.append(read(one))
        except Unreadable as error:
            raise HolueError(f"item {len(results)}: {error}" if is_array else str(error)) from error
    return results


async def _until_gone(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
