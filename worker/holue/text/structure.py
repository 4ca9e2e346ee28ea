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
    r"^(?:[ \t]*>(?![:;=_.<!]).*|on .{5,200} wrote:\s*$"
    r"|-+ ?(?:original|forwarded) message ?-+[\s\S]*)"
)
_DRAWN_LINE = r"(?:--+|__+|==+|—)[ \t\r]*$"
_RULE = _lines(rf"^[ \t]*{_DRAWN_LINE}")
_FOOTER_START = _lines(  # with the line break before it, which a search can skip to
    rf"\n[ \t]*(?:{_DRAWN_LINE}|(?:(?:best|kind|warm|many|with) )?"
    r"(?:regards|wishes|thanks|thank you|cheers|sincerely|yours \w+|best),[ \t\r]*$"
    rf"|(?:to |if you \w+ (?:to |not the )?|please )?(?:{_FORMULA}))"
)
_SENTENCE = re.compile(r"(?:[^.!?\n]|[.!?](?!\s)|\n(?=[a-z]))+[.!?]*")
_HAS_FORMULA = re.compile(_FORMULA, re.I)
_TITLE = re.compile(r"\s*(?:#{1,6} [^\n]{1,120}|[^\n]{0,100}[^\s.,:;!])[ \r]*\n[ \t\r]*\n\s*(?=\S)")
_WORD_CHARACTER = re.compile(r"\w")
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
    bare = text.strip()
    return "\n" in bare or "\r" in bare or bare.startswith((">", "```")) or _may_have_a_link(bare)


def _may_have_a_link(text: str) -> bool:
    return "://" in text or "www." in text.lower()


def mark_structure(text: str, roles: bytearray) -> None:
    """Gives the author's own words another role, where their layout shows one."""
    if not may_have_structure(text):
        return
    if "```" in text or "~~~" in text:
        for found in _FENCED.finditer(text):
            _mark(roles, found.span(), Role.CODE)
    for found in _QUOTED.finditer(text):
        _mark(roles, found.span(), Role.QUOTE)
    _mark(roles, (_footer_start(text, roles), len(text)), Role.FOOTER)
    for found in _LINK.finditer(text):
        _mark(roles, found.span(), Role.LINK)
        _mark(roles, found.span(), Role.LINK, over=Role.FOOTER)
    if Role.FOOTER in roles:
        _mark_within_footer(text, roles)
    title = _TITLE.match(text)
    if title and _has_own_words(text, roles, title.end()):
        _mark(roles, title.span(), Role.TITLE)


def _mark(roles: bytearray, span: tuple[int, int], role: Role, over: Role = Role.OWN) -> None:
    start, end = span
    roles[start:end] = roles[start:end].replace(bytes([over]), bytes([role]))


def _footer_start(text: str, roles: bytearray) -> int:
    """It is the text's end if there is no footer. A first line is never one."""
    first_word = len(text) - len(text.lstrip())
    earliest_break = max(first_word, len(text) - FOOTER_CHARACTERS - 1)
    starts = (found.start() + 1 for found in _FOOTER_START.finditer(text, earliest_break))
    return next((start for start in starts if roles[start] == Role.OWN), len(text))


def _mark_within_footer(text: str, roles: bytearray) -> None:
    start = roles.index(Role.FOOTER)
    for found in _CONTACT.finditer(text, start):
        role = Role.LINK if "@" in found[1] else Role.NOTICE
        _mark(roles, found.span(1), role, over=Role.FOOTER)
    for span in _notices(text, start):
        _mark(roles, span, Role.NOTICE, over=Role.FOOTER)


def links_in(text: str) -> list[str]:
    return _LINK.findall(text) if _may_have_a_link(text) else []


def has_a_link_within(text: str) -> bool:
    """Whether a link has words on both sides in its line, and so was not merely added."""
    for line in text.splitlines():
        pieces = _LINK.split(line)
        is_surrounded = _WORD_CHARACTER.search(pieces[0]) and _WORD_CHARACTER.search(pieces[-1])
        if len(pieces) > 1 and is_surrounded:
            return True
    return False


def is_program_text(text: str) -> bool:
    return sum(map(text.count, "{}=;_")) > 1


def has_a_quotation(text: str) -> bool:
    """Whether it sets some of its words in quotation marks, and says something around them."""
    quoted = sum(map(len, _IN_QUOTATION_MARKS.findall(text)))
    return max(QUOTED_SHARE * len(text), QUOTED_CHARACTERS) < quoted < len(text) - 3


def _has_own_words(text: str, roles: bytearray, start: int) -> bool:
    found = _WORD_CHARACTER.finditer(text, start)
    return any(roles[each.start()] == Role.OWN for each in found)


def _notices(text: str, start: int) -> Iterator[tuple[int, int]]:
    yield from (rule.span() for rule in _RULE.finditer(text, start))
    for sentence in _SENTENCE.finditer(text, start):
        if _HAS_FORMULA.search(sentence[0]):
            stock = [word.span() for word in _NOTICE_WORDS.finditer(text, *sentence.span())]
            words = len(re.findall(r"\S*[^\W\d]\S*", sentence[0]))
            if words - len(stock) <= max(NAME_WORDS, words // 5):
                yield from stock
