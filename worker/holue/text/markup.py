"""Parses HTML, Markdown and BBCode, the last two by way of HTML, and traces the result back."""

import html
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from holue.text.limits import MAX_CHARACTERS
from holue.text.rendering import Rendered, names, render_page
from holue.text.starred import unstarred

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

Markup = Literal["none", "html", "markdown", "bbcode"]

BBCODE = {
    "quote": "blockquote", "code": "pre", "php": "pre", "html": "pre", "sig": "footer", "url": "a",
    "email": "a", "hr": "hr", "br": "br", "heading": "h2", "h1": "h1", "h2": "h2", "h3": "h3",
    **dict.fromkeys(names("list * li ul ol table tr td th center left right align indent"), "div"),
    **dict.fromkeys(names("b i u s sub sup color size font spoiler highlight icode"), "span"),
    **dict.fromkeys(names("img youtube video media attach user mention"), "span"),
}  # fmt: skip
# The tags whose option is no text.
STYLING = names("color size font list align indent img media attach user")
# A table pads every row and a reference is copied to every use, so their size must be bounded.
MAX_CELLS, MAX_COPIED = 20_000, 1_000_000
LOOKAHEAD = 2000  # characters of the source, for the next letter that a reader sees

_ATTRIBUTE = (
    r"""[\w:.-]+\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s<>]*+)|hidden|open|nowrap|checked|controls"""
)
_TAG = rf"</?[a-z][a-z\d:]*+(?:-[a-z]++)?(?:\s++(?:{_ATTRIBUTE}))*+\s*+/?>|<!doctype[^<>]*>"
_BBCODE_NAMES = "|".join(map(re.escape, BBCODE))
BBCODE_TAG = rf"\[/?(?:{_BBCODE_NAMES})(?::\w{{1,10}}){{0,2}}(?:(?: \w+)?=[^\[\]]*)?\]"
# What is plainly syntax, and holds none of the post's words.
_SYNTAX = {
    "html": _TAG,
    "markdown": (
        rf"{_TAG}|\]\([^()\s]*|\]\[[^\[\]]*\]|^ *\[[^\[\]]*\]: *\S+|^ *\d+[.)] "
        r"|^[ >]*(?:```|~~~)[\w+#-]+\s*$"
    ),
    "bbcode": BBCODE_TAG,
}
_UNSHOWN = r"<!--.*?(?:-->|\Z)|<(style|script)\b.*?(?:</\1|\Z)|!\[[^\[\]]*\]"
_ENTITY = re.compile(r"&#?\w{1,32};")
_WORD = re.compile(r"[^\W\d_]+")
# As ||this|| is. One that is never closed is matched too, so that its line is searched only once.
_SPOILER = re.compile(r">!([^\n<]*)!<|(>![^\n<]*)")
# Most posts are spared their parser, since it would only frame them and decode these entities.
_USUAL_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|nbsp|#39|#x27|#[89]\d{3}|#12\d{4});", re.ASCII)
_NO_TEXT = r"\0-\t\v-\x1f\ud800-\udfff"  # a line break is text
_INERT_IN_MARKDOWN = "|".join(
    [
        rf"[^{_NO_TEXT}\n\\`*_~\]<&|]++",
        r"\](?![(:])",  # of no link and no reference
        r"(?<!!)<(?![A-Za-z/!?]|[^ <>]*+>)",  # of no spoiler, tag or address
        r"&(?!#?\w++;)",
        r"(?<=[^\W_])_++(?=[^\W_])",  # within a word
        r"(?<= )(?:\*++|_++)(?= )",
        r"\*(?![^*]*+\*)|_(?![^_]*+_)|`(?![^`]*+`)",  # the only one, which has no partner
        r"~(?!~)|\|(?!\|)",
        f"(?a:{_USUAL_ENTITY.pattern})",
    ]
)
_OPENS_A_BLOCK = r"[\s>=_*]|[+-](?![^\s-])|#++(?!\S)|\d++[.)](?!\S)"
_NEEDS_NO_PARSER = {
    "html": re.compile(
        rf"(?:[^{_NO_TEXT}<&]++|<(?![A-Za-z/!?])|&(?![#\w])|(?a:{_USUAL_ENTITY.pattern}))++"
    ),
    "markdown": re.compile(rf"(?!{_OPENS_A_BLOCK})(?:{_INERT_IN_MARKDOWN})++(?<!\s)"),
    "bbcode": re.compile(rf"[^{_NO_TEXT}\[]++"),
}


def render(source: str, markup: Markup) -> Rendered:
    """Whatever words the parser drops are hidden text, since another might show them."""
    if markup != "none" and not _NEEDS_NO_PARSER[markup].fullmatch(source):
        return _parsed(source, markup)
    text = framed(_decoded(source, markup), markup)
    return Rendered(text, bytearray(len(text)))


def is_unmarked(source: str, markup: Markup) -> bool:
    """Whether it surely reads as it was sent."""
    if markup == "none":
        return True
    needs_no_parser = _NEEDS_NO_PARSER[markup].fullmatch(source)
    return bool(needs_no_parser) and _decoded(source, markup) == source


def framed(text: str, markup: Markup) -> str:
    """With the line breaks that a parser puts around a text."""
    return text if markup == "none" else text.join(_frame(markup))


@cache
def _frame(markup: Markup) -> list[str]:
    return _parsed("x", markup).text.split("x")


def _decoded(source: str, markup: Markup) -> str:
    if markup in ("none", "bbcode") or "&" not in source:
        return source
    return _USUAL_ENTITY.sub(lambda entity: html.unescape(entity[0]), source)


def _parsed(source: str, markup: Markup) -> Rendered:
    found = render_page(_AS_HTML[markup](source))
    hidden = hidden_words(source, markup, found)
    cut = found.cut or max(len(hidden), len(found.text)) > 2 * MAX_CHARACTERS
    return found._replace(hidden=hidden[: 2 * MAX_CHARACTERS], cut=cut)


def hidden_words(source: str, markup: Markup, found: Rendered) -> str:
    """What the page hides, and what its parser dropped."""
    return " ".join([found.hidden, *_dropped(source, markup, found)]).strip()


def locate_rendered(
    source: str, markup: Markup, text: str, start: int, end: int
) -> tuple[int, int]:
    """Where `text[start:end]` came from. Parsers keep no offsets, so its letters are followed."""
    if markup == "none":
        return start, end
    bare, entity_ends = _blanked(source, _SYNTAX[markup]), {}
    if markup != "bbcode":
        bare = _blanked(_blanked(source, _UNSHOWN), _SYNTAX[markup])
        entity_ends = {each.start(): each.end() for each in _ENTITY.finditer(bare)}
        bare = _ENTITY.sub(lambda m: html.unescape(m[0]).ljust(len(m[0]))[: len(m[0])], bare)
    position, found = 0, list[int]()
    for place, char in enumerate(text[:end]):
        reach = LOOKAHEAD if char.isalnum() else 8
        at = -1 if char.isspace() else bare.find(char, position, position + reach)
        if at >= 0:
            position = entity_ends.get(at, at + 1)
            if place >= start:
                found += at, position
    return (found[0], found[-1]) if found else (0, len(source))


def _blanked(source: str, pattern: str) -> str:
    return re.sub(pattern, lambda found: " " * len(found[0]), source, flags=re.I | re.S | re.M)


def _dropped(source: str, markup: Markup, found: Rendered) -> Iterator[str]:
    """Each line of the source with a word that is nowhere in the result."""
    kept = " ".join({*_WORD.findall(" ".join([found.text, found.hidden, *found.targets]))})
    bare = _ENTITY.sub(" ", _blanked(source, _SYNTAX[markup]))
    lost = {word for word in {*_WORD.findall(bare)} if word not in kept}
    for line in bare.splitlines() if lost else ():
        if not lost.isdisjoint(_WORD.findall(line)):
            yield re.sub(r"[<>\[\]`|]", " ", line)


@cache
def _markdown(tables: bool, references: bool) -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").enable(["strikethrough", *["table"] * tables])
    return parser if references else parser.disable("reference")


def _from_markdown(source: str) -> str:
    def escaped(word: re.Match[str]) -> str:
        """The stars of f**k are no emphasis."""
        return word[0].replace("*", r"\*") if unstarred(word[0].lower()) else word[0]

    source = re.sub(r"\b[A-Za-z]+\*+[A-Za-z]*", escaped, source)
    source = _SPOILER.sub(r"\1\2", source)
    widest = max(line.count("|") for line in source.split("\n"))
    parser = _markdown(
        tables=widest * source.count("\n") <= MAX_CELLS,
        references=source.count("[") * len(source) <= MAX_COPIED,
    )
    return parser.render(source).replace("||", "")


@cache
def _bbcode() -> Any:
    from bbcode import Parser

    parser = Parser(install_defaults=False)
    for name in BBCODE:
        parser.add_formatter(name, None)
    return parser


def _from_bbcode(source: str) -> str:
    source = re.sub(r"(\[/?(?:\w+|\*)(?:=[^\[\]]*?)?)(?::[a-z])?:\w{8}\]", r"\1]", source)  # phpBB
    parser, page = _bbcode(), []
    tokens = parser.tokenize(source)
    for (kind, name, options, text), (*_, following) in zip(
        tokens, [*tokens[1:], [""]], strict=False
    ):
        if kind == parser.TOKEN_TAG_END:
            page.append(f"</{BBCODE[name]}>")
        elif kind == parser.TOKEN_TAG_START and re.fullmatch(BBCODE_TAG, text, re.I):
            page.append(_start_tag(name, options.get(name, ""), following))
        else:  # text, which [I am here] is too
            page.append(html.escape(text))
    return "".join(page)


def _start_tag(name: str, option: str, following: str) -> str:
    if name in ("url", "email", "img"):
        return f'<{BBCODE[name]} href="{html.escape(option or following)}">'
    caption = "" if name in STYLING else html.escape(option)
    return f'<{BBCODE[name]} title="{caption}">'


_AS_HTML: dict[Markup, Callable[[str], str]] = {
    "html": str,
    "markdown": _from_markdown,
    "bbcode": _from_bbcode,
}
