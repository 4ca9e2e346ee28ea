from pydantic import BaseModel, ConfigDict


class Constants(BaseModel):
    """A section of `FitConfig`. Each is defined beside the code that uses it."""

    model_config = ConfigDict(frozen=True)
