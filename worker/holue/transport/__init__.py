"""Kafka and Redis Streams, behind one contract."""
