"""Finds listed domains in a post, however they are written."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from urllib.parse import unquote

from holue.rules.scanning import rows_with
from holue.rules.sieve import Sieve
from holue.text.dictionary import ALIKE, COMMON, LEET
from holue.text.lexicon import english

MAX_LABELS, SIFTED_LABELS = 8, 4  # of a listed domain
# In a run of spaced letters with so many more than a name has, a name is looked for anywhere.
SENTENCE, LONGEST_NAME, LONGEST_ENDING = 10, 30, 11
USUAL = "com|net|org|info|biz|xyz|io|ru|co|gov|edu"  # endings that no sentence begins with

_ENTRY = re.compile(r"(?:[a-z+]+://)?(?:\*?[.@]|www\.(?=.*\.))?([^/:]*?)\.?(?::\d+)?/?")
_DOMAIN = re.compile(
    rf"(?:[\w-]{{1,63}}\.){{1,{MAX_LABELS - 1}}}(?!\d+$)[\w-]{{2,63}}|\d+(?:\.\d+){{3}}"
)
_BRACKETED_DOT = re.compile(r" ?[(\[{<] ?(?:\.|d[o0]t) ?[)\]}>] ?")
_DOT = re.compile(
    rf"{_BRACKETED_DOT.pattern}| d ?[o0] ?t |[_-]d[o0]t[_-](?![\w-]{{1,63}}\.\w)"
    r"| \. ?|\\\.| ?[。·•∙] ?"
    rf"|(?:\. |,)(?=(?:{USUAL})(?![\w']))"
)
_HOST = re.compile(r"(?<![\w$-])(?<!\w['’])[\w$-]+(?:[.@!][\w$-]+)+")
# Where a name may end or begin although no space says so: a new sentence, a dash, another script.
_EDGE = re.compile(
    rf"(?<=[a-z])\.(?=[A-Z])(?!(?i:{USUAL})\b)|(?<!xn)--+|!(?=[A-Z])"
    r"|(?<=[a-z])(?=[\u0e00-\uffff])|(?<=[\u0e00-\uffff])(?=[A-Za-z])"
)
_MAYBE_ADDRESS = r"[^\s.]\.[a-z]{2}|[(\[{<] ?(?:\.|d[o0]t)"
_ADDRESS = re.compile(
    r"(?<![\w@.-])(?:www\.)?((?:[\w-]{1,63}\.){1,7}[a-z]{2,24})\b(/[^\s?#\"<>]*)?"
)
_SITE = re.compile(r"[^.]+\.(?:(?:com?|org|net|gov|edu|ac)\.(?=..$))?[^.]+$")
_DASHES = str.maketrans(dict.fromkeys("‐‑‒–−", "-"))
_TWO_SENTENCES = re.compile(r"\b([A-Za-z]+)\.(?: ([A-Za-z]+)|([A-Z][a-z]+))\b")
_MARKS = re.compile(r"[*|~`^]+")
_SPACED = re.compile(r"(?<!\w)(?:[\w.-] |\w\. ?){4,}[\w.-](?!\w)")
_DOTTED = re.compile(r"(?<![\w.])(?:[\w-][._-]+){4,}\w(?!\w)")


def canonical_domain(entry: str) -> str | None:
    """None if it is no domain. An address with a path is none: it would ban all of its site."""
    found = _ENTRY.fullmatch(_BRACKETED_DOT.sub(".", entry.lower()))
    host = _in_ascii(found[1]) if found else ""
    return host if _DOMAIN.fullmatch(host) else None


def addresses_in_each(plains: Sequence[str]) -> dict[int, list[tuple[str, str]]]:
    """By row. Most rows are left out, and those have none."""
    return {row: addresses_in(plains[row]) for row in rows_with(_MAYBE_ADDRESS, plains)}


def addresses_in(plain: str) -> list[tuple[str, str]]:
    """Each web address with its path, and its site, which has no subdomain."""
    found = _ADDRESS.findall(_BRACKETED_DOT.sub(".", plain.lower()))
    return [(host + path.rstrip("/.,;:!)]'"), _SITE.findall(host)[0]) for host, path in found]


class Domains:
    """A listed domain covers its subdomains."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._by_letters: dict[str, tuple[str, ...]] = {}  # tuples, which the collector skips
        spellings = list[str]()
        for entry in {*entries}:
            key = _letters(entry)
            self._by_letters[key] = (*self._by_letters.get(key, ()), entry)
            spellings += _spellings(entry)
        self._sieve = Sieve(spellings, fillers="dot0")

    def among(self, plains: Sequence[str]) -> set[str]:
        """Those that have a listed domain."""
        escaped = {plain for plain in plains if "%" in plain and unquote(plain) != plain}
        return {*filter(self.found_in, self._sieve.passed(plains) | escaped)}

    def found_in(self, plain: str) -> bool:
        plain = unquote(plain)
        plain = plain if plain.isascii() else plain.translate(_DASHES)
        if "." not in _DOT.sub(".", _MARKS.sub("", plain).lower()):
            return False
        plain = _TWO_SENTENCES.sub(_parted_if_prose, plain)
        joined = _DOT.sub(".", _MARKS.sub("", plain).lower())
        forms = {joined, plain.lower(), _EDGE.sub(" ", plain).lower(), joined.replace(". ", ".")}
        hosts = {host for form in forms for host in _HOST.findall(form)}
        if any(map(self._covers, hosts)):
            return True
        spaced = (run.replace(" ", "") for run in _SPACED.findall(joined))
        if any(self._covers(each) for run in spaced for each in _names_in(run)):
            return True
        # With a mark after every letter, nothing shows which of them is the domain's dot.
        return any(_letters(run) in self._by_letters for run in _DOTTED.findall(joined))

    def _covers(self, host: str) -> bool:
        for form in {host.rpartition("@")[2], host.replace("@", "a")}:
            labels = _in_ascii(form.strip("-_")).split(".")[-MAX_LABELS:]
            for first in range(len(labels) - 1):
                written = ".".join(labels[first:])
                listed = self._by_letters.get(_letters(written), ())
                if any(_spells(written, each) for each in listed):
                    return True
        return False


def _parted_if_prose(found: re.Match[str]) -> str:
    """We can win.It is easy, and win. it is, name no site."""
    words = found[1].lower(), (found[2] or found[3]).lower()
    are_common = all(english().cost(word) < COMMON for word in words)
    prose = are_common and words[1] not in USUAL.split("|")
    is_whole = found.string[found.start() - 1 : found.start()] not in ("-", ".", "/")
    return "; ".join(words) if prose and is_whole else found[0]


def _spellings(domain: str) -> list[str]:
    """The letters of its last labels, with each label in ASCII and in its own script."""
    forms = [{label, _in_unicode(label)} for label in domain.split(".")[-SIFTED_LABELS:]]
    # A name of marks alone keeps them, since it has nothing else to be known by.
    return [_letters("".join(labels)) or labels[-1] for labels in product(*forms)]


def _letters(domain: str) -> str:
    """The same for every way of writing it."""
    return re.sub(r"[._-]", "", domain).translate(ALIKE)


def _spells(written: str, listed: str) -> bool:
    """A digit may stand for a letter, but a letter for nothing else."""
    pairs = zip(written, listed, strict=False)
    return len(written) == len(listed) and all(a == b or b in LEET.get(a, "") for a, b in pairs)


def _names_in(run: str) -> Iterator[str]:
    """Of letters that had spaces between them, and may be a whole sentence."""
    yield from (run.strip("."), run.strip(".").removeprefix("a"))
    for dot in [found.start() for found in re.finditer(r"\.", run)][:MAX_LABELS]:
        for start in range(max(dot - LONGEST_NAME, 0), dot):
            ends = range(
                dot + 3, min(dot + 1 + LONGEST_ENDING, len(run), len(run) - SENTENCE + start) + 1
            )
            yield from (run[start:end] for end in ends)


def _in_unicode(label: str) -> str:
    with suppress(UnicodeError):
        return label.encode().decode("idna") if label.startswith("xn--") else label
    return label


def _in_ascii(host: str) -> str:
    with suppress(UnicodeError):
        return host if host.isascii() or len(host) > 253 else host.encode("idna").decode()
    return host
