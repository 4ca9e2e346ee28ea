"""Reading and editing galleries."""

import math
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import AfterValidator, BaseModel, Field

from holue.admin.edits import GalleryEdits
from holue.admin.enrolling import account_rows
from holue.files.examples import class_name, readable, tidy
from holue.messages import MAX_ID, Time
from holue.rules.store import RuleStore
from holue.web.api.bodies import Body
from holue.web.guard import Admin
from holue.web.preview import Outcome, outcome
from holue.web.site import Site, as_fit_job, on_own_threads
from holue_gallery import describing
from holue_gallery.contents import Row
from holue_gallery.editing.browsing import HeldTexts, browse
from holue_gallery.errors import Conflict, HolueError
from holue_gallery.policy import MAX_WORDING, Action, Kind, ReviewOn, ShareSetting
from holue_gallery.report import Suspect
from holue_gallery.storage.history import History
from holue_gallery.storage.manifest import Manifest
from holue_gallery.storage.shares import ObservedShare

router = APIRouter(prefix="/v1/galleries", tags=["galleries"])

Label = Annotated[str, AfterValidator(class_name)]
Wording = Annotated[str, Field(max_length=MAX_WORDING), AfterValidator(tidy)]


class Seen(Body):
    seen_version: int | None = Field(
        None, description="Refuse the edit if an admin has published a later version than this."
    )


class Editing(Seen):
    dry_run: bool = Field(False, description="Only report the effect, with a preview on samples.")
    force: bool = Field(False, description="Publish even if it harms another class.")


class GallerySettings(Body):
    fpir: float | None = None
    unknown_share: ShareSetting | None = None
    review_on: ReviewOn | None = None
    review_above: float | None = None
    unknown_action: Action | None = None


class NewGallery(GallerySettings):
    name: str
    kind: Kind = "topic"
    starter: bool = Field(False, description="Begin with the packaged classes of common abuse.")


class ClassSettings(Body):
    action: Action | None = None
    always_review: bool | None = None
    shadow: bool | None = None
    policy_text: Wording | None = Field(None, description="What your terms say of the class.")
    legal_ground: Wording | None = Field(None, description="The law that makes it illegal.")


class Text(Body):
    text: str
    label: Label | None = None


class Texts(Editing):
    texts: list[Text] = Field(min_length=1)

    def rows(self) -> list[Row]:
        return readable((each.text, each.label) for each in self.texts)


class Examples(Texts, ClassSettings):
    pass


class AccountToEnroll(Editing, ClassSettings):
    author: str = Field(min_length=1, max_length=MAX_ID)
    label: Label | None = Field(None, description="Its class; by default, the account's own name.")


class Changes(Editing, GallerySettings, ClassSettings):
    classes: list[str] = Field([], description="Those that the class settings are for.")
    remove: bool = Field(False, description="Remove these classes.")


class Placing(Editing):
    ids: list[str] = Field(min_length=1, max_length=1000, description="Of texts in the gallery.")
    label: Label | None = Field(None, description="The class to move them to; null for none.")
    remove: bool = Field(False, description="Remove them, in place of moving them.")


class Undo(Editing):
    version: int | None = Field(None, description="By default the latest edit not yet undone.")


class Rollback(Seen):
    version: int


class Learn(Body):
    force: bool = False
    discard: bool = False
    until: Time | None = Field(None, description="Discard no verdict that is later than this.")


class Learned(BaseModel):
    version: int | None


class Audited(Suspect):
    text: str


@on_own_threads("reports", router.get(""))
def list_galleries(site: Site, _: Admin) -> list[dict[str, Any]]:
    return [describing.summary(site.store.open(name)) for name in site.store.names()]


@as_fit_job(router.post("", status_code=201))
def create_gallery(site: Site, user: Admin, new: NewGallery) -> dict[str, Any]:
    settings = new.given(*GallerySettings.model_fields, "kind", "starter")
    gallery = edits_by(site, user, new.name).create(settings)
    site.queue.log.write(f"created the gallery {new.name}", user.name, id="")
    return describing.describe(gallery)


@on_own_threads("reports", router.get("/{name}"))
def show_gallery(site: Site, _: Admin, name: str) -> dict[str, Any]:
    """What `holue gallery show --json` prints."""
    gallery = site.store.open(name)
    observed = ObservedShare(site.redis, site.settings.topic_prefix, gallery.uuid)
    return describing.describe(gallery, observed)


@as_fit_job(router.delete("/{name}", status_code=204))
def delete_gallery(site: Site, user: Admin, name: str) -> None:
    """For good, with its texts and history. It is refused while a rule chooses the gallery."""
    gallery = site.store.open(name)
    rules = RuleStore(site.redis)
    version, _ = rules.head()
    for rule in rules.load(version).definitions.rules if version else []:
        if name in (rule.galleries or ()):
            raise Conflict(f"the rule “{rule.name}” chooses this gallery; change that rule first")
    gallery.delete()
    site.queue.lessons.forget(name, site.queue.lessons.of(name))
    site.queue.log.write(f"deleted the gallery {name}", user.name, id="")


@as_fit_job(router.patch("/{name}"))
def change_gallery(site: Site, user: Admin, name: str, changes: Changes) -> Outcome:
    """Change its settings or those of its classes, or remove classes."""
    settings, labels = changes.given(*GallerySettings.model_fields), changes.classes
    of_classes = changes.given(*ClassSettings.model_fields)
    edits = edits_by(site, user, name, changes)
    if bool(of_classes or changes.remove) != bool(labels):
        raise HolueError("`classes` goes together with settings for them, or with `remove`")
    if changes.remove:
        return outcome(site, edits.remove(labels, **settings))
    known = site.policies(name).classes if changes.dry_run and changes.shadow is False else {}
    woken = [label for label in labels if label in known and known[label].shadow]
    return outcome(site, edits.set(settings, labels, **of_classes), woken)


@on_own_threads("reports", router.get("/{name}/texts"))
def list_texts(
    site: Site,
    _: Admin,
    name: str,
    label: Annotated[str | None, Query(description="A class; empty for those in none.")] = None,
    find: Annotated[str, Query(max_length=1000, description="Words that it must have.")] = "",
    id: str | None = None,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> HeldTexts:
    """Its examples, background texts and corrections, newest first."""
    return browse(site.store.open(name), label, find, id, offset, limit)


@as_fit_job(router.patch("/{name}/texts"))
def place_texts(site: Site, user: Admin, name: str, how: Placing) -> Outcome:
    """Move texts to a class or to the background, or remove them."""
    edits, ids = edits_by(site, user, name, how), {*how.ids}
    if how.remove and how.label:
        raise HolueError("texts are either removed or moved to a class, not both")
    return outcome(
        site, edits.remove_ids(ids) if how.remove else edits.move(ids, how.label or None)
    )


@as_fit_job(router.post("/{name}/examples"))
def add_examples(site: Site, user: Admin, name: str, examples: Examples) -> Outcome:
    """Add examples, to new classes or old ones."""
    rows, of_classes = examples.rows(), examples.given(*ClassSettings.model_fields)
    edit = edits_by(site, user, name, examples).add(rows, **of_classes)
    return outcome(site, edit, {row.label or "" for row in rows if examples.dry_run})


@as_fit_job(router.post("/{name}/accounts"))
def add_account(site: Site, user: Admin, name: str, account: AccountToEnroll) -> Outcome:
    """Add an account's recent posts, which workers keep with `track_authors`, as examples."""
    edits = edits_by(site, user, name, account)
    rows = account_rows(site.tracked, edits, account.author, account.label)
    return outcome(site, edits.add(rows, **account.given(*ClassSettings.model_fields)))


@as_fit_job(router.post("/{name}/background"))
def add_background(site: Site, user: Admin, name: str, texts: Texts) -> Outcome:
    """Add ordinary traffic. A label names the text's author."""
    return outcome(site, edits_by(site, user, name, texts).background(texts.rows()))


@as_fit_job(router.post("/{name}/corrections"))
def add_corrections(site: Site, user: Admin, name: str, texts: Texts) -> Outcome:
    """Pin texts to a class or, with no label, to none."""
    return outcome(site, edits_by(site, user, name, texts).correct(texts.rows()))


@on_own_threads("reports", router.get("/{name}/audit"))
def audit_gallery(site: Site, _: Admin, name: str) -> list[Audited]:
    """The texts most likely mislabelled."""
    gallery = site.store.open(name)
    suspects = describing.suspects(gallery)[:100]
    texts = gallery.texts([each.id for each in suspects])
    return [Audited(**dict(each), text=texts[each.id]) for each in suspects]


@on_own_threads("reports", router.get("/{name}/history"))
def gallery_history(site: Site, _: Admin, name: str) -> list[dict[str, Any]]:
    """Its recent versions, and the edits that can still be undone, newest first."""
    return History(site.store.open(name)).rows()


@as_fit_job(router.post("/{name}/undo"))
def undo_edit(site: Site, user: Admin, name: str, target: Undo) -> Outcome:
    """Take back one edit, and keep verdicts and later edits."""
    return outcome(site, edits_by(site, user, name, target).undo(target.version))


@as_fit_job(router.post("/{name}/rollback"))
def roll_back(site: Site, user: Admin, name: str, target: Rollback) -> Outcome:
    """Take back every edit since a version, and keep verdicts."""
    return outcome(site, edits_by(site, user, name, target).rollback(target.version))


@as_fit_job(router.post("/{name}/learn"))
def learn_now(site: Site, user: Admin, name: str, how: Learn) -> Learned:
    """Learn from the waiting verdicts now, or discard them."""
    site.store.open(name)
    if how.discard:
        until = how.until.timestamp() if how.until else math.inf
        lessons = [each for each in site.queue.lessons.of(name) if each.said["at"] <= until]
        site.queue.lessons.forget(name, lessons)
        site.queue.log.write(f"discarded {len(lessons):,} verdicts for {name}", user.name, id="")
    return Learned(version=site.learn(name, force=how.force))


def edits_by(site: Site, user: Admin, name: str, how: Seen | None = None) -> GalleryEdits:
    options = how.given(*Editing.model_fields) if how else {}

    def log(published: Manifest) -> None:
        note = published.note.removesuffix(f", by {user.name}")
        event = f"published version {published.version} of {name} ({note})"
        site.queue.log.write(event, user.name, id="")

    return GalleryEdits(
        site.store,
        lambda: site.embedder,
        name,
        by=user.name,
        waits=False,
        on_published=log,
        **options,
    )
