"""What a worker needs of a gallery, loaded from Redis and never changed."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from safetensors import SafetensorError
from torch import OutOfMemoryError

from holue_gallery.corrections import Corrections
from holue_gallery.errors import HolueError
from holue_gallery.model.fuser import log_odds_of_known
from holue_gallery.model.increments import Increment, extended
from holue_gallery.model.model import ClassActions, Model
from holue_gallery.policy import Policy
from holue_gallery.storage.gallery import Gallery
from holue_gallery.storage.manifest import Added, Manifest, Outdated, increment_names
from holue_gallery.storage.parts import unpack_model
from holue_gallery.tensors import ReadPart

BACKGROUND = ""  # stands for it among the classes of `Snapshot.languages`
KEPT_CHUNKS = 16  # a part with more is not kept twice in memory
REPLACED = {"reference", "added/report", "corrections"}  # parts that a quick fit may replace


class NoClass(HolueError):
    """The gallery has never had anything to match against."""


class ServedModel(NamedTuple):
    labels: list[str]  # of its prototypes; after a quick fit, a stacked class may have two
    model: Model
    actions: ClassActions

    def shifted(self, shift: float) -> ServedModel:
        """The same, with this shift of its fuser's log-odds in place of any earlier one."""
        fuser = replace(self.model.fuser, shift=shift)
        return self._replace(model=replace(self.model, fuser=fuser))


@dataclass(frozen=True)
class Snapshot:
    gallery: str
    uuid: str
    manifest: Manifest
    policy: Policy
    live: ServedModel | None  # None once an admin has taken away its last class that acts
    shadow: ServedModel | None  # the gallery as it would be if its shadow classes acted
    corrections: Corrections
    languages: Mapping[str, list[str]]  # by class: the foreign ones that it has examples in
    chunks: dict[str, bytes]  # so that the next version fetches only what is new
    estimated_share: float | None = None  # if its models are moved from the share of their fit

    @property
    def models(self) -> list[ServedModel]:
        """The live one and then the shadow, as far as it has them."""
        return [each for each in (self.live, self.shadow) if each]

    @property
    def unknown_share(self) -> float:
        """The share of traffic in no class that its `p_error` is for."""
        return self.estimated_share or self.policy.unknown_share

    def at_share(self, unknown_share: float) -> Snapshot:
        """The same version for another unknown share, which changes no score and no threshold."""
        if unknown_share == self.unknown_share:
            return self
        shift = log_odds_of_known(unknown_share) - log_odds_of_known(self.policy.unknown_share)
        live = self.live.shifted(shift) if self.live else None
        shadow = self.shadow.shifted(shift) if self.shadow else None
        return replace(self, live=live, shadow=shadow, estimated_share=unknown_share)

    @property
    def version(self) -> int:
        return self.manifest.version

    @property
    def at(self) -> datetime:
        return self.manifest.at


def load_snapshot(
    gallery: Gallery, fingerprint: str, device: str = "cpu", previous: Snapshot | None = None
) -> Snapshot:
    """The current snapshot for a backbone: `previous` itself, if that still is it."""
    name, version = gallery.name, gallery.current().get(fingerprint)
    if previous and (previous.uuid, previous.version) == (gallery.uuid, version):
        return previous
    manifest = gallery.manifest(version)
    if manifest.is_outdated:
        raise Outdated(name, manifest)
    if version is None and manifest.has_model:
        raise HolueError(
            f"the gallery {name} was fitted with {manifest.backbone}, and has no snapshot for this "
            f"encoder; `holue gallery reencode {name}`, with this backbone set, makes one"
        )
    served = previous and previous.uuid == gallery.uuid
    if not served and "space" not in manifest.parts and not _had_a_class(gallery):
        # Shadows alone are served, unless that would act on every item for want of a class.
        shadows = "shadow/space" in manifest.parts
        if not (shadows and gallery.policy(manifest).unknown_action == "allow"):
            acting = " that is not a shadow" * shadows
            raise NoClass(
                f"the gallery {name} has no class{acting}; `holue gallery add {name} FILE` adds one"
            )
    try:
        return assemble(gallery, manifest, {}, device, previous)
    except (OutOfMemoryError, MemoryError) as error:
        raise HolueError(
            f"there is too little memory on {device} to load version {manifest.version} of {name}"
        ) from error
    except RuntimeError as error:  # torch's, which is seldom about the data: chunks are checked
        cause = str(error).partition("\n")[0]
        raise HolueError(
            f"version {manifest.version} of {name} could not be loaded on {device}: {cause}"
        ) from error
    except (ValueError, LookupError, TypeError, SafetensorError) as error:
        raise HolueError(
            f"version {manifest.version} of {name} is damaged; try `holue gallery fit {name}`"
        ) from error


def assemble(
    gallery: Gallery,
    manifest: Manifest,
    unpublished: Mapping[str, bytes],
    device: str = "cpu",
    previous: Snapshot | None = None,
) -> Snapshot:
    """From the manifest's parts, and those of an edit that is only being tried."""
    known, chunks = previous.chunks if previous else {}, dict[str, bytes]()

    def read(part: str) -> bytes:
        if part in unpublished:
            return unpublished[part]
        found = {each: known.get(each) or gallery.chunk(each) for each in manifest.parts[part]}
        chunks.update(found if len(found) <= KEPT_CHUNKS else {})
        return b"".join(found[digest] for digest in manifest.parts[part])

    names = increment_names({*manifest.parts, *unpublished})
    if previous and _only_adds(previous.manifest, manifest):
        snapshot, names = previous, names[len(increment_names(previous.manifest.parts)) :]
        if manifest.parts.get("corrections") != previous.manifest.parts.get("corrections"):
            snapshot = replace(snapshot, corrections=Corrections(read("corrections")))
    else:
        policy = Policy.model_validate_json(read("policy"))
        live, shadow = _served_models(policy, read, device)
        corrections = Corrections(read("corrections")) if live else Corrections()
        languages = json.loads(read("languages")) if live or shadow else {}
        snapshot = Snapshot(
            gallery.name, "", manifest, policy, live, shadow, corrections, languages, chunks
        )
    snapshot = replace(snapshot, uuid=gallery.uuid, manifest=manifest)
    return _with_increments(snapshot, names, read, device) if names else snapshot


def _had_a_class(gallery: Gallery) -> bool:
    """If its first versions have left the history, it is presumed so."""
    history = gallery.history()
    return history[-1].version > 1 or any("space" in each.parts for each in history)


def _only_adds(old: Manifest, new: Manifest) -> bool:
    return all(new.parts.get(name) == old.parts[name] for name in old.parts.keys() - REPLACED)


def _served_models(
    policy: Policy, read: ReadPart, device: str
) -> tuple[ServedModel | None, ServedModel | None]:
    def served(prefix: str, labels: list[str]) -> ServedModel:
        model = unpack_model(lambda part: read(prefix + part), device)
        if len(model.matcher.prototypes.directions) != len(labels):
            raise ValueError("the prototypes are not the classes'")
        return ServedModel(labels, model, ClassActions.of(policy, labels, device))

    live, every = policy.live, policy.fitted
    return served("", live) if live else None, served("shadow/", every) if every != live else None


def _with_increments(snapshot: Snapshot, names: list[str], read: ReadPart, device: str) -> Snapshot:
    assert snapshot.live  # only a fitted gallery takes increments
    stored = {name: Added.model_validate_json(read(f"{name}/classes")) for name in names}
    classes, languages = dict(snapshot.policy.classes), dict(snapshot.languages)
    if not any(each.classes or each.placed for each in stored.values()):
        return snapshot
    labels, model, _ = snapshot.live
    labels, numbers = list(labels), _replaceable(snapshot.live)
    increments = []
    for name, added in stored.items():
        classes |= added.classes
        for label, codes in added.languages.items():
            languages[label] = sorted({*languages.get(label, []), *codes})
        for label in added.placed:
            if label not in numbers:
                numbers[label] = len(labels)
                labels.append(label)
        if added.placed:
            increment = Increment.unpack(read(f"{name}/model"), device)
            increments.append((increment, [numbers[label] for label in added.placed]))
    policy = snapshot.policy.model_copy(update={"classes": classes})
    model = extended(model, increments, labels)
    live = ServedModel(labels, model, ClassActions.of(policy, labels, device))
    return replace(snapshot, policy=policy, live=live, languages=languages)


def _replaceable(served: ServedModel) -> dict[str, int]:
    """The number of each class's prototype, unless the stacker's weights depend on it."""
    stacker = served.model.matcher.stacker
    stacked = set(stacker.is_stacked.nonzero()[:, 0].tolist() if stacker else [])
    return {label: number for number, label in enumerate(served.labels) if number not in stacked}
