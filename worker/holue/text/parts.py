"""Reads a post as its readers see it, and divides it into the parts that are scored apart."""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from holue.messages import Span
from holue.text.disguises import Undone, locate_undone
from holue.text.limits import MAX_CHARACTERS, MAX_TEXTS
from holue.text.markup import Markup, locate_rendered, render
from holue.text.normalise import locate, normalise
from holue.text.rendering import Rendered, Role
from holue.text.structure import has_a_link_within, has_a_quotation, mark_structure

Range = tuple[int, int]
Fields = Sequence[tuple[str | None, int, int]]  # that a text was joined from: name, start, end
# The part of a gallery's target FPIR that a part may add. The main part has all of the target.
SHARES = {
    Role.OWN: 0.25, Role.TITLE: 0.25, Role.QUOTE: 0.25, Role.CODE: 0.15, Role.FOOTER: 0.15,
    Role.LINK: 0.1, Role.HIDDEN: 0.05,
}  # fmt: skip
WHOLE_SHARE = 0.002  # it catches what was spread over the parts, and what a link gives away
SENTENCE_SHARE = 0.5  # for the whole, if it only adds a link that is a word of its sentence
# Links and mentions are a part only if they speak to someone: any address looks like spam.
LINK_WORDS, PERSONS = 3, {"i", "you", "your", "youre", "you're", "yourself", "ur", "she", "he"}
AUTHORS = {Role.OWN, Role.TITLE, Role.LINK, Role.NOTICE}  # not text that may be someone else's
NOT_PROSE = Role.CODE, Role.LINK, Role.HIDDEN
_NEVER_MAIN, _OWN, _OWN_AND_LINKS = {Role.LINK, Role.HIDDEN}, {Role.OWN}, {Role.OWN, Role.LINK}
_RUNS = {role: re.compile(re.escape(bytes([role])) + b"+") for role in SHARES}
_LINK_SYNTAX = re.compile(r"https?:|\bwww\.|\.(?:com|org|net|html?)\b|[^\w']|_", re.I)
_NOT_NOTICE = re.compile(b"[^%c]+" % Role.NOTICE)


class Source(NamedTuple):
    """One of an item's texts, or one of the fields that its text was joined from."""

    number: int  # of the text
    field: str | None
    offset: int  # in the text
    sent: str
    rendered: Rendered


Pieces = Sequence[tuple[Source, Range]]


@dataclass(slots=True)
class Passage:
    """What one part takes from one text."""

    pieces: Pieces  # of their rendered text
    seen: str  # the pieces, with a line break after each but the last
    plain: str
    undone: Undone  # at first the plain text: a batch's disguises are undone all at once


class Part(NamedTuple):
    role: Role | None  # None for the whole
    passages: list[Passage]
    share: float = 1.0
    borrowed: bool = False  # it may be someone else's words
    adds_links: bool = False  # it is the whole, and has only links beside the author's own words

    @property
    def texts(self) -> list[str]:
        """What the encoder is given."""
        return [each.undone.text for each in self.passages]

    @property
    def plain(self) -> list[str]:
        return [each.plain for each in self.passages]


class Post(NamedTuple):
    markup: Markup
    sources: list[Source]
    parts: list[Part]  # the whole, then the others, if it has any; the main one is first of them
    too_long: bool

    @property
    def typed(self) -> list[list[str]]:
        """For each part, its texts as they are typed, with no markup. The whole has its notices."""
        whole = [""] * len(self.parts[0].passages)
        for source in self.sources:
            whole[source.number] += "\n\n" * bool(source.offset) + source.rendered.text
        return [whole, *([each.seen for each in part.passages] for part in self.parts[1:])]

    @property
    def targets(self) -> list[str]:
        return [target for source in self.sources for target in source.rendered.targets]

    @property
    def is_disguised(self) -> bool:
        """Whether some of its prose looks disguised, and could not be undone."""
        prose = (p for p in self.parts[1:] or self.parts if p.role not in NOT_PROSE)
        return any(each.undone.doubtful for part in prose for each in part.passages)

    def span(self, passage: Passage, start: int, end: int) -> Span | None:
        """Of what was sent, for a stretch of an undone text. It stays within one field."""
        in_plain = locate_undone(passage.plain, passage.undone, start, end)
        pieces = [*_pieces_within(passage, *locate(passage.seen, *in_plain))]
        if not pieces:
            return None
        source, (start, _) = pieces[0]
        end = max(end for each, (_, end) in pieces if each is source)
        start, end = locate_rendered(source.sent, self.markup, source.rendered.text, start, end)
        offset = source.offset if source.field else None
        return Span(index=source.number, start=start, end=end, field=source.field, offset=offset)


def _pieces_within(passage: Passage, start: int, end: int) -> Iterator[tuple[Source, Range]]:
    """The passage's pieces, cut down to a stretch of what is seen of it."""
    edge = 0
    for source, (first, last) in passage.pieces:
        if edge < end and start < edge + last - first:
            yield source, (first + max(start - edge, 0), min(first + end - edge, last))
        edge += last - first + 1


def draft(texts: Sequence[str], fields: Fields, markup: Markup) -> Post:
    """A post whose disguises are not undone yet, and which has no main part."""
    sources = _sources(texts or [""], fields, markup)
    too_long = len(texts) > MAX_TEXTS or sum(map(len, texts)) > MAX_CHARACTERS
    roles, has_hidden = set[int](), False
    for source in sources:
        too_long |= source.rendered.cut
        has_hidden |= bool(source.rendered.hidden)
        roles.update(source.rendered.roles)
    is_divided = has_hidden or len(fields) > 1 or not roles <= _OWN
    present = roles | {Role.HIDDEN} if has_hidden else roles
    parts = _parts(sources, present, bool(fields)) if is_divided else []

    of_each_text = [sources] if fields else [[each] for each in sources]
    passages = [_passage(each, _NOT_NOTICE) for each in of_each_text]
    share = WHOLE_SHARE if parts else 1
    adds_links = roles == _OWN_AND_LINKS
    if adds_links and any(has_a_link_within(source.rendered.text) for source in sources):
        share = SENTENCE_SHARE
    borrowed = not roles <= AUTHORS or _any_quotes(passages)
    whole = Part(None, passages, share, borrowed, adds_links)
    return Post(markup, sources, [whole, *parts], too_long)


def ordered(post: Post) -> Post:
    """A draft with its main part first; or with the whole alone, if that is all that part is."""
    whole, *parts = post.parts
    if not parts:
        return post
    prose = (part for part in parts if part.role not in _NEVER_MAIN)
    main = max(prose, key=lambda part: (part.role in AUTHORS, sum(map(len, part.texts))))
    if len(parts) == 1 and main.texts == whole.texts:
        return post._replace(parts=[whole._replace(share=1, borrowed=main.borrowed)])
    others = (part for part in parts if part is not main)
    return post._replace(parts=[whole, main._replace(share=1), *others])


def _sources(texts: Sequence[str], fields: Fields, markup: Markup) -> list[Source]:
    """The texts share one limit on length."""
    room, sources = MAX_CHARACTERS, []
    for index, text in enumerate(texts[:MAX_TEXTS]):
        text, room = text[: max(room, 0)], room - len(text)
        for name, start, end in fields or [(None, 0, len(text))]:
            rendered = render(text[start:end], markup)
            mark_structure(rendered.text, rendered.roles)
            sources.append(Source(index, name, start, text[start:end], rendered))
    return sources


def _parts(sources: Sequence[Source], present: Set[int], are_fields: bool) -> list[Part]:
    """Each field's own words are a part. The posts of an account share theirs."""
    found = []
    for role in filter(present.__contains__, SHARES):
        passages = [_passage_of(role, source) for source in sources]
        passages = [each for each in passages if each.plain]
        are_apart = are_fields and role == Role.OWN
        for some in [[each] for each in passages] if are_apart else [passages]:
            if some:
                found.append(
                    Part(role, some, SHARES[role], role not in AUTHORS or _any_quotes(some))
                )
    if all(part.role in _NEVER_MAIN for part in found):  # as when it is a bare link
        found.append(Part(Role.OWN, [_passage([each], _NOT_NOTICE) for each in sources]))
    return found


def _any_quotes(passages: Sequence[Passage]) -> bool:
    return any(has_a_quotation(each.plain) for each in passages)


def _passage_of(role: Role, source: Source) -> Passage:
    if role == Role.HIDDEN:
        return _read([], source.rendered.hidden)
    pieces, seen = _pieces([source], _RUNS[role])
    return _read(pieces, _spoken(seen) if role == Role.LINK else seen)


def _spoken(links: str) -> str:
    """The words of some links and mentions, each in its place, if they speak to someone."""
    spelled = _LINK_SYNTAX.sub(lambda found: " " * len(found[0]), links)
    words = spelled.lower().split()
    return spelled if len(words) >= LINK_WORDS and not PERSONS.isdisjoint(words) else ""


def _passage(sources: Sequence[Source], runs: re.Pattern[bytes]) -> Passage:
    return _read(*_pieces(sources, runs))


def _pieces(sources: Sequence[Source], runs: re.Pattern[bytes]) -> tuple[Pieces, str]:
    pieces = [(each, run.span()) for each in sources for run in runs.finditer(each.rendered.roles)]
    texts = [source.rendered.text[start:end] for source, (start, end) in pieces]
    return pieces, "\n".join(texts)


def _read(pieces: Pieces, seen: str) -> Passage:
    plain = normalise(seen)
    return Passage(pieces, seen, plain, Undone(plain))
