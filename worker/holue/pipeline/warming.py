"""Takes a batch through the pipeline before anyone waits for one.

The first batch loads word lists and compiled code. After an install it compiles that code too.
"""

from contextlib import suppress
from dataclasses import replace

from holue.messages import text_item
from holue.pipeline.scorer import Choices, Follow, Scorer
from holue.pipeline.table import Table
from holue_gallery.errors import HolueError

# Between them they take each kind of path, and a quick look runs only on so many.
POSTS = 3 * [
    "Is anything wrong with my order? Call +44 7700 900123, or look at shop.example/orders",
    "> It has not come yet\n\nIt is on its w a y, and sh0uld be th3re by Fri day",
    "¿Cuándo llega mi pedido? Lo estoy esperando desde la semana pasada",
]


def warm_up(scorer: Scorer, follow: Follow | None = None) -> Table:
    """Nothing is stored, and no rule counts as having failed."""
    items = [replace(text_item(post), author="nobody") for post in POSTS]
    table = scorer.read(items)
    with suppress(HolueError):  # the service starts before there is anything to serve
        snapshots, rules = scorer.watcher.refresh(), scorer.watcher.rules
        if snapshots:
            scorer.score(items, Choices(against=snapshots, follow=follow))
        if rules:
            rules.apply_to_batch(items, table.posts)
    return table
