"""Recognises near-copies among the items that arrive for review within an hour or two."""

import uuid
from collections.abc import Sequence

import numpy as np

from holue.review.queue import Queue
from holue.text.normalise import normalise
from holue_gallery import nearcopy

BANDS = 12  # of the index's, to save memory: copies that share 70% are found 96% of the time
LONGEST = 2000  # characters
HOUR = 3600


def find_families(queue: Queue, texts: Sequence[str | None]) -> list[str | None]:
    """For each text, an id that its near-copies share."""
    hour, redis = int(queue.clock() // HOUR), queue.redis
    pieces = {t: nearcopy.shingles(normalise(t)) for t in texts if t and len(t) <= LONGEST}
    if not pieces:
        return [None] * len(texts)
    bands = {
        text: [band.to_bytes(8) for band in nearcopy.bands(shingles)[:BANDS]]
        for text, shingles in pieces.items()
    }
    wanted = list({band for each in bands.values() for band in each})
    known: dict[bytes, str] = {}
    for bucket in hour - 1, hour:
        found = redis.hmget(queue.key("bands", str(bucket)), wanted)
        known |= {band: each.decode() for band, each in zip(wanted, found, strict=True) if each}
    names, pipeline = list(set(known.values())), redis.pipeline(transaction=False)
    for name in names:
        pipeline.hget(queue.key("family", name), "shingles")
    founders = {
        n: np.frombuffer(s, "<u4") for n, s in zip(names, pipeline.execute(), strict=True) if s
    }

    families: dict[str | None, str] = {}
    for text, shingles in pieces.items():
        near = {known.get(band, "") for band in bands[text]} & founders.keys()
        family = next((n for n in sorted(near) if nearcopy.similarity(shingles, founders[n])), None)
        if family is None:
            founders[family := uuid.uuid4().hex[:12]] = shingles
            known |= (new := dict.fromkeys(bands[text], family))
            pipeline.hset(queue.key("bands", str(hour)), mapping=new)
            pipeline.hset(queue.key("family", family), "shingles", shingles.astype("<u4").tobytes())
            pipeline.expire(queue.key("family", family), 2 * HOUR)
        families[text] = family
    pipeline.expire(queue.key("bands", str(hour)), 2 * HOUR).execute()
    return [families.get(text) for text in texts]
