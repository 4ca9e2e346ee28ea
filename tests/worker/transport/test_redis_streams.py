from contextlib import closing

from galleries import HARMLESS


def test_an_entry_without_a_value_is_a_dead_letter_that_keeps_its_fields(
    redis_stream, redis, abuse
):
    redis.xadd(f"{redis_stream.prefix}.items", {"text": HARMLESS})
    with redis_stream.worker():
        (letter,) = redis_stream.expect("dead", 1)
    assert letter.headers["holue.cause"] == b"the record has no value"
    assert letter.headers["text"] == HARMLESS.encode()


def test_trimming_spares_what_any_group_has_not_finished(redis_stream, redis):
    name = f"{redis_stream.prefix}.decisions"
    for second in range(1, 6):
        redis.xadd(name, {"value": "old"}, id=f"{second}000-0")
    redis.xgroup_create(name, "ahead", id="$")
    redis.xgroup_create(name, "behind", id="0")
    redis.xreadgroup("behind", "reader", {name: ">"}, count=4)
    redis.xack(name, "behind", "1000-0", "2000-0", "4000-0")
    with closing(redis_stream.transport(redis_stream.settings())) as transport:
        transport.poll(1, 0.01)
    assert [id_ for id_, _ in redis.xrange(name)] == [b"3000-0", b"4000-0", b"5000-0"]
