"""Finds a post's title, quotes, code, footer and links by the customs of mail and chat."""

import re
from collections.abc import Iterator

from holue.text.rendering import Role

FOOTER_CHARACTERS = 1000  # more after a rule is a section, and not a footer
NAME_WORDS = 2  # of a list or a device, in a notice
QUOTED_SHARE, QUOTED_CHARACTERS = 0.15, 10


def _lines(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.M | re.I)


_FORMULA = (
    r"sent (?:from|via|with|using) |get outlook |you(?:'re| are| have)? receiv\w+ this "
    r"|you are (?:currently )?subscribed|unsubscribe|mailing list|reply to this e-?mail"
    r"|to (?:view|visit|post to|stop receiving|manage|change|leave|opt out) |for more options"
    r"|this (?:e-?mail|message|communication)\b|intended recipient|received (?:this|it) in error"
    r"|consider the environment|manage your |do not reply"
)
# A notice is a footer's sentence with a formula and hardly a word but these, which go unscored.
_STOCK = """
a about account address addressed addressee all an and android any app are at attachments
automatically be because been before below blackberry brevity by can change click confidential
consider contain copy currently delete device digest directly disclose discussion distribute do e
email emails entity environment error excuse files follow following for forum from galaxy get github
gmail google group groups has have here if immediately in individual information intended ios ipad
iphone is it its leave legally link list lists longer mail mailing manage may member mentioned
message messages mobile more must my named newsletter no not notification notifications notify of on
only opt options or other our out outlook page phone please post preferences printing privileged
profile prohibited re receive received receiving recipient reply samsung send sender sent settings
signed smartphone solely stop subject subscribed subscription subscriptions tablet that the them
these they this thread time to topic transmitted typos unsubscribe up update us use using via view
visit was web whom windows wish with word yahoo you your
"""
_NOTICE_WORDS = re.compile(
    rf"(?<![^\s'(-])(?:{'|'.join(_STOCK.split())})\b[.,:;'-]*(?![^\sa-z])", re.I
)
_FENCED = _lines(r"^ {0,3}(```|~~~)[\s\S]*?(?:\1[ \t\r]{0,8}$|\Z)")
_QUOTED = _lines(
    r"^[ \t]*>(?![:;=_.<!]).*|^on .{5,200} wrote:\s*$"
    r"|^-+ ?(?:original|forwarded) message ?-+[\s\S]*"
)
_RULE = _lines(r"^[ \t]*(?:--+|__+|==+|—)[ \t\r]*$")
_FOOTER_START = _lines(
    rf"{_RULE.pattern}|^[ \t]*(?:(?:best|kind|warm|many|with) )?"
    r"(?:regards|wishes|thanks|thank you|cheers|sincerely|yours \w+|best),[ \t\r]*$"
    rf"|^[ \t]*(?:to |if you \w+ (?:to |not the )?|please )?(?:{_FORMULA})"
)
_SENTENCE = re.compile(r"(?:[^.!?\n]|[.!?](?!\s)|\n(?=[a-z]))+[.!?]*")
_HAS_FORMULA = re.compile(_FORMULA, re.I)
_TITLE = re.compile(r"\s*(?:#{1,6} [^\n]{1,120}|[^\n]{0,100}[^\s.,:;!])[ \r]*\n[ \t\r]*\n\s*(?=\S)")
_LINK = re.compile(r"(?:https?://|\bwww\.)[^\s<>\"]+", re.I)
# An address or a number that stands alone or after a label, as on a visiting card.
_CONTACT = _lines(
    r"(?:^|[|•·]|\be-?mail to) {0,8}"
    r"((?:(?:tel|telephone|phone|mob|mobile|cell|fax|office|direct|e-?mail|[tmfep])\b[.: ]{0,8})?"
    r"(?:[\w.+-]{1,64}@[\w.-]{1,80}|[+(]?\d[\d ().-]{6,18}\d))(?=[ .\r]{0,8}(?:$|[|•·]))"
)
_IN_QUOTATION_MARKS = re.compile(  # each way begins with its mark, which a search can skip to
    r'"[^"]+"|“[^“”]+”|«[^«»]+»|'
    + "|".join(rf"{mark}(?<!\w.)[^‘]{{20,400}}['’](?!\w)" for mark in "'‘")
)


def may_have_structure(text: str) -> bool:
    """Whether it has a link or several lines, or opens as a quote or as code does."""
    bare = text.strip().lower()
    return "://" in bare or "www." in bare or _has_layout(bare)


def _has_layout(bare: str) -> bool:
    return "\n" in bare or "\r" in bare or bare.startswith((">", "```"))


def mark_structure(text: str, roles: bytearray) -> None:
    """Gives the author's own words another role, where their layout shows one."""
    if not may_have_structure(text):
        return

    def mark(span: tuple[int, int], role: Role, over: Role = Role.OWN) -> None:
        roles[slice(*span)] = roles[slice(*span)].replace(bytes([over]), bytes([role]))

    for pattern, role in (_FENCED, Role.CODE), (_QUOTED, Role.QUOTE):
        for found in pattern.finditer(text):
            mark(found.span(), role)
    first = len(text) - len(text.lstrip()) + 1
    starts = _FOOTER_START.finditer(text, max(first, len(text) - FOOTER_CHARACTERS))
    if footer := next((each for each in starts if roles[each.start()] == Role.OWN), None):
        mark((footer.start(), len(text)), Role.FOOTER)
    for found in _LINK.finditer(text):
        for role in Role.OWN, Role.FOOTER:
            mark(found.span(), Role.LINK, role)
    if (start := roles.find(Role.FOOTER)) >= 0:
        for found in _CONTACT.finditer(text, start):
            mark(found.span(1), Role.LINK if "@" in found[1] else Role.NOTICE, Role.FOOTER)
        for span in _notices(text, start):
            mark(span, Role.NOTICE, Role.FOOTER)
    if (title := _TITLE.match(text)) and re.search(r"\w", _own(text, roles, title.end())):
        mark(title.span(), Role.TITLE)


def links_in(text: str) -> list[str]:
    return _LINK.findall(text) if "://" in text or "www." in text.lower() else []


def has_a_link_within(text: str) -> bool:
    """Whether a link has words on both sides in its line, and so was not merely added."""
    return any(
        len(pieces := _LINK.split(line)) > 1 and all(re.search(r"\w", pieces[n]) for n in (0, -1))
        for line in text.splitlines()
    )


def is_program_text(text: str) -> bool:
    return sum(map(text.count, "{}=;_")) > 1


def has_a_quotation(text: str) -> bool:
    """Whether it sets some of its words in quotation marks, and says something around them."""
    quoted = sum(map(len, _IN_QUOTATION_MARKS.findall(text)))
    return max(QUOTED_SHARE * len(text), QUOTED_CHARACTERS) < quoted < len(text) - 3


def _own(text: str, roles: bytearray, start: int) -> str:
    pairs = zip(text[start:], roles[start:], strict=True)
    return "".join(char for char, role in pairs if role == Role.OWN)


def _notices(text: str, start: int) -> Iterator[tuple[int, int]]:
    yield from (rule.span() for rule in _RULE.finditer(text, start))
    for sentence in _SENTENCE.finditer(text, start):
        if _HAS_FORMULA.search(sentence[0]):
            stock = [word.span() for word in _NOTICE_WORDS.finditer(text, *sentence.span())]
            words = len(re.findall(r"\S*[^\W\d]\S*", sentence[0]))
            if words - len(stock) <= max(NAME_WORDS, words // 5):
                yield from stock
