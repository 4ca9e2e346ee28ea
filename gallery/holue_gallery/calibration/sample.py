"""What a fit leaves behind so that a class can be added without another: a sample of its trials."""

from pydantic import BaseModel

from holue_gallery.constants import Constants
from holue_gallery.model.null import NullModel
from holue_gallery.report import Report


class IncrementConfig(Constants):
    # Under either of these, a whole fit is worth its time.
    min_classes: int = 30
    min_texts: int = 4000
    # The sample.
    max_ordinary: int = 5000
    max_examples: int = 3000
    # How many classes may be added before the next whole fit: a share of them, and a number.
    growth: float = 0.1
    max_added: int = 200
    most_alarms: float = 0.5  # of the target: classes that take more may hide in the background


class CalibrationSample(BaseModel):
    """The lists have an entry for each sampled text. The names are the stored format."""

    ids: list[str]
    truth: list[str | None]
    best: list[str]
    margin: list[float]  # of the best class, over its threshold
    report: Report  # of the classes that these texts belong to or were given
    null: NullModel
    block_margin: float
    room: int  # for more classes
    stacked: list[str] = []  # classes that only a whole fit can grow, since it learns their words
