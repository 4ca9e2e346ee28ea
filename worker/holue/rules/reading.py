"""What the rules see of posts: all of each, also where scoring stops at its limit on length."""

from collections.abc import Iterable, Sequence

from holue.messages import Item
from holue.text.disguises import undo_ends
from holue.text.markup import Markup
from holue.text.normalise import normalise
from holue.text.parts import Post
from holue.text.posts import Posts
from holue.text.rendering import Rendered, Role
from holue.text.skimming import skim
from holue.text.structure import links_in


class Pieces:
    """Normalised texts, of which a post may have any number."""

    def __init__(self) -> None:
        self.texts, self.rows = list[str](), list[int]()

    def add(self, row: int, texts: Sequence[str]) -> None:
        self.texts += texts
        self.rows += [row] * len(texts)

    def rows_of(self, found: set[str]) -> list[int]:
        if not found:
            return []
        return [row for row, text in zip(self.rows, self.texts, strict=True) if text in found]


class Visible:
    """Of a batch of posts, as columns."""

    def __init__(self, size: int) -> None:
        self.texts = [""] * size  # what a reader sees, with its disguises undone
        self.links: list[tuple[str, ...]] = [()] * size
        self.plains = Pieces()  # each text and each hidden text
        self.targets = Pieces()  # of links and images

    def add_post(self, row: int, item: Item, post: Post) -> None:
        if post.too_long:
            self.add_unread(row, item, post.markup)
            return
        whole = post.parts[0]
        rendered = [source.rendered for source in post.sources]
        known = {each.seen: each.plain for each in whole.passages}
        texts = (text for each in rendered for text in (each.text, each.hidden) if text)
        plains = [known.get(text) or normalise(text) for text in texts]
        undone = whole.texts
        if any(Role.NOTICE in each.roles for each in rendered):  # which scoring leaves out
            undone = undo_ends([normalise(each.text) for each in rendered])
        self._add(row, undone, plains, rendered)

    def add_unread(self, row: int, item: Item, markup: Markup) -> None:
        """As one text, in time and memory that are in proportion to its length."""
        fields = [item.texts[0][start:end] for _, start, end in item.fields]
        sent = fields or ["\n\n".join(item.texts)]
        rendered = [skim(text, "none" if item.is_plain else markup) for text in sent]
        shown = normalise(" ".join(each.text for each in rendered))
        hidden = normalise(" ".join(each.hidden for each in rendered))
        self._add(row, undo_ends([shown]), [shown, hidden], rendered)

    def add_ordinary(self, row: int, undone: str, plain: str) -> None:
        """It is one text with no markup, and all of it is its author's own."""
        self.texts[row] = undone
        self.plains.texts.append(plain)
        self.plains.rows.append(row)
        links = links_in(plain)
        if links:
            self.links[row] = tuple(dict.fromkeys(map(_trimmed, links)))

    def _add(
        self, row: int, undone: Iterable[str], plains: list[str], rendered: Sequence[Rendered]
    ) -> None:
        links = [*map(_trimmed, links_in(" ".join(plains)))]
        for each in rendered:
            self.targets.add(row, [*map(normalise, each.targets)])
            links += (target for target in each.targets if target not in each.mentions)
        self.texts[row] = " ".join(undone)
        self.links[row] = tuple(dict.fromkeys(links))
        self.plains.add(row, plains)


def seen_in_batch(items: Sequence[Item], posts: Posts) -> Visible:
    """Scoring has read most posts to their end, and those are not read again."""
    seen = Visible(len(items))
    wholes = posts.starts.tolist()
    for row, is_ordinary in enumerate(posts.is_ordinary.tolist()):
        if is_ordinary:
            seen.add_ordinary(row, posts.texts[wholes[row]][0], posts.plain[wholes[row]][0])
        else:
            seen.add_post(row, items[row], posts[row])
    return seen


def seen_in(item: Item, post: Post) -> Visible:
    seen = Visible(1)
    seen.add_post(0, item, post)
    return seen


def read_all(item: Item, markup: Markup) -> Visible:
    seen = Visible(1)
    seen.add_unread(0, item, markup)
    return seen


def _trimmed(link: str) -> str:
    return link.rstrip(".,;:!?)]'")
