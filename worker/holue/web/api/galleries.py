"""Reading and editing galleries."""

from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import AfterValidator, BaseModel, Field

from holue import creating
from holue.review import learning
from holue.text.examples import class_name, tidy
from holue.text.normalise import normalise
from holue.web.api.bodies import Body
from holue.web.guard import Admin
from holue.web.preview import Outcome, outcome
from holue.web.service import Site
from holue_gallery.contents import Contents, Row
from holue_gallery.editing import describing
from holue_gallery.editing.editor import Change
from holue_gallery.errors import HolueError
from holue_gallery.policy import Action, Kind, Policy, ReviewOn
from holue_gallery.report import Suspect

router = APIRouter(prefix="/v1/galleries", tags=["galleries"])

Label = Annotated[str, AfterValidator(class_name)]


class Editing(Body):
    dry_run: bool = Field(False, description="Only report the effect, with a preview on samples.")
    force: bool = Field(False, description="Publish even if it harms another class.")


class GallerySettings(Body):
    fpir: float | None = None
    unknown_share: float | None = None
    review_on: ReviewOn | None = None
    review_above: float | None = None
    unknown_action: Action | None = None


class NewGallery(GallerySettings):
    name: str
    kind: Kind = "topic"
    starter: bool = Field(False, description="Begin with the packaged classes of common abuse.")


class Rules(Body):
    action: Action | None = None
    always_review: bool | None = None
    shadow: bool | None = None


class Text(Body):
    text: Annotated[str, AfterValidator(tidy)]
    label: Label | None = None


class Texts(Editing):
    texts: list[Text] = Field(min_length=1)

    def rows(self) -> list[Row]:
        if not (
            rows := [
                Row(each.text, each.label or None) for each in self.texts if normalise(each.text)
            ]
        ):
            raise HolueError("there is no text to read")
        return rows


class Examples(Texts, Rules):
    pass


class Changes(Editing, GallerySettings, Rules):
    classes: list[str] = Field([], description="Those that the rules are for.")
    remove: bool = Field(False, description="Remove these classes.")


class Rollback(Body):
    version: int


class Learn(Body):
    force: bool = False
    discard: bool = False


class Learned(BaseModel):
    version: int | None


class Audited(Suspect):
    text: str


@router.get("")
def list_galleries(site: Site, _: Admin) -> list[dict[str, Any]]:
    return [describing.summary(site.store.open(name)) for name in site.store.names()]


@router.post("", status_code=201)
def create_gallery(site: Site, _: Admin, new: NewGallery) -> dict[str, Any]:
    settings = new.given(*Policy.model_fields)
    return describing.describe(creating.create_gallery(site.store, new.name, settings, site.editor))


@router.get("/{name}")
def show_gallery(site: Site, _: Admin, name: str) -> dict[str, Any]:
    """What `holue gallery show --json` prints."""
    return describing.describe(site.store.open(name))


@router.patch("/{name}")
def change_gallery(site: Site, user: Admin, name: str, changes: Changes) -> Outcome:
    """Change its settings, or its classes' rules, or remove classes."""
    settings, rules = (
        changes.given(*GallerySettings.model_fields),
        changes.given(*Rules.model_fields),
    )
    if bool(rules or changes.remove) != bool(changes.classes):
        raise HolueError("`classes` goes together with rules for them, or with `remove`")

    def change(old: Contents) -> Contents:
        new = old.set(**settings).set_classes(changes.classes, **rules)
        return new.remove_classes(changes.classes) if changes.remove else new

    what = " ".join(f"{key}={value}" for key, value in (settings | rules).items())
    note = f"{'remove' if changes.remove else 'set'}: {what} {', '.join(changes.classes[:3])}"
    return _edit(site, name, change, f"{' '.join(note.split())}, by {user.name}", changes)


@router.post("/{name}/examples")
def add_examples(site: Site, user: Admin, name: str, examples: Examples) -> Outcome:
    """Add examples, to new classes or old ones."""
    rows = examples.rows()
    if not all(labels := sorted({row.label or "" for row in rows})):
        raise HolueError("every example needs a class")
    note = f"add: {len(rows)} examples of {', '.join(labels[:3])}, by {user.name}"
    rules = examples.given(*Rules.model_fields)
    edit = site.editor(name).add(rows, rules, note, force=examples.force, dry_run=examples.dry_run)
    return outcome(site, edit, labels if examples.dry_run else [])


@router.post("/{name}/background")
def add_background(site: Site, user: Admin, name: str, texts: Texts) -> Outcome:
    """Add ordinary traffic. A label names the text's author."""
    rows = texts.rows()
    note = f"background: {len(rows)} texts, by {user.name}"
    return _edit(site, name, lambda old: old.background(rows), note, texts)


@router.post("/{name}/corrections")
def add_corrections(site: Site, user: Admin, name: str, texts: Texts) -> Outcome:
    """Pin texts to a class or, with no label, to none."""
    rows = texts.rows()
    note = f"correct: {len(rows)} texts, by {user.name}"
    return _edit(site, name, lambda old: old.correct(rows), note, texts)


@router.get("/{name}/audit")
def audit_gallery(site: Site, _: Admin, name: str) -> list[Audited]:
    """The texts most likely mislabelled."""
    gallery = site.store.open(name)
    suspects = describing.suspects(gallery)[:100]
    texts = gallery.texts([each.id for each in suspects])
    return [Audited(**dict(each), text=texts[each.id]) for each in suspects]


@router.get("/{name}/history")
def gallery_history(site: Site, _: Admin, name: str) -> list[dict[str, Any]]:
    return describing.history(site.store.open(name))


@router.post("/{name}/rollback")
def roll_back(site: Site, _: Admin, name: str, target: Rollback) -> Outcome:
    """Publish an earlier version again, under a new number."""
    return outcome(site, site.editor(name).rollback(target.version))


@router.post("/{name}/learn")
def learn_now(site: Site, _: Admin, name: str, how: Learn) -> Learned:
    """Learn from the waiting verdicts now, or discard them."""
    site.store.open(name)
    if how.discard:
        learning.discard(site.queue, name)
    return Learned(
        version=learning.learn(site.queue, site.store, site.embedder, name, force=how.force)
    )


def _edit(site: Site, name: str, change: Change, note: str, how: Editing) -> Outcome:
    return outcome(site, site.editor(name).edit(change, note, force=how.force, dry_run=how.dry_run))
