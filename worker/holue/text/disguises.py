"""Undoes ASCII disguises in a normalised text: s p a c e d, spl it, d.o.t.t.e.d, streeetched, l33t.

One odd word may be a name or a code, so a text is first read with caution. If that shows it to be
disguised, it is read again, and the likeliest words are taken throughout.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from math import inf
from string import ascii_letters, digits
from typing import NamedTuple

from holue.text.lexicon import GAIN, SIGNS, Lexicon, Token, english
from holue.text.limits import MAX_CHARACTERS
from holue.text.suspects import suspects

VERSION = 1  # of how posts are read, for the names of vector caches: raise it if a result changes
# Costs, as in the lexicon: of joining in a disguised text, of a change of case or from letters to
# digits within a word, and of a word that the lexicon lacks, with each of its characters.
BOLD_GAIN, SWITCH, UNKNOWN = 1.5, 2.5, 2.0
SPELLING = dict.fromkeys(ascii_letters, 1.7) | dict.fromkeys(digits, 0.6)
MOST_PIECES, LONGEST_UNKNOWN = 20, 12  # of one word
SPELLED_OUT = 5  # single letters in a row, that are a disguise whether or not they make a word
DISGUISED_SHARE = 0.4  # of a text's words, that may each be chance, and together are not
ODD_SHARE = 0.25  # of its characters, in words that look disguised and could not be undone
ENDING = 4000  # characters


class Undone(NamedTuple):
    text: str
    sources: Sequence[int] = ()  # if it differs: for each word, how many words it was made of
    doubtful: bool = False


class _Word(NamedTuple):
    text: str
    pieces: int
    changed: bool
    odd: bool


def undo(plains: Sequence[str], lexicon: Lexicon | None = None) -> list[Undone]:
    """Each of them. Many texts in one call cost far less than each in its own."""
    lexicon, found = english() if lexicon is None else lexicon, [*map(Undone, plains)]
    for place in suspects(plains, lexicon):
        found[place] = _undo(plains[place], lexicon)
    return found


def undo_ends(plains: Sequence[str], lexicon: Lexicon | None = None) -> list[str]:
    """Of texts of any length. It is slow work, so the middle of a very long one is left alone."""
    found = [each.text for each in undo([plain[:MAX_CHARACTERS] for plain in plains], lexicon)]
    for place, plain in enumerate(plains):
        if len(plain) > MAX_CHARACTERS:
            ending = max(len(plain) - ENDING, MAX_CHARACTERS)
            (undone,) = undo([plain[ending:]], lexicon)
            found[place] += plain[MAX_CHARACTERS:ending] + undone.text
    return found


def _undo(plain: str, lexicon: Lexicon) -> Undone:
    tokens = [*map(lexicon.__getitem__, plain.split(" "))]
    possible = sum(not token.sure for token in tokens if token.meant)
    words = list(_read(tokens, lexicon, bold=False))
    sure = sum(word.changed for word in words)
    many = sure + possible >= max(DISGUISED_SHARE * len(words), 1 if sure else SIGNS)
    if many or sure > 1 + len(words) // 20 or _spelled_out(tokens):
        words = list(_read(tokens, lexicon, bold=True))
    odd = [len(word.text) for word in words if word.odd]
    doubtful = len(odd) > (1 if sure else 2) and sum(odd) >= ODD_SHARE * len(plain)
    text = " ".join(word.text for word in words)
    return Undone(text, [word.pieces for word in words] if text != plain else (), doubtful)


def locate_undone(plain: str, undone: Undone, start: int, end: int) -> tuple[int, int]:
    """The words of `plain` that became `undone.text[start:end]`, as offsets in `plain`."""
    if not undone.sources:
        return start, end
    taken = [0, *accumulate(undone.sources)]
    edges = [0, *accumulate(len(word) + 1 for word in plain.split(" "))]
    first, last = (undone.text.count(" ", 0, place) for place in (start, end - 1))
    return edges[taken[first]], edges[taken[last + 1]] - 1


def _spelled_out(tokens: Sequence[Token]) -> bool:
    singles = "".join("x" if len(t.core) == 1 and t.core.isalpha() else " " for t in tokens)
    return "x" * SPELLED_OUT in singles


def _read(tokens: Sequence[Token], lexicon: Lexicon, bold: bool) -> Iterator[_Word]:
    """The likeliest way to join the tokens into words, by their frequencies."""
    best: list[tuple[float, int, str]] = [(0.0, 0, "")] + [(inf, 0, "")] * len(tokens)
    for start, token in enumerate(tokens):
        meant = token.meant if bold or token.sure else None
        alone = meant or token.core, lexicon.cost(meant.lower()) if meant else token.cost
        for end, (core, cost) in [(start + 1, alone), *_joined(tokens, start, lexicon, bold)]:
            if (total := best[start][0] + cost) < best[end][0]:
                best[end] = total, start, core
    cuts = [len(tokens)]
    while cuts[-1]:
        cuts.append(best[cuts[-1]][1])
    for start, end in pairwise(reversed(cuts)):
        first, core = tokens[start], best[end][2]
        joined_unknown = end - start > 1 and core.isalpha() and core.lower() not in lexicon.costs
        odd = joined_unknown or (end - start == 1 and first.odd and (bold or not core.isupper()))
        changed = core != first.core
        text = first.before + core + tokens[end - 1].after if changed else first.text
        yield _Word(text, end - start, changed, odd)


def _joined(
    tokens: Sequence[Token], start: int, lexicon: Lexicon, bold: bool
) -> Iterator[tuple[int, tuple[str, float]]]:
    """Each word that begins with this token and takes in later ones: its end, and its cost."""
    last, penalty = tokens[start], BOLD_GAIN if bold else GAIN
    key, core = last.key, last.core
    # Single characters may also spell a number, or a word that the lexicon lacks.
    unknown = UNKNOWN + SPELLING.get(core, inf) if bold else inf
    for end, token in enumerate(tokens[start + 1 : start + MOST_PIECES], start + 2):
        key, core = key + token.key, core + token.core
        if unknown < inf:
            switch = SWITCH * (last.core.isalpha() != token.core.isalpha())
            unknown += SPELLING.get(token.core, inf) + switch
            unknown = unknown if len(core) <= LONGEST_UNKNOWN else inf
        if last.after or token.before or not (unknown < inf or lexicon.begins_a_word(key)):
            return
        penalty += SWITCH * (last.core.islower() and token.core[0].isupper())
        if key in lexicon.costs and _is_mostly_letters(core, bold):
            spelled = (a if a.isalpha() else b for a, b in zip(core, key, strict=False))
            yield end, ("".join(spelled), penalty + lexicon.costs[key])
        elif unknown < inf:
            yield end, (core, penalty + unknown)
        last = token


def _is_mostly_letters(core: str, bold: bool) -> bool:
    """With caution, a number beside a word is not taken for more of it."""
    return 2 * sum(map(str.isalpha, core)) > len(core) and (bold or (core[0] + core[-1]).isalpha())
