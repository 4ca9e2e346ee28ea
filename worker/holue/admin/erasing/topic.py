"""Finds an author's posts in Kafka's items topic.

No store knows whose an allowed post was, yet a context may quote it, or a gallery have its words.
"""

from holue.admin.erasing.job import StorePart
from holue.erasure.contract import Erasure, held_hashes
from holue.messages import Item
from holue.settings import Settings
from holue.transport.decoding import decode

PLACE = "items topic"
STRETCH_SECONDS = 5


def search(settings: Settings, erasure: Erasure, part: StorePart) -> Erasure:
    """Reads on for one stretch, and gives the ids and hashes that were in it."""
    from holue.transport.scanning import Scan  # only Kafka's users load its client

    scan, ids, hashes = Scan(settings, part.mark or {}), set[str](), set[str]()
    for record in scan.read(STRETCH_SECONDS):
        item = decode(record, settings)
        if not isinstance(item, Item) or item.author not in erasure.authors:
            continue
        if item.at.timestamp() <= erasure.at:
            ids.add(item.id)
            hashes |= held_hashes(item.texts)
    part.mark, part.done = scan.offsets, not scan.left
    part.waiting = f"{scan.left:,} records have yet to be searched" if scan.left else None
    return Erasure(ids, found=hashes)
