"""What the rules see of a post: all of it, also where scoring stops at its limit on length."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from holue.messages import Item
from holue.text.disguises import undo_ends
from holue.text.markup import Markup
from holue.text.normalise import normalise
from holue.text.posts import Post
from holue.text.rendering import Rendered, Role
from holue.text.skimming import skim
from holue.text.structure import links_in


class Seen(NamedTuple):
    text: str  # what a reader sees, with its disguises undone
    plains: list[str]  # each text and each hidden text, normalised
    targets: list[str]  # of links and images, normalised
    links: list[str]


def seen_in(item: Item, post: Post) -> Seen:
    """Scoring has read most posts to their end, and those are not read again."""
    if post.too_long:
        return read_all(item, post.markup)
    whole, rendered = post.parts[0], [source.rendered for source in post.sources]
    known = {each.seen: each.plain for each in whole.passages}
    texts = (text for each in rendered for text in (each.text, each.hidden) if text)
    plains = [known.get(text) or normalise(text) for text in texts]
    if any(Role.NOTICE in each.roles for each in rendered):  # which scoring leaves out
        return _seen(undo_ends([normalise(each.text) for each in rendered]), plains, rendered)
    return _seen(whole.texts, plains, rendered)


def read_all(item: Item, markup: Markup) -> Seen:
    """As one text, in time and memory that are in proportion to its length."""
    sent = [item.texts[0][start:end] for _, start, end in item.fields] or ["\n\n".join(item.texts)]
    rendered = [skim(text, "none" if item.is_plain else markup) for text in sent]
    shown = normalise(" ".join(each.text for each in rendered))
    hidden = normalise(" ".join(each.hidden for each in rendered))
    return _seen(undo_ends([shown]), [shown, hidden], rendered)


def _seen(undone: Iterable[str], plains: list[str], rendered: Sequence[Rendered]) -> Seen:
    links = [link.rstrip(".,;:!?)]'") for link in links_in(" ".join(plains))]
    targets = list[str]()
    for each in rendered:
        targets += map(normalise, each.targets)
        links += (target for target in each.targets if target not in each.mentions)
    return Seen(" ".join(undone), plains, targets, list(dict.fromkeys(links)))
