"""A gallery's settings and what each of its classes leads to."""

from contextlib import suppress
from operator import not_
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

Action = Literal["allow", "flag", "block"]
Kind = Literal["topic", "author"]
ReviewOn = Literal["action", "class"]
Pooling = Literal["mean", "cls"]
Head = Literal["whitening", "arcface"]
FuserKind = Literal["full", "kl"]

SEVERITY: dict[Action, int] = {action: rank for rank, action in enumerate(get_args(Action))}
MAX_CLASS_NAME, MAX_WORDING = 200, 2000
PRESUMED_SHARE = 0.95  # of traffic is in no class, until it has been estimated or set
WORDING = "policy_text", "legal_ground"
SELF_HARM, PROFANITY = "self_harm", "profanity"
STARTER_CLASSES = (
    "harassment",
    "hate",
    "threat",
    "sexual",
    SELF_HARM,
    "spam",
    "illicit",
    PROFANITY,
)


def _class_name(name: str) -> str:
    if not (name.strip() == name and 0 < len(name) <= MAX_CLASS_NAME and name.isprintable()):
        raise ValueError(f"a class name is 1 to {MAX_CLASS_NAME} printable characters")
    return name


def _share_setting(given: Any) -> float | str:
    if given == "auto":
        return "auto"
    with suppress(TypeError, ValueError):
        if 0 < float(given) < 1:
            return float(given)
    raise ValueError("the share in no class is auto, or a number above 0 and below 1")


ShareSetting = Annotated[float | Literal["auto"], BeforeValidator(_share_setting)]


class View(NamedTuple):
    """Which of the encoder's vectors a gallery reads. One backbone pass gives them all."""

    pooling: Pooling = "mean"
    style: bool = False

    def key(self, fingerprint: str) -> str:
        """What its vectors are cached under."""
        return fingerprint + "-cls" * (self.pooling == "cls") + "-style1" * self.style


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ClassPolicy(Frozen):
    action: Action = "flag"
    always_review: bool = False
    shadow: bool = False
    # The platform's words, which explain a decision and change none.
    policy_text: str = Field("", max_length=MAX_WORDING, exclude_if=not_)
    legal_ground: str = Field("", max_length=MAX_WORDING, exclude_if=not_)


class Policy(Frozen):
    kind: Kind = "topic"
    fpir: float = Field(0.01, gt=0, lt=1)
    share_setting: ShareSetting = Field("auto", alias="unknown_share")
    review_on: ReviewOn = "action"
    review_above: float = Field(0.3, ge=0, le=1)
    unknown_action: Action = "allow"
    pooling: Pooling = "mean"
    style: bool = False
    head: Head = "whitening"
    fuser: FuserKind = "full"
    starter: bool = False
    classes: dict[Annotated[str, AfterValidator(_class_name)], ClassPolicy] = {}

    @model_validator(mode="before")
    @classmethod
    def _one_share(cls, given: Any, info: ValidationInfo) -> Any:
        """Takes the share under either name. An admin's `unknown_share` replaces the stored one."""
        if not isinstance(given, dict):
            return given
        given = dict(given)
        # Formats 1 to 5 stored the default as a number.
        if info.mode == "json" and given.get("unknown_share") == PRESUMED_SHARE:
            del given["unknown_share"]
        given.setdefault("unknown_share", given.pop("share_setting", "auto"))
        return given

    @model_validator(mode="after")
    def _suits_the_starter(self) -> Self:
        if self.starter and not self.reads_words:
            raise ValueError(
                "a starter is a topic gallery, with mean pooling and the whitening head"
            )
        own = self.classes.get(SELF_HARM) if self.starter else None
        if own and (own.action == "block" or own.shadow or not own.always_review):
            raise ValueError(f"a match of {SELF_HARM} always goes to review, and is never blocked")
        return self

    def never_blocks(self, label: str | None) -> bool:
        """Someone who may harm themselves needs a person, and not to be silenced."""
        return self.starter and label == SELF_HARM

    def action(self, label: str | None) -> Action:
        return self.classes[label].action if label else self.unknown_action

    @property
    def unknown_share(self) -> float:
        """The share of traffic in no class that a fit presumes."""
        return PRESUMED_SHARE if self.share_setting == "auto" else self.share_setting

    @property
    def can_estimate_share(self) -> bool:
        """One post says too little of its author, and the paper's fuser has no share to move."""
        return (self.kind, self.fuser) == ("topic", "full")

    @property
    def view(self) -> View:
        return View(self.pooling, self.style)

    @property
    def reads_words(self) -> bool:
        """An author's words are read as a vocabulary, and the paper's recipe has none."""
        return (self.kind, self.head, self.view) == ("topic", "whitening", View())

    @property
    def reads_parts(self) -> bool:
        """Whether a post's parts are scored apart. Its layout belongs to its author's style."""
        return self.kind == "topic" and not self.style

    @property
    def reads_vocabulary(self) -> bool:
        return (self.kind, self.head) == ("author", "whitening")

    def new_class(self, label: str) -> ClassPolicy:
        """Authorship is a lead for a moderator, until an admin says otherwise."""
        return ClassPolicy(
            action="allow" if self.starter and label == PROFANITY else "flag",
            always_review=self.kind == "author" or self.never_blocks(label),
        )

    def overlaps(self, label: str | None) -> bool:
        """A post can be in several of the starter's classes. Other classes are rivals."""
        return self.starter and label in STARTER_CLASSES

    @property
    def allows_swearing(self) -> bool:
        """Then `profanity` is scored, but left out of the fit.

        Ordinary traffic swears, so the class would use up the false alarms of those that act, and
        would be the best match of a post that is also close to one of them.
        """
        own = self.classes.get(PROFANITY) if self.starter else None
        return bool(own and own.action == "allow" and not (own.always_review or own.shadow))

    @property
    def fitted(self) -> list[str]:
        """The classes that have prototypes, with the shadow ones."""
        return sorted(self.classes.keys() - {PROFANITY} if self.allows_swearing else self.classes)

    @property
    def live(self) -> list[str]:
        """The classes that act, in the order of their prototypes."""
        return [name for name in self.fitted if not self.classes[name].shadow]
