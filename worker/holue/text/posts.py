"""Reads a batch of posts into columns.

Most posts are ordinary: one text with no markup and no structure, which is its only part. They are
read together, and no object is made for them. Only the others are divided one by one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from holue.messages import Item
from holue.text.batching import batched
from holue.text.disguises import Undone, find_disguises
from holue.text.limits import MAX_CHARACTERS
from holue.text.markup import Markup, framed, is_unmarked
from holue.text.normalise import normalise
from holue.text.parts import Fields, Post, draft, ordered
from holue.text.structure import has_a_quotation, may_have_structure
from holue.text.survey import MARKUP, QUOTATION, STRUCTURE, UNTIDINESS, survey
from holue_gallery.ragged import starts_of

WHOLE = -1  # in place of a role
AT_ONCE = 512  # short texts of a gallery


class Posts(Sequence[Post]):
    """A batch of posts, as columns. A post's parts are its whole, its main one and the rest."""

    # For each post:
    starts: np.ndarray  # where its parts begin, then the end
    is_ordinary: np.ndarray
    is_plain: np.ndarray  # its markup is "none"
    is_disguised: np.ndarray  # some of its prose looks so, and could not be undone
    too_long: np.ndarray
    # For each part, as in `Part`:
    texts: list[list[str]]
    role: np.ndarray
    share: np.ndarray
    borrowed: np.ndarray
    adds_links: np.ndarray

    def __init__(
        self, sent: Sequence[Sequence[str]], fields: Sequence[Fields], markups: Sequence[Markup]
    ) -> None:
        """For each post: its texts, the fields that its text was joined from, and its markup."""
        self._sent, self._markups = sent, markups
        self._plain, quoting, unusual = _read_ordinary(sent, fields, markups)
        drafts = [draft(sent[number], fields[number], markups[number]) for number in unusual]
        self._undone = _undo(self._plain, drafts)
        self._unusual = dict(zip(unusual, map(ordered, drafts), strict=True))
        self._set_posts()
        self._set_parts(quoting)

    def __len__(self) -> int:
        return len(self._sent)

    def __getitem__(self, number: int) -> Post:  # type: ignore[override]
        """That of an ordinary post is made only now."""
        number = range(len(self))[number]
        if number in self._unusual:
            return self._unusual[number]
        post = draft(self._sent[number], (), self._markups[number])
        (passage,) = post.parts[0].passages
        passage.undone = self._undone.get(number, passage.undone)
        return post

    @cached_property
    def plain(self) -> list[list[str]]:
        """For each part, its texts normalised, with their disguises."""
        return self._for_each_part(self._plain, lambda post: [part.plain for part in post.parts])

    @cached_property
    def typed(self) -> list[list[str]]:
        """For each part, its texts as they are typed, with no markup."""
        firsts = map(_first, self._sent)
        return self._for_each_part(map(framed, firsts, self._markups), lambda post: post.typed)

    def targets(self, number: int) -> list[str]:
        """Those of the links, images and forms in a post's markup."""
        return self._unusual[number].targets if number in self._unusual else []

    def links(self, number: int) -> str:
        """All that may hold a post's links: its whole text, and its targets."""
        return " ".join([*self.texts[self.starts[number]], *self.targets(number)])

    def as_sent(self, number: int) -> str:
        """A post's first text with its markup, up to the limit on length, and normalised."""
        if number not in self._unusual:
            return self._plain[number]
        text, whole = _first(self._sent[number]), self._unusual[number].parts[0].passages[0]
        is_as_sent = whole.seen.strip("\n") == text.strip("\n") and len(text) <= MAX_CHARACTERS
        return whole.plain if is_as_sent else normalise(text[:MAX_CHARACTERS])

    def _set_posts(self) -> None:
        counts = np.ones(len(self), np.int64)
        self.is_plain = np.array([markup == "none" for markup in self._markups], bool)
        self.is_ordinary = np.ones(len(self), bool)
        self.is_disguised, self.too_long = np.zeros((2, len(self)), bool)
        for number, undone in self._undone.items():
            self.is_disguised[number] = undone.doubtful
        for number, post in self._unusual.items():
            counts[number], self.is_ordinary[number] = len(post.parts), False
            self.is_disguised[number], self.too_long[number] = post.is_disguised, post.too_long
        self.starts = starts_of(counts)

    def _set_parts(self, quoting: Iterable[int]) -> None:
        undone = self._plain.copy()
        for number, each in self._undone.items():
            undone[number] = each.text
        self.texts = self._for_each_part(undone, lambda post: [part.texts for part in post.parts])
        self.role = np.full(len(self.texts), WHOLE, np.int8)
        self.share = np.ones(len(self.texts))
        self.borrowed, self.adds_links = np.zeros((2, len(self.texts)), bool)
        for number in quoting:
            self.borrowed[self.starts[number]] = True
        for number, post in self._unusual.items():
            for row, part in enumerate(post.parts, self.starts[number]):
                self.role[row] = WHOLE if part.role is None else part.role
                self.share[row], self.borrowed[row] = part.share, part.borrowed
                self.adds_links[row] = part.adds_links

    def _for_each_part(
        self, of_ordinary: Iterable[str], of_unusual: Callable[[Post], list[list[str]]]
    ) -> list[list[str]]:
        """A column of texts. `of_ordinary` has one for every post, which only those use."""
        wholes, column, done = [[text] for text in of_ordinary], [], 0
        for number, post in self._unusual.items():
            column += wholes[done:number]
            column += of_unusual(post)
            done = number + 1
        return column + wholes[done:]


def read_posts(items: Sequence[Item], markup: Markup) -> Posts:
    markups: list[Markup] = ["none" if item.is_plain else markup for item in items]
    return Posts([item.texts for item in items], [item.fields for item in items], markups)


def read_post(item: Item, markup: Markup) -> Post:
    return read_posts([item], markup)[0]


def read_whole(texts: Iterable[str], markup: Markup) -> list[tuple[str, str]]:
    """A gallery's texts: each as the encoder is given it, and as it is typed."""
    return [
        (posts.texts[whole][0], posts.typed[whole][0])
        for posts in _in_batches(texts, markup)
        for whole in posts.starts[:-1].tolist()
    ]


def main_parts(texts: Iterable[str], markup: Markup, with_links: bool) -> list[str | None]:
    """Of each of a gallery's texts, the part that is scored at the usual thresholds, as it is seen.

    None if that is the whole, or if `with_links` and the whole only adds links to it.
    """
    found = list[str | None]()
    for posts in _in_batches(texts, markup):
        for whole, end in pairwise(posts.starts.tolist()):
            is_whole = end == whole + 1 or (with_links and posts.adds_links[whole])
            found.append(None if is_whole else posts.typed[whole + 1][0])
    return found


def _first(texts: Sequence[str]) -> str:
    """An account's list of texts may be empty."""
    return texts[0] if texts else ""


def _in_batches(texts: Iterable[str], markup: Markup) -> Iterator[Posts]:
    for sent in batched(([text] for text in texts), list, AT_ONCE, AT_ONCE * 128):
        yield Posts(sent, [()] * len(sent), [markup] * len(sent))


def _read_ordinary(
    sent: Sequence[Sequence[str]], fields: Sequence[Fields], markups: Sequence[Markup]
) -> tuple[list[str], list[int], list[int]]:
    """Each post's normalised text, the posts with a quotation, and those that are not ordinary.

    The text of one that is not ordinary is empty.
    """
    singles = [
        texts[0] if len(texts) == 1 and len(texts[0]) <= MAX_CHARACTERS and not joined else ""
        for texts, joined in zip(sent, fields, strict=True)
    ]
    may_have = survey(singles)
    (in_doubt,) = may_have.nonzero()  # an empty text is always among them
    quoting, unusual = [], []
    for number, signs in zip(in_doubt.tolist(), may_have[in_doubt].tolist(), strict=True):
        text = singles[number]
        is_structured = signs & STRUCTURE and may_have_structure(text)
        if not text or is_structured or (signs & MARKUP and not is_unmarked(text, markups[number])):
            singles[number] = ""
            unusual.append(number)
            continue
        if signs & UNTIDINESS:
            text = singles[number] = normalise(text)
        if signs & QUOTATION and has_a_quotation(text):
            quoting.append(number)
    return singles, quoting, unusual


def _undo(ordinary: list[str], drafts: Sequence[Post]) -> dict[int, Undone]:
    """Undoes the drafts' passages, and returns the disguises of the ordinary texts."""
    passages = [passage for post in drafts for part in post.parts for passage in part.passages]
    found = find_disguises([*ordinary, *(passage.plain for passage in passages)])
    for place in [place for place in found if place >= len(ordinary)]:
        passages[place - len(ordinary)].undone = found.pop(place)
    return found
