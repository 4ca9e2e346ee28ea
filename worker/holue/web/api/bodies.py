"""What every request's JSON is held to."""

import math
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from holue.text.json_values import MAX_DEPTH, SURROGATE


class Body(BaseModel):
    """As in an item, a lone surrogate becomes U+FFFD."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _storable(cls, value: Any) -> Any:
        return _clean(value, MAX_DEPTH + 4)

    def given(self, *names: str) -> dict[str, Any]:
        return self.model_dump(include=set(names), exclude_none=True)


def _clean(value: Any, levels: int) -> Any:
    if isinstance(value, str):
        return SURROGATE.sub("\ufffd", value)
    if not levels or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError("it is nested too deeply, or has a number that is not finite")
    if isinstance(value, dict):
        return {_clean(key, levels): _clean(each, levels - 1) for key, each in value.items()}
    return [_clean(each, levels - 1) for each in value] if isinstance(value, list) else value
