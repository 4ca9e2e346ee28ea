"""The erasures in Redis. docs/erasing.md lists the keys. All of this works when Redis is full."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from holue.admin.erasing.job import FORMAT, ErasureJob, describe
from holue.consumers.runner import holding
from holue.erasure.contract import Erasure
from holue.erasure.refusals import authors_erased_at
from holue.records.contents import PREFIXES, recorded_prefixes
from holue.redis.turn import Turn
from holue_gallery.contents import text_id
from holue_gallery.errors import Conflict, HolueError, Missing

JOB, LEASE = "holue:erasure:{}", "holue:erasure:{}:lease"
OPEN, DONE = "holue:erasures:open", "holue:erasures:done"
LEASE_SECONDS = 15  # after which another process takes over from one that was killed
KEPT_SECONDS = 90 * 86400  # of one that is done
LISTED = 100  # of those
# KEYS: the job, its lease, OPEN, DONE. ARGV: the holder, the id, the time and the job; and if it
# is done, its life in seconds and how many are listed.
SAVE = """#!lua flags=allow-oom
if redis.call('GET', KEYS[2]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[4])
redis.call('ZADD', KEYS[3], ARGV[3], ARGV[2])
if ARGV[5] then
  redis.call('EXPIRE', KEYS[1], ARGV[5])
  redis.call('ZREM', KEYS[3], ARGV[2])
  redis.call('ZADD', KEYS[4], ARGV[3], ARGV[2])
  redis.call('ZREMRANGEBYRANK', KEYS[4], 0, -ARGV[6] - 1)
end
return 1
"""


class Lease(Turn):
    """The turn to work on one erasure. Only its holder can save the job."""

    def __init__(self, redis: Any, id_: str) -> None:
        super().__init__(redis, LEASE.format(id_), LEASE_SECONDS)

    def save(self, job: ErasureJob) -> None:
        keys = JOB.format(job.id), self.key, OPEN, DONE
        stored = (job.without_names() if job.done else job).model_dump_json()
        ending = (KEPT_SECONDS, LISTED) if job.done else ()
        if not self._redis.eval(SAVE, 4, *keys, self.holder, job.id, job.at, stored, *ending):
            raise Conflict(f"the erasure {job.id} was interrupted; a review service completes it")


class StoredErasures:
    def __init__(self, redis: Any) -> None:
        self._redis = redis

    def now(self) -> float:
        """By Redis's clock, which also dates the entries of its streams."""
        seconds, microseconds = self._redis.time()
        return seconds + microseconds / 1e6

    def get(self, id_: str) -> ErasureJob:
        stored = self._redis.get(JOB.format(id_)) if id_.isalnum() else None
        if stored is None:
            raise Missing("there is no such erasure; one that is done is known for 90 days")
        if json.loads(stored)["format"] > FORMAT:
            raise HolueError(f"the erasure {id_} has a newer format; upgrade holue")
        return ErasureJob.model_validate_json(stored)

    def open_ids(self) -> list[str]:
        """Oldest first."""
        return [each.decode() for each in self._redis.zrange(OPEN, 0, -1)]

    def latest(self) -> list[ErasureJob]:
        """All that are open, and then the latest that are done."""
        since = self.now() - KEPT_SECONDS
        done = self._redis.zrevrangebyscore(DONE, "+inf", since)
        return [*map(self.get, [*self.open_ids(), *(each.decode() for each in done)])]

    @contextmanager
    def leased(self, id_: str) -> Iterator[Lease | None]:
        """None if another process is at work on it."""
        lease = Lease(self._redis, id_)
        with holding(lease) as is_ours:
            yield lease if is_ours else None

    def left_by_earlier_release(self) -> Iterator[ErasureJob]:
        """What waits in the records' own lists. An entry leaves once its job has been taken."""
        for prefix in recorded_prefixes(self._redis):
            key = f"{PREFIXES}:{prefix}:erasures"
            for stored in self._redis.smembers(key):
                asked = json.loads(stored)
                named = {name: {*asked[name]} for name in ("ids", "hashes", "found", "authors")}
                yield ErasureJob(
                    id=text_id(prefix + stored.decode())[:16],
                    at=authors_erased_at(self._redis, named["authors"]) or self.now(),
                    by="an earlier release",
                    about=describe(Erasure(named["ids"], authors=named["authors"]), 0) or "texts",
                    prefix=prefix,
                    **named,
                )
                self._redis.srem(key, stored)

    def add(self, job: ErasureJob) -> None:
        """Unless it is there already."""
        with self.leased(job.id) as lease:
            if lease is None:
                raise Conflict(f"another process is taking the erasure {job.id} in")
            if not self._redis.exists(JOB.format(job.id)):
                lease.save(job)
