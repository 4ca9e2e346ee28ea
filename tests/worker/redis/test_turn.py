from holue.consumers.runner import holding
from holue.redis.turn import Turn
from servers import until


def test_one_holder_has_the_turn_until_it_gives_it_up(redis):
    first, second = Turn(redis, "turn", 60), Turn(redis, "turn", 60)
    assert [first.take(), second.take(), first.take()] == [True, False, True]
    second.give_up()
    assert not second.take()
    first.give_up()
    assert second.take()


def test_a_turn_that_has_lapsed_is_not_renewed(redis):
    """Another may have finished the work meanwhile."""
    turn = Turn(redis, "turn", 60)
    turn.take()
    redis.delete("turn")
    turn.renew()
    assert not redis.exists("turn")


def test_a_turn_that_nobody_renews_comes_once_in_its_time(redis):
    assert [Turn(redis, "turn", 60).take() for _ in range(2)] == [True, False]
    assert 50 < redis.ttl("turn") <= 60


def test_it_shares_a_key_with_the_locks_of_earlier_releases(redis):
    lock, turn = redis.lock("turn", 60), Turn(redis, "turn", 60)
    assert lock.acquire(blocking=False) and not turn.take()
    lock.release()
    assert turn.take() and not lock.acquire(blocking=False)


def test_it_works_when_redis_is_full(redis):
    turn = Turn(redis, "turn", 60)
    redis.config_set("maxmemory", 1)
    try:
        assert turn.take() and turn.take()
        turn.give_up()
        assert not redis.exists("turn")
    finally:
        redis.config_set("maxmemory", 0)


def test_a_held_turn_is_renewed_until_the_block_ends(redis):
    with holding(Turn(redis, "turn", 3)) as is_ours:
        with holding(Turn(redis, "turn", 3)) as is_theirs:
            assert is_ours and not is_theirs
        assert redis.persist("turn")
        until(lambda: redis.pttl("turn") > 0)
    assert not redis.exists("turn")
