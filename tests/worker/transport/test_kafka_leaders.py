"""A partition's leader moves while every broker stays up, as when one has come back."""

import random
from contextlib import ExitStack, closing

from kafka import KafkaProducer, TopicPartition

from faults.cluster import ITEMS, Brokers
from holue.settings import Settings
from holue.transport.contract import Place
from holue.transport.lookup import Lookup
from servers import until


def test_offsets_are_asked_of_the_new_leader(kafka, tmp_path):
    with ExitStack() as stack:  # `kafka` has made sure that there is Java
        brokers = Brokers(tmp_path, stack, random.Random(0), 2)
        brokers.create_items(1)
        with closing(KafkaProducer(bootstrap_servers=brokers.address)) as producer:
            producer.send(ITEMS, b"a post").get(30)
        lookup = stack.enter_context(closing(Lookup(Settings(brokers=brokers.address), None)))
        assert [each.value for each in lookup.read([Place(0, 0)])] == [b"a post"]

        (other,) = {1, 2} - {brokers.partitions()[0]["leader_id"]}
        moved = {TopicPartition(ITEMS, 0): [other]}
        brokers.ask(lambda admin: admin.alter_partition_reassignments(moved))
        until(lambda: brokers.partitions()[0]["leader_id"] == other)
        assert [each.value for each in lookup.read([Place(0, 0)])] == [b"a post"]
