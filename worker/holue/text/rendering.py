"""What a reader sees of a page of HTML, and what each of its characters belongs to."""

import re
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode


class Role(IntEnum):
    """What a character of a post belongs to."""

    OWN = 0
    TITLE = 1
    QUOTE = 2
    CODE = 3
    FOOTER = 4
    LINK = 5  # also a mention, and an address in a footer
    NOTICE = 6  # a footer's stock words and its telephone number, which are never scored
    HIDDEN = 7


class Rendered(NamedTuple):
    text: str
    roles: bytearray  # one for each character
    hidden: str = ""  # what a browser would not show, although a platform that strips tags may
    targets: tuple[str, ...] = ()  # of links, images and forms
    mentions: frozenset[str] = frozenset()  # the targets that are people's or hashtags' pages
    cut: bool = False  # it was too intricate to be read to its end


def names(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


BLOCKS = names(
    "address article aside blockquote body br caption center dd details div dl dt fieldset "
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hr html legend li main nav ol "
    "option p pre section summary table tbody td tfoot th thead tr ul"
)
UNSEEN = names("script style template noscript title iframe noembed noframes")
TAG_ROLES = {"blockquote": Role.QUOTE, "q": Role.QUOTE, "pre": Role.CODE, "footer": Role.FOOTER}
TAG_ROLES |= {f"h{level}": Role.TITLE for level in range(1, 7)}
ADDRESSES = "href", "src", "srcset", "action", "formaction", "poster", "xlink:href"
CAPTIONS = "alt", "title", "value", "placeholder"
# A parser copies every open <b> into each later paragraph, so their product must be bounded.
MAX_ELEMENTS, MAX_PAGE = 200_000, 250_000

_FORMATTING_NAME = r"(?:[abisu]|big|code|em|font|nobr|small|str[a-z]+|tt)\b"
_FORMATTING = re.compile(f"<{_FORMATTING_NAME}", re.I)
_FORMATTING_TAG = re.compile(rf"<(/?){_FORMATTING_NAME}(?=[\s/>])", re.I)
_CONCEALING = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse)|color\s*:\s*transparent"
    r"|(?<![\w-])(?:font-size|opacity|max-height)\s*:\s*0(?![.\d]*[1-9])|font-size\s*:\s*1px",
    re.I,
)


def render_page(page: str) -> Rendered:
    size = min(len(page), MAX_PAGE)
    while len(_FORMATTING.findall(page, 0, size)) * page.count("<", 0, size) > MAX_ELEMENTS:
        size //= 2
    return _Walk(page[:size]).rendered()._replace(cut=size < len(page))


def render_unformatted(page: str) -> Rendered:
    """All of it. Formatting tags become spans, which a parser does not copy."""
    return _Walk(_FORMATTING_TAG.sub(r"<\1span", page)).rendered()


class _Walk:
    """With a stack of its own, since a page can be nested deeper than Python's."""

    def __init__(self, page: str) -> None:
        from selectolax.lexbor import LexborHTMLParser

        self._seen, self._hidden, self._roles = list[str](), list[str](), bytearray()
        self._targets, self._mentions = list[str](), set[str]()
        self._stack: list[tuple[LexborNode | str | None, Role]]
        self._stack = [(LexborHTMLParser(f"<body>{page}").body, Role.OWN)]

    def rendered(self) -> Rendered:
        while self._stack:
            node, role = self._stack.pop()
            if isinstance(node, str):
                self._write(node, role)
            elif node:
                self._stack.append((node.next, role))
                if node.is_element_node:
                    self._enter(node, role)
                elif node.is_text_node:
                    self._write(node.text_content or "", role)
                else:
                    self._write(f" {node.comment_content or ''} ", Role.HIDDEN)
        seen, hidden = "".join(self._seen), "".join(self._hidden).strip()
        targets = tuple(dict.fromkeys(self._targets))
        return Rendered(seen, self._roles, hidden, targets, frozenset(self._mentions))

    def _write(self, text: str, role: Role) -> None:
        if role == Role.HIDDEN:
            self._hidden.append(text)
        else:
            self._seen.append(text)
            self._roles += bytes([role]) * len(text)

    def _enter(self, node: "LexborNode", outer: Role) -> None:
        role, attributes = _role(node, outer), node.attributes
        for address in filter(None, map(attributes.get, ADDRESSES)):
            self._targets.append(re.sub(r"[\t\n\r]", "", address))  # as a browser does
            if re.search("mention|hashtag", attributes.get("class") or ""):
                self._mentions.add(self._targets[-1])
        for caption in filter(None, map(attributes.get, CAPTIONS)):
            self._write(f" {caption} ", Role.HIDDEN)
        if node.tag == "hr":
            self._write("\n---\n", role)
        elif node.tag in BLOCKS or node.tag in UNSEEN:
            self._write("\n", role)
            self._stack.append(("\n", role))
        self._stack.append((node.child, role))


def _role(node: "LexborNode", outer: Role) -> Role:
    attributes = node.attributes
    classes, style = attributes.get("class") or "", attributes.get("style") or ""
    if node.tag in UNSEEN or "hidden" in attributes or _CONCEALING.search(style):
        return Role.HIDDEN
    if outer in (Role.QUOTE, Role.HIDDEN):
        return outer
    if node.tag == "a" and "mention" in classes and re.fullmatch(r"@\S{1,80}", node.text()):
        return Role.LINK
    if "signature" in classes:
        return Role.FOOTER
    if re.search(r"(?:\b|_)quote\b", classes):
        return Role.QUOTE
    return TAG_ROLES.get(node.tag or "", outer)
