"""What holue needs of its topics on a Kafka cluster, and how Kafka's errors are told."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from kafka import errors
from kafka.admin import ConfigResource

from holue.settings import Topics
from holue.transport.contract import Interrupted
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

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


@contextmanager
def explained(what: str) -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        kind = HolueError if isinstance(error, LASTING) else Interrupted
        raise kind(f"{what}: {error}") from error


def create_outputs(admin: Any, topics: Topics) -> None:
    """Those that are missing, with as many partitions and replicas as the input has."""
    existing = set(admin.list_topics())
    options: dict[str, Any] = {"configs": {"cleanup.policy": "delete"}}
    if topics.items in existing:
        (described,) = admin.describe_topics([topics.items])
        options["num_partitions"] = len(partitions := described["partitions"])
        options["replication_factor"] = min(len(each["replica_nodes"]) for each in partitions)
    for topic in topics[1:]:
        if topic not in existing:
            with suppress(errors.TopicAlreadyExistsError):  # another worker was quicker
                admin.create_topics({topic: options})
                log.info("created the topic %s", topic)
    admin.wait_for_topics(list(topics[1:]))


def size_limits(admin: Any, outputs: Sequence[str]) -> dict[str, int]:
    """Refuses a compacted topic."""
    wanted = ["cleanup.policy", "max.message.bytes"]
    resources = [ConfigResource("TOPIC", topic, wanted) for topic in outputs]
    configs = admin.describe_configs(resources, config_filter="all")["topic"]
    for topic in outputs:
        if "cleanup.policy" not in configs.get(topic, {}):
            raise HolueError(f"cannot read the settings of {topic}; grant DescribeConfigs on it")
        if "compact" in configs[topic]["cleanup.policy"]["value"]:
            raise HolueError(
                f"the topic {topic} is compacted, which would drop verdicts and reject records "
                "without a key; set its cleanup.policy to delete"
            )
    return {topic: int(configs[topic]["max.message.bytes"]["value"]) for topic in outputs}
