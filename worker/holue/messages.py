"""What goes in and what comes out. docs/messages.md describes each field."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache, partial
from operator import is_, not_
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, PlainSerializer

from holue_gallery.policy import Action


@lru_cache(maxsize=16)  # a batch's decisions share one time, and its items often do
def time_as_text(at: datetime) -> str:
    """Always to the microsecond, so that consumers can order times as text."""
    return at.isoformat(timespec="microseconds")[:26] + "Z"


Time = Annotated[
    AwareDatetime,
    AfterValidator(lambda at: at.astimezone(UTC)),
    PlainSerializer(time_as_text, str),
]
SCHEMA_VERSION, MAX_ID = 1, 1024
# The p_error of what cannot be estimated: a miss that a disguise or a quote may have bought, or a
# match that a correction disputes.
TOSS_UP = 0.5

# Odd input must not be a way around moderation, so these are flagged until a person has looked.
UNTRUSTED = frozenset({"too_long", "non_finite", "scoring_failed"})
# A match with one of these waits for a person before it does more than the cap allows.
IN_DOUBT = frozenset({"uncertain", "always_review", "buried", "pooled", "self_harm", "account"})
BY_RULE = frozenset({"rule", "rule_failed"})  # a person is asked about the whole item
UNAVOIDABLE = UNTRUSTED | BY_RULE | IN_DOUBT - {"uncertain"}  # whatever the review budget


def _optional() -> Any:
    return Field(default=None, exclude_if=partial(is_, None))


@dataclass(slots=True)
class Item:
    decision_id: str
    id: str
    at: datetime
    texts: list[str]
    pooled: bool = False  # it came as `texts`
    context: Any = None
    notes: tuple[str, ...] = ()  # reasons that reading it gave
    author: str | None = None
    # If its text was joined from several fields: the name, start and end of each.
    fields: tuple[tuple[str, int, int], ...] = ()
    galleries: tuple[str, ...] = ()  # that a caller chose
    is_plain: bool = False  # it has no markup, whatever the setting says


def text_item(text: str) -> Item:
    id_ = uuid.uuid4().hex
    return Item(id_, id_, datetime.now(UTC), [text])


class ItemMessage(BaseModel):
    """An item as it is sent, for its schema. Other fields are ignored."""

    model_config = ConfigDict(
        title="Item", json_schema_extra={"anyOf": [{"required": ["text"]}, {"required": ["texts"]}]}
    )

    text: str | None = None
    texts: list[str] | None = Field(None, description="Several posts of one account.")
    id: Annotated[str, Field(max_length=MAX_ID)] | int | None = None
    author: Annotated[str, Field(max_length=MAX_ID)] | int | None = None
    context: Any = Field(None, description="Passed through.")


class Candidate(BaseModel):
    label: str
    score: float
    threshold: float
    log_likelihood: float
    probability: float | None = _optional()  # older workers gave none


class Span(BaseModel):
    """Code points of the item's text as it was sent; `index` says which of `texts`."""

    index: int
    start: int
    end: int
    field: str | None = _optional()  # of several text fields, the one that they count in
    offset: int | None = _optional()  # where that field begins in a review record's `text`

    @property
    def in_record(self) -> slice:
        return slice((self.offset or 0) + self.start, (self.offset or 0) + self.end)


class ShadowMatch(BaseModel):
    label: str
    action: Action
    score: float
    threshold: float
    p_error: float


class Match(BaseModel):
    gallery: str
    version: int
    label: str | None
    action: Action
    score: float
    threshold: float
    kappa: float
    kl1: float
    kl2: float
    p_error: float
    reasons: list[str]
    candidates: list[Candidate]
    also: list[str] | None = _optional()  # the starter's other classes that the item is in
    profanity: float | None = _optional()  # the chance that it swears, if that is allowed
    span: Span | None = _optional()
    shadow: ShadowMatch | None = _optional()

    @property
    def classes(self) -> list[str]:
        """Every class that the item is in, with the deciding one first."""
        return ([self.label] if self.label else []) + (self.also or [])

    @property
    def labels(self) -> list[str]:
        """Its class and its shadow class, as far as it has them."""
        return [each.label for each in (self, self.shadow) if each and each.label]


class AppliedRule(BaseModel):
    """A rule whose condition held, or could not be worked out, and what it asked for."""

    name: str
    version: int
    failed: bool = Field(False, exclude_if=not_)
    exempt: bool = Field(False, exclude_if=not_)
    review: bool = Field(False, exclude_if=not_)
    overruled: bool = Field(False, exclude_if=not_)  # by a verdict, so it raises nothing
    at_least: Action | None = _optional()
    at_most: Action | None = _optional()
    galleries: list[str] | None = _optional()


class Decision(BaseModel):
    schema_version: int = SCHEMA_VERSION
    decision_id: str
    revision: int = Field(0, ge=0, lt=2**52)
    decided_at: Time
    id: str
    item_at: Time
    context: Any
    status: Literal["final", "pending", "reviewed", "expired"]
    action: Action
    p_error: float
    reasons: list[str]
    matches: list[Match]
    language: str | None = _optional()  # a code of ISO 639, if the text has enough to tell by
    author: str | None = _optional()
    rules: list[AppliedRule] = Field([], exclude_if=not_)
    origin: str | None = _optional()  # PARTITION:OFFSET in the items topic, if it is kept
    text_hash: str | None = _optional()  # of its id and texts, which tells an edit from a repeat
    superseded_by: str | None = _optional()  # the decision on a later version of the post

    @property
    def is_kept(self) -> bool:
        """Whether it belongs in the records. So does every revision of one that ever did."""
        return (
            self.action != "allow"
            or self.status != "final"
            or bool(self.revision or self.origin)
            or any(match.shadow for match in self.matches)
        )

    @property
    def rank(self) -> tuple[int, datetime]:
        """Of an item's revisions, the highest stands."""
        return self.revision, self.decided_at


class ReviewRecord(Decision):
    """Also the form of a sample."""

    text: str | None = _optional()
    texts: list[str] | None = _optional()
    truncated: bool = False

    @property
    def all_texts(self) -> list[str]:
        return ([] if self.text is None else [self.text]) + (self.texts or [])

    def decision(self) -> Decision:
        return Decision(**{name: getattr(self, name) for name in Decision.model_fields})
