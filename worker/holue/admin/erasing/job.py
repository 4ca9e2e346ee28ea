"""One erasure, and how far each store has come with it. This is also its stored form."""

from collections import Counter
from datetime import UTC, datetime

from pydantic import BaseModel, Field

from holue.erasure.contract import Erasure
from holue.messages import Time
from holue_gallery.contents import text_id

FORMAT = 1
UNTOUCHED = (
    "Erasing does not reach backups, exported galleries, or longer texts that quote this one."
)
ON_KAFKA = "Kafka's topics keep the text, and any `context` that quotes it, until retention ends."


class StorePart(BaseModel):
    """What one store owes to an erasure."""

    place: str
    prefix: str | None = None  # of a store that only this topic prefix's settings lead to
    done: bool = False
    swept: bool = False  # it has been done once, and since then other stores have named more
    copies: int = 0
    waiting: str | None = None
    remains: str | None = None
    mark: dict[str, int] | None = None  # where it goes on, if its work comes in stretches


class ErasureStatus(BaseModel):
    id: str
    at: Time
    by: str
    about: str = Field(description="The ids that were given, hashes of authors, and no text.")
    done: bool = Field(description="Every store has completed it.")
    copies: dict[str, int] = Field(description="By place, how many have been erased so far.")
    waiting: dict[str, str] = Field(description="By place that has yet to complete it, the cause.")
    remains: list[str] = Field(description="Where erasing does not reach, and until when.")


class ErasureJob(BaseModel):
    format: int = FORMAT
    id: str
    at: float
    by: str
    about: str
    prefix: str  # whose log tells of it
    on_kafka: bool = False
    ids: set[str] = set()
    hashes: set[str] = set()
    found: set[str] = set()
    authors: set[str] = set()
    parts: list[StorePart] = []
    due: float = 0  # when a review service next tries it; 0 before the first try

    @property
    def erasure(self) -> Erasure:
        return Erasure(self.ids, self.hashes, self.found, self.authors, self.at)

    @property
    def done(self) -> bool:
        return all(part.done for part in self.parts)

    def erasure_for(self, part: StorePart) -> Erasure:
        """A store that has been swept may since have got new posts by its authors, which stay."""
        return Erasure(self.ids, found=self.found, at=self.at) if part.swept else self.erasure

    def part(self, place: str, prefix: str | None = None) -> StorePart:
        """It is added if it is new."""
        for part in self.parts:
            if (part.place, part.prefix) == (place, prefix):
                return part
        self.parts.append(StorePart(place=place, prefix=prefix))
        return self.parts[-1]

    def without_names(self) -> "ErasureJob":
        """All that is kept once it is done."""
        empty = {name: set[str]() for name in ("ids", "hashes", "found", "authors")}
        return self.model_copy(update=empty)

    def status(self) -> ErasureStatus:
        copies, waiting = Counter[str](), {}
        for part in self.parts:
            copies[part.place] += part.copies
            if not part.done:
                is_own = part.prefix in (None, self.prefix)
                place = part.place if is_own else f"{part.place} of {part.prefix}"
                waiting[place] = part.waiting or "its turn has yet to come"
        remains = [part.remains for part in self.parts if part.remains]
        return ErasureStatus(
            id=self.id,
            at=datetime.fromtimestamp(self.at, UTC),
            by=self.by,
            about=self.about,
            done=self.done,
            copies=+copies,
            waiting=waiting,
            remains=[*dict.fromkeys(remains), *([ON_KAFKA] if self.on_kafka else []), UNTOUCHED],
        )


def describe(erasure: Erasure, texts: int) -> str:
    """For the log and the list of erasures, which must not keep an author's name."""
    named = sorted(erasure.ids)
    named += [f"the author with the hash {text_id(each)[:12]}" for each in sorted(erasure.authors)]
    if texts:
        named.append("a text" if texts == 1 else f"{texts:,} texts")
    return ", ".join(named)[:1024]
