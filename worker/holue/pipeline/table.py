"""What is known of a batch before any gallery scores it, as columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from holue.encoder.batch import Encoded
from holue.messages import AppliedRule, Item
from holue.pipeline.reasons import Bits, Mask, Reason, where
from holue.text.language import Language, languages_of
from holue.text.posts import Posts
from holue_gallery.contents import text_id
from holue_gallery.tensors import upload

Rows = NDArray[np.intp]
Chosen = dict[int, Sequence[str]]  # by post: the galleries that it is limited to


@dataclass(frozen=True)
class Table:
    """It has a row for each post. `encoded`, and some of `posts`, have one for each part."""

    items: Sequence[Item]
    posts: Posts
    encoded: Encoded
    rules: Sequence[list[AppliedRule]]

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def wholes(self) -> Rows:
        """For each post, the row of its whole among the parts."""
        return self.posts.starts[:-1]

    @cached_property
    def sizes(self) -> Rows:
        """For each post, how many parts it has, with the whole."""
        return self.posts.starts[1:] - self.wholes

    @cached_property
    def mains(self) -> Rows:
        """For each post, the row of its main part, which is the whole if there is no other."""
        return self.wholes + (self.sizes > 1)

    @cached_property
    def owners(self) -> Rows:
        """For each part, its post."""
        return np.arange(len(self)).repeat(self.sizes)

    @property
    def is_divided(self) -> bool:
        """Whether any post has parts beside its whole."""
        return bool(self.posts.starts[-1] > len(self))

    def parts_of(self, post: int) -> slice:
        return slice(self.posts.starts[post], self.posts.starts[post + 1])

    def any_part(self, of_parts: Mask) -> Mask:
        return np.logical_or.reduceat(of_parts, self.wholes)

    def where_rules(self, test: Callable[[AppliedRule], bool]) -> Mask:
        """For each post, whether any of the rules that apply to it passes the test."""
        return np.array([bool(applied) and any(map(test, applied)) for applied in self.rules], bool)

    @cached_property
    def is_one_post(self) -> Mask:
        """For each item, whether it has a text, and is not several posts that were sent as one."""
        is_pooled = np.array([item.pooled for item in self.items], bool)
        return ~is_pooled & ~self.encoded.empty[self.wholes]

    @cached_property
    def text_hashes(self) -> list[str]:
        """For each post, the `read_hash` of its first text, by which it is erased."""
        return [text_id(self.posts.as_sent(row)) for row in range(len(self))]

    @cached_property
    def languages(self) -> list[Language]:
        return languages_of(self.posts)

    @cached_property
    def chosen(self) -> Chosen:
        return chosen_galleries(self.items, self.rules)

    @cached_property
    def problems(self) -> Bits:
        """Letters are unknown if the whole's or the main part's are. Any part can be too long."""
        encoded = self.encoded
        too_long = self.posts.too_long | self.any_part(encoded.too_long)
        empty = ~self.any_part(~encoded.empty) & ~too_long
        unknown = encoded.unknown_tokens[self.wholes] | encoded.unknown_tokens[self.mains]
        return (
            where(too_long, Reason.TOO_LONG)
            | where(empty, Reason.EMPTY)
            | where(unknown, Reason.UNKNOWN_TOKENS)
        )

    @cached_property
    def vectors(self) -> Tensor:
        """Of the main parts, which lack the links, quotes and footers that unlike posts share."""
        of_parts = self.encoded.probes.pooled().vectors
        return of_parts[upload(self.mains, of_parts.device)] if self.is_divided else of_parts


def chosen_galleries(items: Sequence[Item], rules: Sequence[list[AppliedRule]]) -> Chosen:
    """A caller's choice stands, or else that of the first rule that makes one."""
    chosen: Chosen = {}
    for row, (item, applied) in enumerate(zip(items, rules, strict=True)):
        if item.galleries:
            chosen[row] = item.galleries
        elif applied:
            choices = [rule.galleries for rule in applied if rule.galleries]
            if choices:
                chosen[row] = choices[0]
    return chosen
