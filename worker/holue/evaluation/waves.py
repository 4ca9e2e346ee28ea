"""Finds the waves in a file's items, read in order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count

from holue.messages import Item
from holue.pipeline.deciding import Decisions
from holue.pipeline.observing import Observer, examples_of
from holue.pipeline.scorer import Scorer
from holue.pipeline.table import Table
from holue.transport.contract import Place
from holue.waves.finder import RECENT, Finder
from holue.waves.listing import EXAMPLES, Handling, Wave, WaveText, describe, growth
from holue.waves.observations import Observation
from holue.waves.shapes import Shape


def find_waves(items: Iterable[Item], scorer: Scorer, has_galleries: bool) -> list[Wave]:
    """Largest first. With no gallery, no post matches a class."""
    observer, recent, rows = Observer(scorer), dict[str, WaveText](), count()
    finder, shapes = Finder(observer.dimension), dict[str, Shape]()
    posts = defaultdict[str, list[Observation]](list)
    examples = defaultdict[str, dict[str, WaveText]](dict)
    for table, decisions in _tables(items, scorer, has_galleries):
        places = [Place(0, next(rows)) for _ in table.items]
        observed = observer.observe(table, places, decisions)
        by_id = examples_of(table.items, table.posts)
        recent |= {post.decision_id: by_id[post.decision_id] for post in observed.posts}
        for shape, joined, *_ in finder.add(observed):
            shapes[shape.id] = shape
            posts[shape.id] += joined
            room = EXAMPLES - len(examples[shape.id])
            examples[shape.id] |= {x.decision_id: recent[x.decision_id] for x in joined[:room]}
        finder.pop_left_out()
        if len(recent) > 2 * RECENT:
            recent = dict([*recent.items()][-RECENT:])
    waves = (_in_rows(shape, posts[id_], examples[id_]) for id_, shape in shapes.items())
    return sorted(waves, key=lambda wave: -wave.size)


def _tables(
    items: Iterable[Item], scorer: Scorer, has_galleries: bool
) -> Iterator[tuple[Table, Decisions | None]]:
    for batch in scorer.batches(items):
        if has_galleries:
            yield from ((each.table, each.decisions) for each in scorer.score(batch) if each.table)
        else:
            yield scorer.read(batch), None


def _in_rows(shape: Shape, posts: list[Observation], examples: dict[str, WaveText]) -> Wave:
    """A file's rows have no times, so its growth is by their places."""
    wave = describe(shape, Handling(), sorted(posts, key=lambda post: post.place), examples)
    return wave.model_copy(update={"growth": growth([int(post.place.offset) for post in posts])})
