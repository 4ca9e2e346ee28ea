"""Keeps backbone vectors on disk, so that a second evaluation encodes nothing."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing

from more_itertools import chunked
from platformdirs import user_cache_path

from holue.admin.embedder import TextEmbedder
from holue.encoder.views import with_style
from holue.text.posts import read_whole
from holue_gallery.contents import text_id
from holue_gallery.policy import View
from holue_gallery.probes import Probes

SAVE_EVERY = 1024  # texts, so that an interrupted run keeps its work


class CachedEmbedder(TextEmbedder):
    """Style features are cheap, and are added to the cached vectors each time."""

    def embed(self, texts: Sequence[str], view: View) -> Iterator[bytes]:
        plain = view._replace(style=False)
        path = user_cache_path("holue") / "vectors" / f"{plain.key(self.fingerprint)}.sqlite"
        read = zip(texts, self.plain_texts(texts), strict=True)
        ids = {text: text_id(f"read {each}") for text, each in read}
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=600)) as cache:
            cache.execute("create table if not exists vectors (id text primary key, probes blob)")

            def find(text: str) -> list[tuple[bytes]]:
                query = "select probes from vectors where id = ?"
                return cache.execute(query, [ids[text]]).fetchall()

            new = [text for text in ids if not find(text)]
            rows = zip(map(ids.get, new), super().embed(new, plain), strict=True)
            for some in chunked(rows, SAVE_EVERY):
                with cache:
                    cache.executemany("insert or ignore into vectors values (?, ?)", some)
            packed = [find(text)[0][0] for text in texts]
        if view.style and packed:
            probes = Probes.unpack(packed, self.dimension(plain))
            typed = [each for _, each in read_whole(texts, self.markup)]
            return iter(with_style(probes.pooled(), typed).pack())
        return iter(packed)
