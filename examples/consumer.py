"""Reads holue's decisions, and acts on each item's latest.

    python consumer.py localhost:9092

Decisions can repeat and arrive in any order, so each id's greatest rank so far is kept.
"""

import json
import sqlite3
import sys
from collections.abc import Mapping
from typing import Any

from kafka import KafkaConsumer

TABLE = (
    "create table if not exists items (id text primary key, item_at, revision, decided_at, action)"
)
KEEP_THE_GREATEST = """
insert into items values (:id, :item_at, :revision, :decided_at, :action)
on conflict (id) do update
set (item_at, revision, decided_at, action) = (:item_at, :revision, :decided_at, :action)
where (:item_at, :revision, :decided_at) > (item_at, revision, decided_at)
"""


def apply(database: sqlite3.Connection, decision: Mapping[str, Any]) -> bool:
    """Whether it outranks what was known. Times are UTC of one length, so they compare as text."""
    return database.execute(KEEP_THE_GREATEST, decision).rowcount > 0


def main(brokers: str, topic: str = "holue.decisions") -> None:
    database = sqlite3.connect("actions.db")
    database.execute(TABLE)
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=brokers,
        group_id="platform",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        isolation_level="read_committed",
    )
    while True:
        if records := [each for some in consumer.poll(1000).values() for each in some]:
            with database:
                for decision in (json.loads(record.value) for record in records):
                    if apply(database, decision):
                        # Act here.
                        print(json.dumps(decision["id"]), decision["action"], flush=True)
            consumer.commit()


if __name__ == "__main__":
    main(*sys.argv[1:])
