"""Hands each of the user's Kafka options to the clients that know it."""

import json
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from pydantic import ImportString, TypeAdapter

from holue_gallery.errors import HolueError

CLIENTS = KafkaAdminClient, KafkaConsumer, KafkaProducer
DEFAULTS = {
    "client_id": "holue",
    "allow_auto_create_topics": False,  # or a mistyped topic would look idle
    "auto_offset_reset": "earliest",
    "enable_auto_commit": False,
    "isolation_level": "read_committed",
    # A dead member's partitions wait for the first, and the others hear of it within the second.
    "session_timeout_ms": 12_000,
    "heartbeat_interval_ms": 1000,
    "fetch_max_wait_ms": 100,  # a fetch that waits on one partition holds up the broker's others
    # When a leader has moved, kafka-python 3.0 asks the old one for offsets until this has passed.
    "metadata_max_age_ms": 3000,
    "metrics_enabled": False,
    "batch_size": 512 * 1024,  # a partition takes one batch for each round trip
}
RESERVED = {
    "bootstrap_servers": "use --brokers",
    "group_id": "use --group",
    "enable_auto_commit": "offsets are committed only after their outputs are stored",
    "transactional_id": "--exactly-once gives each worker its own",
    **{
        f"{part}_{way}": "the worker handles bytes"
        for part in ("key", "value")
        for way in ("serializer", "deserializer")
    },
}
# Given as `module:name`.
OBJECTS = {
    "kafka_client", "metric_reporters", "partition_assignment_strategy", "partitioner", "selector",
    "socket_options", "sasl_oauth_token_provider", "ssl_context",
}  # fmt: skip


def client_options(client: Any, brokers: str, given: Mapping[str, Any]) -> dict[str, Any]:
    options = DEFAULTS | dict(map(_read, given.items()))
    if str(options.get("acks")) in ("0", "1"):
        raise HolueError("the Kafka option acks must be all, or outputs could be lost unnoticed")
    if options.get("sasl_mechanism") == "AWS_MSK_IAM" and not find_spec("botocore"):
        raise HolueError("AWS_MSK_IAM needs the package botocore; install it beside holue")
    known = {name: value for name, value in options.items() if name in client.DEFAULT_CONFIG}
    return known | {"bootstrap_servers": [address.strip() for address in brokers.split(",")]}


def _read(option: tuple[str, Any]) -> tuple[str, Any]:
    name, value = option[0].lower().replace(".", "_").replace("-", "_"), option[1]
    defaults = [client.DEFAULT_CONFIG[name] for client in CLIENTS if name in client.DEFAULT_CONFIG]
    if not defaults:
        raise HolueError(f"kafka-python has no option {name}")
    if name in RESERVED:
        raise HolueError(f"the Kafka option {name} cannot be set: {RESERVED[name]}")
    if not isinstance(value, str) or (name, value) == ("acks", "all"):
        return name, value
    try:
        if name in OBJECTS:
            return name, TypeAdapter(ImportString).validate_python(value)
        if isinstance(defaults[0], int | float) or name.endswith("_bytes"):
            return name, json.loads(value.lower())
    except ValueError as error:
        raise HolueError(f"the Kafka option {name} cannot be {value!r}") from error
    return name, value
