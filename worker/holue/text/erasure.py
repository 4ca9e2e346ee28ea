"""What is to be erased, and what every store that holds users' texts must do about it."""

from collections.abc import Iterable, Set
from typing import NamedTuple, Protocol

from holue.text.examples import tidy
from holue.text.limits import MAX_CHARACTERS
from holue.text.normalise import normalise
from holue_gallery.contents import text_id


def text_hashes(texts: Iterable[str]) -> set[str]:
    """Two for each text: as a gallery would hold it, and as it reads."""
    return {text_id(form) for t in texts for form in (tidy(t), normalise(t[:MAX_CHARACTERS]))}


class Erasure(NamedTuple):
    ids: Set[str]  # of items
    hashes: Set[str]

    def covers(self, id_: str | None, texts: Iterable[str]) -> bool:
        return id_ in self.ids or not self.hashes.isdisjoint(text_hashes(texts))


class TextStore(Protocol):
    place: str  # its name, in what the user is told

    def hashes_of(self, ids: Set[str]) -> set[str]:
        """Of these items' texts, so that their copies are found under other ids too."""

    def refuse(self, erasure: Erasure) -> None:
        """From now on, if these texts could come back."""

    def erase(self, erasure: Erasure) -> int:
        """Delete every copy, and say how many there were."""
