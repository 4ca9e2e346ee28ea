"""Recognises near-copies among the items that arrive for review within an hour or two."""

import uuid
from collections.abc import Sequence

import numpy as np

from holue.review.storage.keys import Keys
from holue.text.markup import Markup
from holue.text.posts import read_whole
from holue_gallery.words import nearcopy

BANDS = 12  # of the index's, to save memory: copies that share 70% are found 96% of the time
LONGEST = 2000  # characters
HOUR = 3600


def find_near_copies(key: Keys, texts: Sequence[str | None], markup: Markup) -> list[str | None]:
    """For each text, the id of its original: the first of its near-copies to arrive."""
    hour, redis = int(key.clock() // HOUR), key.redis
    short = [text for text in texts if text and len(text) <= LONGEST]
    if not short:
        return [None] * len(texts)
    shingled = nearcopy.shingles_of_each(plain for plain, _ in read_whole(short, markup))
    banded = nearcopy.bands_of_each(shingled)[:, :BANDS].tolist()
    pieces = dict(zip(short, shingled, strict=True))
    bands = {
        text: [band.to_bytes(8) for band in row] for text, row in zip(short, banded, strict=True)
    }
    wanted = list({band for each in bands.values() for band in each})
    known: dict[bytes, str] = {}
    for bucket in hour - 1, hour:
        found = redis.hmget(key("bands", str(bucket)), wanted)
        known |= {band: each.decode() for band, each in zip(wanted, found, strict=True) if each}
    names, pipeline = list(set(known.values())), redis.pipeline(transaction=False)
    for name in names:
        pipeline.hget(key("family", name), "shingles")
    originals = {
        n: np.frombuffer(s, "<u4") for n, s in zip(names, pipeline.execute(), strict=True) if s
    }

    ids: dict[str | None, str] = {}
    for text, shingles in pieces.items():
        near = {known.get(band, "") for band in bands[text]} & originals.keys()
        id_ = next((n for n in sorted(near) if nearcopy.similarity(shingles, originals[n])), None)
        if id_ is None:
            id_ = uuid.uuid4().hex[:12]
            originals[id_] = shingles
            new = dict.fromkeys(bands[text], id_)
            known |= new
            pipeline.hset(key("bands", str(hour)), mapping=new)
            pipeline.hset(key("family", id_), "shingles", shingles.astype("<u4").tobytes())
            pipeline.expire(key("family", id_), 2 * HOUR)
        ids[text] = id_
    pipeline.expire(key("bands", str(hour)), 2 * HOUR).execute()
    return [ids.get(text) for text in texts]
