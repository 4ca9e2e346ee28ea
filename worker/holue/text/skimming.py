"""Reads markup of any length or intricacy, in linear time, and more roughly than its parser would.

It is for what scoring does not read to the end. It tells no roles apart.
"""

import re
from collections.abc import Iterator

from holue.text.markup import BBCODE, BBCODE_TAG, Markup, hidden_words
from holue.text.rendering import BLOCKS, Rendered, render_unformatted

PIECE = 8000  # characters: the parser of HTML is quadratic in the depth of a page

_EMPHASIS = re.compile(r"[*`]|~~|\|\||\\(?=[^\w\s])|\b_+|(?<=[^\W_])_+\b")
_BBCODE_TAG = re.compile(BBCODE_TAG, re.I)
_BBCODE_PARTS = re.compile(r"""\[/?([\w*]+)[^=\]]*(?:=["']?(.*?)["']?)?\]""", re.S)


def skim(source: str, markup: Markup) -> Rendered:
    if markup == "none":
        return Rendered(source, bytearray())
    if markup == "bbcode":
        return _skim_bbcode(source)
    # Markdown's links are left in its text, and it may hold HTML.
    return _skim_html(_EMPHASIS.sub("", source) if markup == "markdown" else source)


def _skim_html(source: str) -> Rendered:
    texts, hidden, targets, mentions = list[str](), list[str](), list[str](), set[str]()
    for piece in _pieces(source):
        found = render_unformatted(piece)
        texts.append(found.text[1:-1])  # the line breaks around a page could part a word
        hidden.append(hidden_words(piece, "html", found))
        targets += found.targets
        mentions |= found.mentions
    return Rendered(
        "".join(texts), bytearray(), " ".join(hidden), tuple(targets), frozenset(mentions)
    )


def _pieces(page: str) -> Iterator[str]:
    """Each ends where that splits no tag and no word, if it can."""
    start = 0
    while len(page) - start > PIECE:
        middle, limit = start + PIECE // 2, start + PIECE
        places = (page.rfind(mark, middle, limit) for mark in "< &")
        end = next((place for place in places if place >= 0), limit)
        yield page[start:end]
        start = end
    yield page[start:]


def _skim_bbcode(source: str) -> Rendered:
    """A tag's option is a link's target, or else hidden text."""
    targets, hidden = list[str](), list[str]()

    def shown(tag: re.Match[str]) -> str:
        ((name, option),) = _BBCODE_PARTS.findall(tag[0])
        element = BBCODE.get(name.lower())
        if option:
            (targets if element == "a" else hidden).append(option)
        return "\n" if element in BLOCKS else ""

    text = _BBCODE_TAG.sub(shown, source)
    return Rendered(text, bytearray(), " ".join(hidden), tuple(targets))
