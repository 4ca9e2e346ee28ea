"""What the whole fit of a large gallery leaves for the quick fits after it."""

from pydantic import BaseModel

from holue_gallery.constants import Constants
from holue_gallery.model.null import NullModel
from holue_gallery.report import Report


class QuickConfig(Constants):
    min_texts: int = 4000  # under that, a whole fit is quick enough
    sampled: int = 4000  # of the ordinary texts, and of the examples
    # What may change between whole fits: a share of the texts, and so many classes or edits.
    growth: float = 0.1
    max_added: int = 200
    # Of the target FPIR: what one quick fit may add. None follows once they have added more.
    alarms: float = 0.25


class CalibrationSample(BaseModel):
    """A sample of a fit's trials, with an entry in each list for each text.

    It has no texts if no class can join without a whole fit. The names are the stored format.
    """

    ids: list[str]
    truth: list[str | None]
    named: list[str | None]  # the class that the text matched
    score: list[float]  # of its best class
    report: Report  # of the classes that have been tried
    null: NullModel
    block_margin: float
    stacked: list[str]  # the classes that are scored by more than their prototypes
    room: int  # for changed texts
    added_alarms: float = 0.0  # the share of ordinary texts that quick fits have made match
