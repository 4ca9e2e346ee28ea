"""Redis's append-only file, which has every text that was written until it is rewritten."""

import time
from typing import Any

from redis import ResponseError

from holue.admin.erasing.job import StorePart
from holue_gallery.errors import HolueError

PLACE = "append-only file"
PATIENCE = 10  # seconds
FORBIDDEN = "Redis would not rewrite its append-only file, which keeps the text until it does."


def rewrite(redis: Any, part: StorePart) -> None:
    """The part is done once a rewrite that began after its first call has ended."""
    deadline = time.monotonic() + PATIENCE
    try:
        done = _is_rewritten(redis, part)
        while not done and time.monotonic() < deadline:
            time.sleep(0.02)
            done = _is_rewritten(redis, part)
    except ResponseError:  # the server's operator forbids it
        done, part.remains = True, FORBIDDEN
    part.done, part.waiting = done, None if done else "Redis is still rewriting it"


def _is_rewritten(redis: Any, part: StorePart) -> bool:
    state = redis.info("persistence")
    if not state.get("aof_enabled"):
        return True
    part.mark = part.mark or {"rewrites": state["aof_rewrites"]}  # how many Redis has begun
    if state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"]:
        return False
    has_ended = state["aof_rewrites"] > part.mark["rewrites"]
    if has_ended and state["aof_last_bgrewrite_status"] == "ok":
        return True
    part.mark = {"rewrites": state["aof_rewrites"]}  # a restart of Redis puts the count back
    if has_ended:
        raise HolueError("Redis failed to rewrite it; its log says why")
    try:
        redis.bgrewriteaof()
    except ResponseError as error:
        if "in progress" not in str(error):  # another has asked a moment sooner
            raise
    return False
