"""What a worker needs of a gallery, loaded from Redis and never changed."""

from dataclasses import dataclass
from typing import NamedTuple

from holue_gallery.corrections import Corrections
from holue_gallery.errors import HolueError
from holue_gallery.model.model import Model, Rules
from holue_gallery.parts import unpack_model
from holue_gallery.policy import Policy
from holue_gallery.store import Gallery


class NoClass(HolueError):
    """The gallery has nothing to match against."""


class Classifier(NamedTuple):
    labels: list[str]
    model: Model
    rules: Rules


@dataclass(frozen=True)
class Snapshot:
    gallery: str
    uuid: str
    version: int
    policy: Policy
    live: Classifier
    shadow: Classifier | None  # the gallery as it would be if its shadow classes acted
    corrections: Corrections
    chunks: dict[str, bytes]  # so that the next version fetches only what is new


def load_snapshot(
    gallery: Gallery, fingerprint: str, device: str = "cpu", previous: Snapshot | None = None
) -> Snapshot:
    """The current snapshot for an encoder: `previous` itself, if that still is it."""
    name, version = gallery.name, gallery.current().get(fingerprint)
    if previous and (previous.uuid, previous.version) == (gallery.uuid, version):
        return previous
    manifest = gallery.manifest(version)
    chunks: dict[str, bytes] = {}

    def read(part: str) -> bytes:
        for digest in manifest.parts[part]:
            chunks[digest] = (previous and previous.chunks.get(digest)) or gallery.chunk(digest)
        return b"".join(chunks[digest] for digest in manifest.parts[part])

    def classifier(prefix: str, labels: list[str]) -> Classifier:
        model = unpack_model(lambda part: read(prefix + part), device)
        return Classifier(labels, model, Rules.of(policy, labels, device))

    policy = Policy.model_validate_json(read("policy"))
    if not policy.live:
        acting = " that is not a shadow" if policy.classes else ""
        raise NoClass(
            f"the gallery {name} has no class{acting}; `holue gallery add {name} FILE` adds one"
        )
    if version is None:
        raise HolueError(
            f"the gallery {name} was fitted with {manifest.backbone}, and has no snapshot for this "
            f"encoder; `holue gallery fit {name}`, with this backbone set, makes one"
        )
    shadows = len(policy.live) < len(policy.classes)
    return Snapshot(
        gallery=name,
        uuid=gallery.uuid,
        version=version,
        policy=policy,
        live=classifier("", policy.live),
        shadow=classifier("shadow/", sorted(policy.classes)) if shadows else None,
        corrections=Corrections(read("corrections")),
        chunks=chunks,
    )
