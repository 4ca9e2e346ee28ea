"""Waves, and what an admin can do about them."""

from fastapi import APIRouter
from pydantic import Field

from holue.admin.enrolling import clear_wave, enroll_wave
from holue.waves.listing import Dismissal, Handling, Wave
from holue.web.api.galleries import ClassSettings, Editing, Label, edits_by
from holue.web.guard import Admin
from holue.web.preview import Outcome, outcome
from holue.web.site import Site, as_fit_job, on_own_threads

router = APIRouter(prefix="/v1/waves", tags=["waves"])


class IntoGallery(Editing):
    gallery: str
    example_ids: list[str] | None = Field(None, description="Only these of its examples.")


class AsClass(IntoGallery, ClassSettings):
    label: Label = Field(description="A new class, or an old one.")


@on_own_threads("reports", router.get(""))
def list_waves(site: Site, _: Admin) -> list[Wave]:
    """Largest first, with the surges and drifts of classes, and those that have been dealt with."""
    return site.waves.listing()


@on_own_threads("reports", router.get("/dismissed"))
def list_dismissals(site: Site, _: Admin) -> list[Dismissal]:
    """The dismissed waves whose posts have expired. Reopening one forgets it."""
    return site.waves.dismissals()


@as_fit_job(router.post("/{wave}/examples"))
def enroll(site: Site, user: Admin, wave: str, how: AsClass) -> Outcome:
    """Add its examples to a class. A few seconds later, its earlier posts are decided again."""
    edits, of_class = edits_by(site, user, how.gallery, how), how.given(*ClassSettings.model_fields)
    edit = enroll_wave(site.waves, wave, edits, how.label, how.example_ids, **of_class)
    return outcome(site, edit, [how.label] if how.dry_run else [])


@as_fit_job(router.post("/{wave}/background"))
def add_as_harmless(site: Site, user: Admin, wave: str, how: IntoGallery) -> Outcome:
    """Add its examples to the background."""
    edits = edits_by(site, user, how.gallery, how)
    return outcome(site, clear_wave(site.waves, wave, edits, how.example_ids))


@router.post("/{wave}/dismiss", status_code=204)
def dismiss(site: Site, user: Admin, wave: str) -> None:
    """Never list it, or posts like its own, again. No gallery changes."""
    site.waves.handle(wave, Handling(state="dismissed", by=user.name))
    site.queue.log.write(f"dismissed the wave {wave}", user.name, id="")


@router.post("/{wave}/reopen", status_code=204)
def reopen(site: Site, user: Admin, wave: str) -> None:
    """List it as open again. No gallery changes."""
    site.waves.handle(wave, Handling())
    site.queue.log.write(f"reopened the wave {wave}", user.name, id="")
