"""A decision at once."""

import uuid
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request

from holue.messages import Decision, ItemMessage
from holue.text.json_values import Unreadable, parse_object, read_item_fields
from holue.web.guard import Anyone
from holue.web.site import Site
from holue_gallery.errors import Conflict, HolueError

router = APIRouter(prefix="/v1", tags=["scoring"])
BODY = {
    "required": True,
    "content": {"application/json": {"schema": ItemMessage.model_json_schema()}},
}


async def _fields(request: Request, _: Anyone) -> dict[str, Any]:
    """Read as a worker reads a record, so that both take the same items."""
    try:
        return parse_object((await request.body()).decode("utf-8-sig"))
    except (Unreadable, UnicodeDecodeError) as error:
        raise HolueError(f"the body cannot be read: {error}") from error


@router.post("/score", openapi_extra={"requestBody": BODY})
def score(site: Site, fields: Annotated[dict[str, Any], Depends(_fields)]) -> Decision:
    """Decide on one item. Nothing is stored or published: a `pending` one is not queued."""
    id_ = uuid.uuid4().hex
    try:
        item = read_item_fields(fields, id_, id_, datetime.now(UTC))
    except Unreadable as error:
        raise HolueError(str(error)) from error
    try:
        return site.scorer.decide([item])[0]
    except HolueError as error:
        raise Conflict(str(error)) from error
