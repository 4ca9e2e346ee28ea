"""What is to be erased, and what every store that holds users' texts must do about it."""

import math
from collections.abc import Iterable, Sequence, Set
from typing import Any, NamedTuple, Protocol

from holue.files.examples import tidy
from holue.text.json_values import strings_in, with_strings
from holue.text.limits import MAX_CHARACTERS
from holue.text.normalise import normalise
from holue_gallery.contents import text_id

EXCERPT = 1000  # characters of a post that an account or a wave keeps, and a gallery may get
QUOTED = 20  # characters: a shorter value may be a room's name that only happens to be the text
ERASED = "[erased]"  # in place of such a value
MANY = 200  # texts: a record with more is looked at by every erasure, in place of being indexed


def text_hashes(texts: Iterable[str]) -> set[str]:
    """Two for each text: as a gallery would hold it, and as it reads."""
    return {each for text in {*texts} for each in (text_id(tidy(text)), read_hash(text))}


def held_hashes(texts: Iterable[str]) -> set[str]:
    """For `Erasure.found`: of the texts, and of their excerpts."""
    return text_hashes(each for text in texts for each in (text, text[:EXCERPT]))


def read_hash(text: str) -> str:
    """The one of `text_hashes` that is enough for a store which keeps hashes."""
    return text_id(normalise(text[:MAX_CHARACTERS]))


BLANK = frozenset(text_hashes([""]))  # it is no user's text, and so never erased


def quoted_in(context: Any) -> list[str]:
    """The values that may be another item's text, such as its parent's."""
    return [text for text in strings_in(context) if len(text) >= QUOTED]


def without_quotes(context: Any, erased: Set[str]) -> Any:
    return with_strings(context, lambda text: ERASED if text in erased else text)


def terms_of(id_: str | None, texts: Sequence[str], author: str | None = None) -> set[str]:
    """For an index. An erasure that covers this item has one of the same terms."""
    if len(texts) > MANY:
        return {"many"}
    by = {f"author {author}"} if author else set()
    if id_ is None:
        return {*by, *(f"no id {each}" for each in text_hashes(texts))}
    return {*by, f"id {id_}", *text_hashes(texts)}


class Erasure(NamedTuple):
    """An id stands for that item alone: other people may have posted the same words."""

    ids: Set[str] = frozenset()  # of items
    hashes: Set[str] = frozenset()  # of the texts that were given, whoever posted them
    found: Set[str] = frozenset()  # of the items' texts, for a store that knows no ids
    authors: Set[str] = frozenset()  # whose known items are among the ids
    at: float = math.inf  # when it was asked for: what is posted afterwards is new

    @property
    def terms(self) -> set[str]:
        ids = (f"id {each}" for each in self.ids)
        authors = (f"author {each}" for each in self.authors)
        without_id = (f"no id {each}" for each in self.hashes | self.found)
        return {"many", *ids, *authors, *self.hashes, *without_id}

    def covers(self, id_: str | None, texts: Iterable[str]) -> bool:
        if id_ in self.ids:
            return True
        wanted = [self.hashes] if id_ is not None else [self.hashes, self.found]
        own = text_hashes(texts) if any(wanted) else set()
        return any(each in hashes for hashes in wanted for each in own)

    def among(self, quotes: Iterable[str]) -> set[str]:
        """Those that are its texts."""
        return {each for each in quotes if self.covers(None, [each])}

    def cleared(self, context: Any) -> Any:
        return without_quotes(context, self.among(quoted_in(context)))


class Erased(NamedTuple):
    copies: int
    waiting: str | None = None  # why the store must be asked again
    remains: str | None = None  # what it cannot erase, and until when that stays


class TextStore(Protocol):
    """Each call can be repeated. One that raises `HolueError` is, until it succeeds."""

    place: str  # its name, in what the user is told

    def ids_by(self, erasure: Erasure) -> set[str]:
        """The ids of its authors' items."""
        return set()

    def hashes_of(self, erasure: Erasure) -> set[str]:
        """The hashes of its items' texts, so that copies that have no id are found too."""
        return set()

    def erase(self, erasure: Erasure) -> Erased: ...
