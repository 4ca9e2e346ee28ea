"""Every setting: flags over HOLUE_* variables over holue.toml."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from platformdirs import user_data_path
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, TomlConfigSettingsSource

from holue.encoder import DEFAULT_BACKBONE, Precision
from holue.text.fields import Fields
from holue.text.markup import Markup
from holue_gallery.policy import Action

Device = Literal["auto", "cpu", "cuda"]
KernelChoice = Literal["auto", "triton", "torch"]
Backend = Literal["auto", "onnx", "packed", "torch"]
Source = Literal["items", "decisions", "review", "samples", "dead"]


class Topics(NamedTuple):
    items: str
    decisions: str
    review: str
    samples: str
    dead: str


class StatementWording(BaseModel):
    """What only the platform knows, for statements of reasons."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    block: str = "Your post has been removed."
    flag: str = "The visibility of your post has been restricted."
    territory: str = "This applies in every country where the service is offered."
    duration: str = "It has no end date, and lasts unless the decision is reversed."
    redress: str = (
        "You can appeal to us against this decision, and a person will look at it. You can also "
        "turn to a certified out-of-court dispute settlement body, or go to court."
    )


@cache  # it is asked for with each record
def _names_in(listed: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, listed.split(",")))))


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="HOLUE_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        toml_file="holue.toml",
        frozen=True,
    )

    home: Path = Field(default_factory=lambda: user_data_path("holue"))
    redis_url: str | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["text", "json"] = "text"
    host: str = "127.0.0.1"
    metrics_port: int | None = Field(None, ge=1, le=65535)
    hung_seconds: float = Field(300, gt=0)

    backbone: str = DEFAULT_BACKBONE
    device: Device = "auto"
    kernel: KernelChoice = "auto"
    backend: Backend = "auto"
    precision: Precision = "auto"
    repeat_cache: int = Field(32_768, ge=0)

    galleries: Annotated[list[str], NoDecode] = []
    uncertain_action: Action = "flag"
    unreadable_action: Action | Literal["review"] = "review"
    sample_rate: float = Field(0.01, ge=0, le=1)

    track_waves: bool = False
    track_authors: bool = False
    account_days: float = Field(30, gt=0, le=3650)
    max_accounts: int = Field(100_000, ge=1)

    batch_size: int | None = Field(None, ge=1)
    batch_wait_ms: int = Field(2, ge=0)
    batch_characters: int | None = Field(None, ge=1)

    value_format: Literal["json", "text"] = "json"
    text_field: str = "text"
    id_field: str = "id"
    author_field: str = "author"
    context_field: str = "context"
    skip_textless: bool = False
    markup: Markup = "none"
    max_dead_share: float = Field(0.5, ge=0, le=1)

    processes: int = Field(1, ge=1, le=256)
    process_number: int | None = None  # given by the supervisor to each
    exactly_once: bool = False

    brokers: str | None = None
    kafka: dict[str, Any] = {}
    group: str = Field("holue", min_length=1)
    topic_prefix: str = "holue"
    items_topic: str | None = None
    decisions_topic: str | None = None
    review_topic: str | None = None
    samples_topic: str | None = None
    dead_topic: str | None = None
    stream_claim_seconds: float = Field(15, gt=0)
    stream_retention_hours: float = Field(168, gt=0)
    stream_megabytes: float = Field(4000, gt=0)

    port: int = Field(8080, ge=0, le=65535)
    lease_seconds: float = Field(300, gt=0)
    ageing_minutes: float = Field(30, gt=0)
    review_deadline_hours: float = Field(24, gt=0)
    expired_action: Action | Literal["keep"] = "keep"
    queue_cap: int = Field(100_000, ge=1)
    queue_megabytes: float = Field(1000, gt=0)
    text_retention_hours: float = Field(72, gt=0)
    audits_per_hour: float = Field(6, ge=0)
    log_days: float = Field(90, gt=0)
    learn_minutes: float = Field(10, ge=0)

    database_url: str | None = None
    record_days: float = Field(730, gt=0, le=10_000)
    record_text_days: float | None = Field(None, gt=0, le=10_000)
    statement: StatementWording = StatementWording()

    def in_group(self, name: str) -> "Settings":
        """For a reader with a consumer group of its own, so that it holds up no other."""
        return self.model_copy(update={"group": f"{self.group}.{name}"})

    def group_of(self, source: Source) -> str:
        return self.group if source == "items" else f"{self.group}.{source}"

    @property
    def topics(self) -> Topics:
        names = (getattr(self, f"{t}_topic") or f"{self.topic_prefix}.{t}" for t in Topics._fields)
        return Topics(*names)

    @property
    def fields(self) -> Fields:
        names = self.id_field, self.author_field, self.context_field
        return Fields(_names_in(self.text_field), *names, self.skip_textless)

    @field_validator("galleries", mode="before")
    @classmethod
    def _split_at_commas(cls, value: Any) -> Any:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.text_retention_hours < self.review_deadline_hours:
            raise ValueError("text_retention_hours must be at least review_deadline_hours")
        if not self.fields.texts:
            raise ValueError("text_field must name a field")
        if len(set(self.topics)) < len(self.topics):
            raise ValueError("the five topics must have different names")
        return self

    @classmethod
    def settings_customise_sources(cls, model: Any, /, *_: Any, **sources: Any) -> Any:  # type: ignore[override]
        return sources["init_settings"], sources["env_settings"], TomlConfigSettingsSource(model)
