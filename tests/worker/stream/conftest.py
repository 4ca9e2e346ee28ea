from contextlib import closing

import pytest

from streams import KafkaStream, RedisStream


@pytest.fixture
def kafka(broker, store, prefix):
    with closing(KafkaStream(store, prefix, broker.address)) as stream:
        yield stream


@pytest.fixture
def redis_stream(redis, store, prefix):
    return RedisStream(store, prefix, redis)


@pytest.fixture(params=["kafka", "redis_stream"])
def stream(request):
    stream = request.getfixturevalue(request.param)
    stream.create()
    return stream
