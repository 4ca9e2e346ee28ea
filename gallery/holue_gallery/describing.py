"""A gallery as the commands and the API show it."""

from typing import Any

from pydantic import TypeAdapter

from holue_gallery.contents import Contents
from holue_gallery.errors import Conflict
from holue_gallery.policy import PROFANITY
from holue_gallery.report import ClassReport, Suspect, advice
from holue_gallery.storage.gallery import Gallery
from holue_gallery.storage.manifest import Manifest, Outdated
from holue_gallery.storage.shares import ObservedShare, share_in_use

PROVISIONAL = (
    "The last edit acts, but its whole fit is still to come, and may change these figures. The "
    "review service makes it by itself, unless it would harm a class, which its log then says. "
    "You can make it now: `holue gallery fit`."
)
FORECAST = (
    "The forecast is for an unknown share of {:g}, and not for the estimate. Once a share is set, "
    "it is for that one."
)


def describe(
    gallery: Gallery, observed: ObservedShare | None = None, per_day: int | None = None
) -> dict[str, Any]:
    """What `show --json` prints. Figures from a fit are null until there is a class."""
    manifest = _fitted(gallery)
    contents, report = gallery.contents(manifest), gallery.report(manifest)
    fitted = report.model_dump() if report else {}
    fitted.pop("margins", None)
    rates, classes = fitted.pop("rates", None), fitted.pop("classes", {})
    if contents.policy.allows_swearing:
        examples = sum(entry.label == PROFANITY for entry in contents.entries.values())
        classes[PROFANITY] = ClassReport.unfitted(examples).model_dump()
    share = share_in_use(contents.policy, observed)
    described = {
        "name": gallery.name,
        "uuid": gallery.uuid,
        **manifest.model_dump(mode="json", include={"version", "at", "backbone", "fingerprint"}),
        **contents.policy.model_dump(exclude={"classes", "share_setting"}),
        "unknown_share": share.value,
        "unknown_share_source": share.source,
        "dimension": None,
        "sharpness": None,
        **fitted,
        "background": _background(contents),
        "training": sum(entry.training for entry in contents.entries.values()),
        "corrections": sum(entry.corrected for entry in contents.entries.values()),
        "classes": [
            {"name": name, **own.model_dump(), **classes[name]}
            for name, own in sorted(contents.policy.classes.items())
        ],
        "advice": advice(contents.policy, report),
    }
    if manifest.provisional:
        described["advice"].insert(0, PROVISIONAL)
    if per_day and rates and contents.policy.live:
        counts = {name: round(rate * per_day) for name, rate in rates.items()}
        described["per_day"] = {"items": per_day, **counts}
        if share.source == "estimated":
            described["advice"].insert(0, FORECAST.format(contents.policy.unknown_share))
    return described


def summary(gallery: Gallery) -> dict[str, Any]:
    manifest = gallery.manifest()
    contents = gallery.contents(manifest)
    return {
        "name": gallery.name,
        "kind": contents.policy.kind,
        "version": manifest.version,
        "background": _background(contents),
        "classes": len(contents.policy.classes),
        "examples": sum(bool(entry.label) for entry in contents.entries.values()),
    }


def suspects(gallery: Gallery) -> list[Suspect]:
    manifest = _fitted(gallery)
    if "audit" not in manifest.parts:
        raise Conflict(f"{gallery.name} has no class that acts, so there is nothing to audit")
    return TypeAdapter(list[Suspect]).validate_json(gallery.part(manifest, "audit"))


def _fitted(gallery: Gallery) -> Manifest:
    manifest = gallery.manifest()
    if manifest.is_outdated:
        raise Outdated(gallery.name, manifest)
    return manifest


def _background(contents: Contents) -> int:
    return sum(not (e.label or e.training or e.packaged) for e in contents.entries.values())
