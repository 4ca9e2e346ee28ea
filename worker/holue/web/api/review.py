"""The queue, verdicts and appeals."""

from functools import partial
from typing import Annotated, Any, Self

from fastapi import APIRouter, Query
from pydantic import Base64Bytes, BaseModel, Field, model_validator
from starlette.concurrency import run_in_threadpool

from holue.messages import MAX_ID, Decision, ReviewRecord
from holue.records.search import Search, read_record, search
from holue.review.cases import Case, make_case
from holue.review.items import Delivery
from holue.review.storage.queue import LARGEST_CASE
from holue.web.api.bodies import Body
from holue.web.comparing import Comparison, comparisons
from holue.web.guard import Admin, Moderator, Platform
from holue.web.nearest import Example
from holue.web.site import Site, on_own_threads
from holue_gallery.errors import Conflict, HolueError, Missing
from holue_gallery.policy import Action

router = APIRouter(prefix="/v1", tags=["review"])

DecisionId = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Before = Annotated[str | None, Query(pattern=r"^[1-9][0-9]{0,15}-[0-9]{1,9}$")]
VERSIONS = 200  # of a post, among which an appeal by its id looks for the one that stands
MAX_DECISION = 200_000  # bytes, so that its next revision fits a topic


class About(Body):
    decision_id: DecisionId


class Sent(About):
    record: ReviewRecord | None = Field(
        None, description="The decision with its `text`. Needed if holue does not hold the item."
    )
    key: Base64Bytes | None = Field(None, max_length=1400, description="The item's Kafka key.")

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if record := self.record:
            if record.decision_id != self.decision_id or not record.all_texts:
                raise ValueError("`record` must be this decision, with its `text`")
            Decision.model_validate_json(stored := record.decision().model_dump_json())
            if len(stored) > MAX_DECISION:
                raise ValueError(f"without its text, `record` can have {MAX_DECISION:,} bytes")
        return self

    @property
    def delivery(self) -> Delivery | None:
        return Delivery(self.record, self.key) if self.record else None


class Verdict(Sent):
    labels: dict[str, str | None] = Field(
        description="By gallery: the right class, or null for none. Empty if none is asked about."
    )
    action: Action | None = Field(
        None,
        description="The action that the moderator was shown. If a rule demands it, that rule is "
        "upheld and not overruled. A verdict that would publish another is refused, with 409.",
    )
    near_copies: list[DecisionId] = Field(
        [], max_length=LARGEST_CASE, description="Other items that get the same verdict."
    )


class Appeal(Sent):
    decision_id: DecisionId = Field("", description="Or give `id`.")
    id: str | None = Field(None, max_length=MAX_ID, description="An item's: for its latest record.")
    note: str | None = Field(None, max_length=2000, description="Shown to the moderator.")


class Undo(Body):
    revision: int | None = Field(None, description="Of the verdict. Another is not taken back.")


class Appealed(BaseModel):
    queued: bool = Field(description="False if the item was waiting for review already.")


class LogPage(BaseModel):
    entries: list[dict[str, Any]]
    next: str | None = Field(description="Give it as `before`, for the entries before these.")


@router.post("/review/next")
def next_case(site: Site, user: Moderator) -> Case | None:
    """Lease the next item with its near-copies, or renew the lease in hand. Null if none waits."""
    return site.reviews.next(user.name)


@router.post("/review/skip", status_code=204)
def skip(site: Site, user: Moderator, about: About) -> None:
    """Leave the item in hand to others, for an hour."""
    if not site.queue.skip(user.name, about.decision_id):
        raise Conflict("you do not hold this item")


@router.post("/review/unskip", status_code=204)
def unskip(site: Site, user: Moderator) -> None:
    """Be offered the items that you have skipped again."""
    site.queue.unskip(user.name)


@router.post("/review/undo")
def undo(site: Site, user: Moderator, meant: Undo | None = None) -> Case | None:
    """Take back your last verdict of the past hour, and lease its item again."""
    site.reviews.undo(user.name, meant.revision if meant else None)
    return site.reviews.next(user.name)


@on_own_threads("searches for examples", router.get("/review/{decision_id}/examples"))
def nearest_examples(site: Site, _: Moderator, decision_id: str) -> list[Example]:
    """The enrolled examples nearest to a queued item."""
    case = _case(site, decision_id)
    return [each for m in case.questions for each in site.examples.nearest_to(case.texts, m)]


@on_own_threads("searches for examples", router.get("/review/{decision_id}/account"))
def compare_account(site: Site, _: Moderator, decision_id: str) -> list[Comparison]:
    """For a case about an account: its recent posts, and those of each author whom it matches."""
    return comparisons(site, _case(site, decision_id))


@router.post("/verdicts")
def post_verdict(site: Site, user: Moderator, verdict: Verdict) -> list[Decision]:
    """Decide an item. Once this answers, the revision will reach the decisions topic."""
    if verdict.delivery:
        site.reviews.admit(verdict.delivery)
    ids = [verdict.decision_id, *verdict.near_copies]
    return site.reviews.decide(user.name, ids, verdict.labels, verdict.action)


@router.post("/appeals", status_code=202)
async def post_appeal(site: Site, user: Platform, appeal: Appeal) -> Appealed:
    """Queue any decision for a moderator who has not decided it."""
    id_, delivery = appeal.decision_id, appeal.delivery
    if bool(id_) == bool(appeal.id):
        raise HolueError("give the decision's `decision_id`, or else the item's `id`")
    if appeal.id or (
        site.database.url and not delivery and not await run_in_threadpool(site.reviews.holds, id_)
    ):
        delivery = await site.threads["searches of records"].run(partial(_recorded, site, appeal))
        id_ = delivery.record.decision_id
    queued = await run_in_threadpool(site.reviews.appeal, user.name, id_, delivery, appeal.note)
    return Appealed(queued=queued)


@router.get("/log")
def read_log(
    site: Site,
    _: Admin,
    before: Before = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> LogPage:
    """Verdicts, undos, appeals, expiries, erasures and changes of rules or users, newest first."""
    found = site.queue.log.read(before, limit)
    return LogPage(entries=[*found.values()], next=[*found][-1] if len(found) == limit else None)


def _case(site: Site, decision_id: str) -> Case:
    if not (case := make_case(site.queue.items([decision_id]))):
        raise Missing("this item is not in the queue")
    return case


def _recorded(site: Site, appeal: Appeal) -> Delivery:
    if not appeal.id:
        return read_record(site.database, appeal.decision_id).delivery
    if not (found := search(site.database, Search(id=appeal.id, limit=VERSIONS)).records):
        raise Missing("there is no record of a decision on this item")
    standing = (each for each in found if not each.decision.superseded_by)
    return next(standing, found[0]).delivery
