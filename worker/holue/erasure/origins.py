"""Which posts some texts came from, for copies that outlast everything else that knows."""

from collections.abc import Iterable
from typing import Any

from holue.erasure.contract import Erasure, terms_of, text_hashes
from holue.erasure.index import Index, Posting


class Origins:
    """It holds hashes of ids, authors and texts, and keeps them for good."""

    def __init__(self, redis: Any) -> None:
        self._index = Index(redis, "origins", seconds=1)  # everything is in its first period

    def note(self, id_: str, author: str | None, texts: Iterable[str]) -> None:
        """Before a gallery is given these texts, or their entry in a stream is deleted early."""
        terms = terms_of(id_, [], author)
        self._index.add(Posting(each.encode(), terms, 0) for each in text_hashes(texts))

    def hashes_of(self, erasure: Erasure) -> set[str]:
        named = Erasure(ids=erasure.ids, authors=erasure.authors)
        return {each.decode() for each in self._index.find(named.terms)}
