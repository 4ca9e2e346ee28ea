"""Turns scored posts into observations."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from holue import starter
from holue.erasure.contract import EXCERPT, read_hash
from holue.messages import UNTRUSTED, Decision, Item, Match
from holue.pipeline.deciding import Decisions
from holue.pipeline.scorer import Scorer
from holue.pipeline.table import Table
from holue.pipeline.writing import as_objects
from holue.rules.domains import addresses_in
from holue.rules.phones import numbers_in
from holue.text.posts import Post
from holue.transport.contract import Place
from holue.waves.listing import Example
from holue.waves.observations import SITE, Observation
from holue_gallery.contents import text_id
from holue_gallery.policy import View
from holue_gallery.storage.snapshot import Snapshot

MOST_SHARED = 3  # links of one post, and numbers
# Handles and stand-ins for links make unrelated posts look alike. What each of these does to the
# vector of an ordinary text is taken out of all of them.
TRAPPINGS = "@user {}", "@user @user {}", "{} @sam_k", "{} [URL]", "{} https://t.example/a8Xk2"
DIRECTIONS, TRIED = 4, 32
UNLIKE = 0.1  # of a class's examples have their nearest other example as far away as this
EXAMPLES = 500  # of a class, that are compared
# The model cannot tell these apart, or a person has seen them.
UNOBSERVED = UNTRUSTED - {"too_long"} | {"empty", "unknown_tokens", "corrected"}


def shared_in(post: Post) -> dict[str, str]:
    """By their marks: its numbers and links, and then their sites."""
    plain = " ".join([*(each.plain for each in post.parts[0].passages), *post.targets])
    links = addresses_in(plain)[:MOST_SHARED]
    found = [("", digits, written) for written, digits in numbers_in(plain)[:MOST_SHARED]]
    found += [("", page, page) for page, _ in links] + [(SITE, site, site) for _, site in links]
    return {kind + text_id(name)[:12]: shown for kind, name, shown in found}


def example_of(item: Item, post: Post) -> Example:
    shared = dict.fromkeys(each[:EXCERPT] for each in shared_in(post).values())
    return Example(text=item.texts[0][:EXCERPT], shared=[*shared])


class Observer:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer, files = scorer, scorer.encoder.files
        # Another precision of the backbone moves its vectors too little to matter here.
        self.space, self.dimension = text_id(f"{files.name} {files.dimension}")[:4], files.dimension
        self._classes: dict[str, tuple[int, dict[str, tuple[Tensor, float]]]] = {}

    def observe(
        self, table: Table, places: Sequence[Place], decided: Decisions | None
    ) -> Iterator[Observation]:
        """Not those that a rule has exempted or blocked, nor several texts sent as one item."""
        topics = {
            s.gallery: s for s, _ in self._scorer.watcher.served() if s.policy.kind == "topic"
        }
        rest = table.vectors - table.vectors @ self._trappings.T @ self._trappings
        rounded = (127 * rest / rest.abs().amax(1, keepdim=True)).nan_to_num().round().char().cpu()
        decisions: Sequence[Decision | None] = (
            as_objects(decided) if decided else [None] * len(table)
        )
        matches = [_topic_match(each, topics) for each in decisions]
        classes, unlike = defaultdict[tuple[str, str], list[int]](list), set[int]()
        for row, match in enumerate(matches):
            if match and match.label:
                classes[match.gallery, match.label].append(row)
        for (name, label), some in classes.items():
            unlike.update(compress(some, self._unlike(table.vectors[some], topics[name], label)))
        rows = zip(
            table.items, places, decisions, matches, table.posts, np.asarray(rounded), strict=True
        )
        for row, (item, place, decision, match, post, vector) in enumerate(rows):
            if not post or item.pooled or not any(post.parts[0].texts) or _is_settled(decision):
                continue
            yield Observation(
                item.decision_id,
                item.id,
                item.author,
                item.at.timestamp(),
                place,
                read_hash(item.texts[0]),
                f"{match.gallery}/{match.label}" if match else None,
                row in unlike,
                [*shared_in(post)],
                self.space,
                vector.tobytes(),
            )

    @cached_property
    def _trappings(self) -> Tensor:
        texts = starter.default_background()[:TRIED]
        dressed = [[form.format(text)] for form in ("{}", *TRAPPINGS) for text in texts]
        vectors = self._scorer.encoder.encode(dressed).probes.pooled().vectors
        means = vectors.view(-1, len(texts), self.dimension).mean(1)
        return torch.linalg.svd(means[1:] - means[0], full_matrices=False).Vh[:DIRECTIONS]

    def _unlike(self, vectors: Tensor, snapshot: Snapshot, label: str) -> list[bool]:
        """For each; or nothing, if the gallery keeps no examples in the space of these vectors."""
        live = snapshot.live
        near = live and live.model.matcher.neighbours
        if not (
            live and near and snapshot.policy.view == View() and label in snapshot.policy.classes
        ):
            return []
        if self._classes.get(snapshot.uuid, (0,))[0] != snapshot.version:
            self._classes[snapshot.uuid] = snapshot.version, {}
        known = self._classes[snapshot.uuid][1]
        if label not in known:
            number = live.labels.index(label) if label in live.labels else -1
            examples = near.examples[near.labels == number][-EXAMPLES:]
            nearest = (examples @ examples.T).fill_diagonal_(-1)
            known[label] = (
                examples,
                float(nearest.amax(1).quantile(UNLIKE)) if len(examples) else -1,
            )
        examples, usual = known[label]
        mu = live.model.matcher.prototypes.space.project(vectors)[0]
        return ((mu @ examples.T).amax(1) < usual).tolist() if len(examples) > 1 else []


def _topic_match(decision: Decision | None, topics: Container[str]) -> Match | None:
    matches = decision.matches if decision else []
    return next((each for each in matches if each.label and each.gallery in topics), None)


def _is_settled(decision: Decision | None) -> bool:
    if decision is None:
        return False
    by_rule = any(rule.exempt or rule.at_least == "block" for rule in decision.rules)
    return by_rule or not UNOBSERVED.isdisjoint(decision.reasons)
