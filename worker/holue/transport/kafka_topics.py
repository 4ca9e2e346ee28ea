"""What holue needs of its topics on a Kafka cluster, and how Kafka's errors are told."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kafka import errors
from kafka.admin import ConfigResource

from holue.settings import Topics
from holue.transport.contract import Interrupted
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

USUAL_LIMIT = 1_000_000  # bytes: under the defaults of Kafka and of Event Hubs
# Waiting does not mend these.
LASTING = (
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.KafkaConfigurationError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.InvalidRecordError,
    errors.InvalidTopicError,
    errors.UnsupportedVersionError,
    errors.UnsupportedCodecError,
    errors.PolicyViolationError,
)
UNSUPPORTED = errors.IncompatibleBrokerVersion, errors.UnsupportedVersionError
UNTOLD = (
    "Grant DescribeConfigs if the broker has it. Without it, make sure that the topic is not "
    f"compacted, and set the Kafka option max_request_size if it takes under {USUAL_LIMIT:,} bytes."
)


@contextmanager
def explained(what: str) -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        kind = HolueError if isinstance(error, LASTING) else Interrupted
        raise kind(f"{what}: {error}") from error


def partitions_of(admin: Any, topic: str) -> list[dict[str, Any]]:
    """Empty if it does not exist. A listing of all topics would hide one that is forbidden."""
    (described,) = admin.describe_topics([topic])
    if described["error_code"] == errors.TopicAuthorizationFailedError.errno:
        raise HolueError(f"Kafka denies this user the topic {topic}; grant Read or Write on it")
    return described["partitions"]


def create_outputs(admin: Any, topics: Topics) -> None:
    """Those that are missing, with as many partitions and replicas as the input has."""
    options: dict[str, Any] = {"configs": {"cleanup.policy": "delete"}}
    partitions = partitions_of(admin, topics.items)
    if partitions:
        options["num_partitions"] = len(partitions)
        options["replication_factor"] = min(len(each["replica_nodes"]) for each in partitions)
    for topic in (each for each in topics[1:] if not partitions_of(admin, each)):
        try:
            admin.create_topics({topic: options})
            log.info("created the topic %s", topic)
        except errors.TopicAlreadyExistsError:
            pass  # another worker was quicker
        except (errors.AuthorizationError, *UNSUPPORTED) as error:
            raise HolueError(f"holue may not create the topic {topic}; create it first") from error
    admin.wait_for_topics(list(topics[1:]))


def size_limit(admin: Any, topic: str) -> int | None:
    """None if the broker does not tell the topic's settings. Refuses a compacted topic."""
    wanted = ["cleanup.policy", "max.message.bytes"]
    try:
        found = admin.describe_configs(
            [ConfigResource("TOPIC", topic, wanted)], config_filter="all"
        )
    except UNSUPPORTED:
        return None
    told = {name: each["value"] for name, each in found.get("topic", {}).get(topic, {}).items()}
    if "compact" in (told.get("cleanup.policy") or ""):
        raise HolueError(
            f"the topic {topic} is compacted, which would drop verdicts and reject records "
            "without a key; set its cleanup.policy to delete"
        )
    return int(told.get("max.message.bytes") or 0) or None


def size_limits(admin: Any, outputs: Sequence[str], presumed: int | None) -> dict[str, int]:
    found, presumed = {each: size_limit(admin, each) for each in outputs}, presumed or USUAL_LIMIT
    untold = [topic for topic, size in found.items() if not size]
    if untold:
        log.warning("cannot read the settings of %s. %s", ", ".join(untold), UNTOLD)
    return {topic: size or presumed for topic, size in found.items()}
