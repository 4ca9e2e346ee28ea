"""Finds the waves in a file's items, read in order."""

from collections import defaultdict
from collections.abc import Iterable

from holue.messages import Item
from holue.scoring.scorer import Scorer
from holue.transport.contract import Place
from holue.waves.finder import Finder
from holue.waves.listing import EXAMPLE_CHARACTERS, EXAMPLES, Example, Handling, Wave, describe
from holue.waves.observations import Observation
from holue.waves.observer import Observer, shared_in
from holue.waves.shapes import Shape
from holue.waves.surges import RECENT


def find_waves(items: Iterable[Item], scorer: Scorer, has_galleries: bool) -> list[Wave]:
    """Largest first. With no gallery, no post matches a class."""
    observer, recent = Observer(scorer), dict[str, tuple[str, list[str]]]()
    finder, shapes = Finder(observer.dimension), dict[str, Shape]()
    posts = defaultdict[str, list[Observation]](list)
    examples = defaultdict[str, dict[str, Example]](dict)
    for batch in scorer.batches(items):
        scored = scorer.score(batch) if has_galleries else scorer.encode(batch)
        observed = [*observer.observe(batch, [Place(0, 0)] * len(batch), scored)]
        wanted = {each.decision_id for each in observed}
        for item, post in zip(batch, scored.posts, strict=True):
            if post and item.decision_id in wanted:
                recent[item.decision_id] = item.texts[0][:EXAMPLE_CHARACTERS], shared_in(post)
        for shape, joined, *_ in finder.add(observed):
            shapes[shape.id] = shape
            posts[shape.id] += joined
            for each in joined[: EXAMPLES - len(examples[shape.id])]:
                text, shared = recent[each.decision_id]
                examples[shape.id][each.decision_id] = Example(text=text, shared=shared)
        if len(recent) > 2 * RECENT:
            recent = dict([*recent.items()][-RECENT:])
    waves = (
        describe(shape, Handling(), posts[id_], examples[id_]) for id_, shape in shapes.items()
    )
    return sorted(waves, key=lambda wave: -wave.size)
