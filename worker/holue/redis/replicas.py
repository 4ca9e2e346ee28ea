"""How many replicas must have a write before it counts, if the URL does not say."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from redis import ResponseError

SILENT_SECONDS = 2  # a live replica reports to its primary every second
MISSED_SECONDS = 10  # for which one that has gone is still counted
# Its offset is 0 until it has loaded its first copy.
REPLICA = re.compile(rb"state=online,offset=[1-9]\d*,lag=(\d+)")
HISTORY = re.compile(rb"master_replid:(\w+)")  # a server that is promoted gets a new one


def count_replicas(ask: Callable[..., Any]) -> int:
    """Those that follow this server, or did a moment ago. `ask` sends it one command.

    A replica that is promoted looks to its old primary like one that has died, and what that
    primary takes from then on is lost. So one that has gone is counted until a failover would have
    led elsewhere. The count is kept on the server, where a process that has just started finds it.
    """
    info = ask("INFO", "replication")
    history = HISTORY.search(info)
    if not history or b"repl_backlog_active:1" not in info:  # it has had none for an hour
        return 0
    live = sum(int(lag) <= SILENT_SECONDS for lag in REPLICA.findall(info))
    key = b"holue:replicas:" + history[1]
    lately = int(ask("GET", key) or 0)
    if live and live >= lately:
        with suppress(ResponseError):  # a full Redis
            ask("SET", key, live, "EX", MISSED_SECONDS)
    return max(live, lately)
