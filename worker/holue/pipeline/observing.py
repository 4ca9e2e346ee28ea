"""Turns scored posts into observations."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from holue import starter
from holue.erasure.contract import EXCERPT
from holue.messages import Item
from holue.pipeline.deciding import Decisions
from holue.pipeline.reasons import UNTRUSTED, Reason, has
from holue.pipeline.scorer import Scorer
from holue.pipeline.table import Table
from holue.rules.domains import addresses_in_each
from holue.rules.phones import numbers_in_each
from holue.text.posts import Posts
from holue.transport.contract import Place
from holue.waves.listing import WaveText
from holue.waves.observations import SITE, Observation, Observed
from holue_gallery.contents import text_id
from holue_gallery.policy import View
from holue_gallery.storage.snapshot import Snapshot
from holue_gallery.tensors import upload

MOST_SHARED = 3  # links of one post, and numbers
# Handles and stand-ins for links make unrelated posts look alike. What each of these does to the
# vector of an ordinary text is taken out of all of them.
TRAPPINGS = "@user {}", "@user @user {}", "{} @sam_k", "{} [URL]", "{} https://t.example/a8Xk2"
DIRECTIONS, TRIED = 4, 32
UNLIKE = 0.1  # of a class's examples have their nearest other example as far away as this
EXAMPLES = 500  # of a class, that are compared
# The model cannot tell these apart, or a person has seen them.
UNOBSERVED = UNTRUSTED & ~Reason.TOO_LONG | Reason.EMPTY | Reason.UNKNOWN_TOKENS | Reason.CORRECTED


class _Examples(NamedTuple):
    """Of one class."""

    vectors: Tensor
    usual: Tensor  # the cosine to the nearest of them, under which a post is unlike them


def shared_in(posts: Posts) -> dict[int, dict[str, str]]:
    """By row, and then by their marks: a post's numbers and links, and then their sites."""
    wholes, plain = posts.starts[:-1].tolist(), posts.plain
    texts = [" ".join(plain[whole] + posts.targets(row)) for row, whole in enumerate(wholes)]
    found = defaultdict[int, dict[str, str]](dict)
    for row, numbers in numbers_in_each(texts).items():
        for written, digits in numbers[:MOST_SHARED]:
            found[row][_mark(digits)] = written
    for row, links in addresses_in_each(texts).items():
        for page, _ in links[:MOST_SHARED]:
            found[row][_mark(page)] = page
        for _, site in links[:MOST_SHARED]:
            found[row][SITE + _mark(site)] = site
    return dict(found)


def examples_of(items: Sequence[Item], posts: Posts) -> dict[str, WaveText]:
    """By decision id, of those that have a text."""
    shared, examples = shared_in(posts), {}
    for row, item in enumerate(items):
        if not item.texts:
            continue
        shown = dict.fromkeys(each[:EXCERPT] for each in shared.get(row, {}).values())
        examples[item.decision_id] = WaveText(text=item.texts[0][:EXCERPT], shared=[*shown])
    return examples


class Observer:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer, files = scorer, scorer.encoder.files
        # Another precision of the backbone moves its vectors too little to matter here.
        self.space, self.dimension = text_id(f"{files.name} {files.dimension}")[:4], files.dimension
        # By a gallery's uuid: the version that they are of, and the examples by class.
        self._examples: dict[str, tuple[int, dict[str, _Examples | None]]] = {}

    @torch.inference_mode()
    def observe(
        self, table: Table, places: Sequence[Place], decisions: Decisions | None, after: float = 0
    ) -> Observed:
        """The posts that were sent `after` that time.

        Not those that a rule has exempted or blocked, nor several texts sent as one item.
        """
        is_settled = table.where_rules(lambda rule: rule.exempt or rule.at_least == "block")
        labels: list[str | None] = [None] * len(table)
        is_unlike = table.vectors.new_zeros(len(table), dtype=torch.bool)
        if decisions:
            is_settled |= has(decisions.reasons, UNOBSERVED)
            for snapshot, label, rows in self._classes(decisions):
                for row in rows:
                    labels[row] = f"{snapshot.gallery}/{label}"
                on_device = upload(np.array(rows), is_unlike.device)
                is_unlike[on_device] = self._is_unlike(table.vectors[on_device], snapshot, label)
        read_back = torch.column_stack([self._rounded(table.vectors), is_unlike]).cpu().numpy()

        shared, hashes = shared_in(table.posts), table.text_hashes
        unlike = read_back[:, -1].astype(bool).tolist()
        posts, observed = [], []
        for row in np.flatnonzero(table.is_one_post & ~is_settled).tolist():
            item = table.items[row]
            at = item.at.timestamp()
            if at >= after:
                post = Observation(
                    item.decision_id,
                    item.id,
                    item.author,
                    at,
                    places[row],
                    hashes[row],
                    labels[row],
                    unlike[row],
                    [*shared.get(row, ())],
                    self.space,
                )
                posts.append(post)
                observed.append(row)
        return Observed(posts, read_back[observed, :-1])

    def _rounded(self, vectors: Tensor) -> Tensor:
        rest = torch.addmm(vectors, vectors @ self._trappings.T, self._trappings, alpha=-1)
        rest *= 127 / rest.abs().amax(1, keepdim=True)
        return rest.nan_to_num_().round_().char()

    @cached_property
    def _trappings(self) -> Tensor:
        texts = starter.default_background()[:TRIED]
        dressed = [[form.format(text)] for form in ("{}", *TRAPPINGS) for text in texts]
        vectors = self._scorer.encoder.encode(dressed).probes.pooled().vectors
        means = vectors.view(-1, len(texts), self.dimension).mean(1)
        return torch.linalg.svd(means[1:] - means[0], full_matrices=False).Vh[:DIRECTIONS]

    def _classes(self, decisions: Decisions) -> list[tuple[Snapshot, str, list[int]]]:
        """Each class of a topic gallery, with the rows whose first such match it is."""
        served = {snapshot.gallery: snapshot for snapshot, _ in self._scorer.watcher.served()}
        rows_of = defaultdict[tuple[str, str], list[int]](list)
        is_left = np.ones(len(decisions), bool)
        for matches, is_asked in zip(decisions.matches, decisions.asked, strict=True):
            if matches.gallery in served and served[matches.gallery].policy.kind == "topic":
                rows = np.flatnonzero(is_left & is_asked & matches.labelled)
                is_left[rows] = False
                for row, label in zip(rows.tolist(), matches.label[rows], strict=True):
                    rows_of[matches.gallery, label].append(row)
        return [(served[gallery], label, rows) for (gallery, label), rows in rows_of.items()]

    def _is_unlike(self, vectors: Tensor, snapshot: Snapshot, label: str) -> Tensor:
        version, known = self._examples.get(snapshot.uuid, (0, {}))
        if version != snapshot.version:
            known = {}
            self._examples[snapshot.uuid] = snapshot.version, known
        if label not in known:
            known[label] = _examples_of_class(snapshot, label)
        examples = known[label]
        if not (examples and snapshot.live):
            return vectors.new_zeros(len(vectors), dtype=torch.bool)
        projected = snapshot.live.model.matcher.prototypes.space.project(vectors)[0]
        return (projected @ examples.vectors.T).amax(1) < examples.usual


def _examples_of_class(snapshot: Snapshot, label: str) -> _Examples | None:
    """None unless the gallery keeps several, in the space of the backbone's own vectors."""
    live, policy = snapshot.live, snapshot.policy
    if not (live and policy.view == View() and label in policy.classes and label in live.labels):
        return None
    kept = live.model.matcher.neighbours
    if not kept:
        return None
    vectors = kept.examples[kept.labels == live.labels.index(label)][-EXAMPLES:]
    if len(vectors) < 2:
        return None
    nearest = (vectors @ vectors.T).fill_diagonal_(-1).amax(1)
    return _Examples(vectors, nearest.quantile(UNLIKE))


def _mark(name: str) -> str:
    return text_id(name)[:12]
