"""Recent samples of traffic, for previews, and the verdicts on those that were spot-checked."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from holue.review.items import Delivery, QueuedContent
from holue.review.storage.keys import Keys
from holue.review.storage.queued_texts import TextKeys

KEPT = 2000  # samples, and verdicts on them: the latest
LARGEST = 50_000  # bytes: previews do without a longer text


class Samples:
    def __init__(self, keys: Keys, texts: TextKeys) -> None:
        self._key, self._redis, self._texts = keys, keys.redis, texts

    def keep(self, deliveries: Sequence[Delivery]) -> list[Delivery]:
        """Gives those that were recent enough to be kept."""
        key, pipeline, kept = self._key, self._redis.pipeline(), []
        self._texts.index((each.record for each in deliveries), queued=False)
        for each in deliveries:
            id_, at = each.record.decision_id, each.record.decided_at.timestamp()
            life = round(at + key.retention - key.clock())
            if life <= 0:
                continue
            kept.append(each)
            content = each.content.model_dump_json().encode()
            if len(content) <= LARGEST:
                pipeline.set(key("sample", id_), content, ex=life)
                pipeline.zadd(key("samples"), {id_: at})
        *_, dropped = pipeline.zrange(key("samples"), 0, -KEPT - 1).execute()
        if dropped:
            pipeline.unlink(*(key("sample", each.decode()) for each in dropped))
            pipeline.zrem(key("samples"), *dropped).execute()
        return kept

    def recent(self, most: int) -> list[QueuedContent]:
        ids = self._redis.zrevrange(self._key("samples"), 0, most - 1)
        found = self._redis.mget([self._key("sample", id_.decode()) for id_ in ids]) if ids else []
        return [QueuedContent.model_validate_json(each) for each in found if each]

    def verdicts(self, since: float = 0) -> dict[str, list[Any]]:
        """By gallery: for each, the p_error, the label that was given and the right one."""
        found = {k: json.loads(v) for k, v in self._redis.hgetall(self._key("measured")).items()}
        latest = sorted(found, key=lambda id_: -found[id_]["at"])
        if old := latest[KEPT:]:
            self._redis.hdel(self._key("measured"), *old)
        by_gallery = defaultdict(list)
        for verdict in (found[id_] for id_ in latest[:KEPT] if found[id_]["at"] >= since):
            for gallery, facts in verdict["galleries"].items():
                by_gallery[gallery].append(facts)
        return by_gallery
