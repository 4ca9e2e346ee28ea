"""How far one of the service's consumer groups has read. Asking does not join the group."""

from contextlib import closing

from kafka import KafkaConsumer
from kafka.structs import TopicPartition

from holue.settings import Settings, Source
from holue.transport.kafka_options import client_options
from holue.transport.kafka_reader import ASK_MS
from holue.transport.kafka_topics import explained


def committed_since(settings: Settings, source: Source, since: int) -> dict[int, range]:
    """By partition, the offsets that it has committed, from the time `since` in milliseconds."""
    topic, group = getattr(settings.topics, source), settings.group_of(source)
    options = client_options(KafkaConsumer, settings.brokers or "", settings.kafka)
    with (
        explained(f"cannot tell how far {group} has read"),
        closing(KafkaConsumer(group_id=group, **options)) as consumer,
    ):
        partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic) or ()]
        ends = {each: consumer.committed(each, timeout_ms=ASK_MS) for each in partitions}
        firsts = consumer.offsets_for_times(dict.fromkeys(partitions, since), ASK_MS)
    return {
        each.partition: range(min(firsts[each].offset, end) if firsts[each] else end, end)
        for each, end in ends.items()
        if end is not None
    }
