"""Where the workers' consumer group stands in the items topic. Asking does not join it."""

from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer
from kafka.admin import OffsetSpec
from kafka.structs import TopicPartition

from holue.settings import Settings
from holue.transport.kafka_options import client_options
from holue.transport.kafka_topics import explained, partitions_of

ASK_MS = 10_000  # for an answer from the broker


class GroupPositions:
    """It connects when it is first used. One thread uses it."""

    def __init__(self, settings: Settings) -> None:
        self._topic, self._group = settings.topics.items, settings.group
        given = settings.brokers or "", settings.kafka
        self._options = client_options(KafkaAdminClient, *given)
        reset = client_options(KafkaConsumer, *given)["auto_offset_reset"]
        self._unread_from = OffsetSpec.LATEST if reset == "latest" else OffsetSpec.EARLIEST
        self._admin: Any = None

    def read(self) -> dict[int, int]:
        """By partition, the offset at which a worker would go on."""
        with explained(f"cannot ask how far {self._group} has read"):
            self._admin = self._admin or KafkaAdminClient(**self._options)
            count = len(partitions_of(self._admin, self._topic))
            partitions = [TopicPartition(self._topic, number) for number in range(count)]
            return {each.partition: found.offset for each, found in self._of(partitions).items()}

    def close(self) -> None:
        admin, self._admin = self._admin, None
        if admin:
            admin.close()

    def _of(self, partitions: list[TopicPartition]) -> dict[TopicPartition, Any]:
        if not partitions:
            return {}
        asked = self._admin.list_group_offsets({self._group: partitions})[self._group]
        committed = {each: found for each, found in asked.items() if found.offset >= 0}
        unread = {each: self._unread_from for each in partitions if each not in committed}
        if not unread:
            return committed
        return committed | self._admin.list_partition_offsets(unread, timeout_ms=ASK_MS)
