"""What an edit does to a gallery's classes, and what it would have caught in recent samples."""

from collections.abc import Collection
from datetime import UTC, datetime

from pydantic import BaseModel, Field

from holue.messages import Item
from holue.text.batching import batched
from holue.web.site import Components
from holue_gallery.editing.editor import Edit
from holue_gallery.report import ClassReport, advice

SAMPLES = {"cpu": 500, "cuda": 2000}
CHARACTERS = 100_000  # of them on a CPU: a few seconds' work
SHOWN = 50
CLASSES = 200


class ClassChange(BaseModel):
    name: str
    before: ClassReport | None
    after: ClassReport | None


class Catch(BaseModel):
    texts: list[str]
    label: str
    p_error: float


class Preview(BaseModel):
    samples: int
    caught: int
    examples: list[Catch] = Field(description="Some of those caught, the most doubtful first.")


class Outcome(BaseModel):
    version: int | None = Field(description="Null after a dry run, or a harm that was not forced.")
    based_on: int = Field(description="The version that it was applied to.")
    classes: list[ClassChange]
    harms: list[str] = Field(description="Falls of recall that stop the edit, unless it is forced.")
    costs: list[str] = Field(description="Every other fall of a class's recall, with its cause.")
    consequences: list[str] = Field(description="Of the settings that it changes, in plain words.")
    advice: list[str]
    erased: int = Field(description="Texts that were left out, since they have been erased.")
    preview: Preview | None = None


def outcome(site: Components, edit: Edit, previewed: Collection[str] = ()) -> Outcome:
    before, after = (report.classes if report else {} for report in (edit.before, edit.after))
    return Outcome(
        version=edit.published.version if edit.published else None,
        based_on=edit.based_on,
        classes=[
            ClassChange(name=name, before=before.get(name), after=after.get(name))
            for name in edit.most_changed(CLASSES)
        ],
        harms=edit.harms,
        costs=edit.costs,
        consequences=edit.consequences,
        advice=advice(edit.policy, edit.after),
        erased=edit.erased,
        preview=_preview(site, edit, previewed) if previewed else None,
    )


def _preview(site: Components, edit: Edit, labels: Collection[str]) -> Preview:
    scorer, now = site.scorer, datetime.now(UTC)
    snapshot = scorer.watcher.at_live_share(edit.snapshot(scorer.device))
    most = SAMPLES[scorer.device]
    items = (Item("", each.id, now, each.texts) for each in site.queue.samples.recent(most))
    batch = next(
        batched(items, lambda i: i.texts, most, max(CHARACTERS, scorer.batch_characters)), []
    )
    caught = []
    for item, decision in zip(batch, scorer.decide(batch, [snapshot]), strict=True):
        both = decision.matches[0], decision.matches[0].shadow
        if (match := next((x for x in both if x and x.label in labels), None)) and match.label:
            caught.append(Catch(texts=item.texts, label=match.label, p_error=match.p_error))
    caught.sort(key=lambda each: -each.p_error)
    return Preview(samples=len(batch), caught=len(caught), examples=caught[:SHOWN])
