"""The file that `gallery audit` writes, a person labels, and `gallery correct` reads."""

import csv
import json
from collections.abc import Sequence
from typing import IO

from holue.files.examples import Input
from holue.files.tables import inert
from holue_gallery.contents import Row, spelling
from holue_gallery.errors import HolueError
from holue_gallery.report import Suspect
from holue_gallery.storage.gallery import Gallery

UNDECIDED = "?"
NO_CLASS = "none"
ID_PREFIX = "audit-"  # so that no spreadsheet takes an id for a number
COLUMNS = ["label", "text", "current", "suggested", "why", "doubt", "id"]


def write(gallery: Gallery, suspects: Sequence[Suspect], file: IO[str], separator: str) -> None:
    """JSON Lines if there is no separator."""
    texts = gallery.texts([suspect.id for suspect in suspects])
    table = csv.writer(file, delimiter=separator or ",")
    if separator:
        table.writerow(COLUMNS)
    for each in suspects:
        facts = each.current, each.suggested, each.why, round(each.doubt, 3)
        row = [UNDECIDED, texts[each.id], *facts, ID_PREFIX + each.id]
        if separator:
            table.writerow(map(inert, row))
        else:
            print(json.dumps(dict(zip(COLUMNS, row, strict=True))), file=file)


def corrections(gallery: Gallery, inputs: Sequence[Input], label: str | None) -> list[Row]:
    """An audited text is found by its id, so it does not matter what a spreadsheet did to it."""
    contents = gallery.contents(gallery.manifest())
    keys = [(each.id or "").lower().removeprefix(ID_PREFIX) for each in inputs]
    stored = gallery.texts([key for key in dict.fromkeys(keys) if key in contents.entries])
    spelled: dict[str, str | None] = {NO_CLASS: None}
    spelled |= {spelling(name): name for name in contents.policy.classes}
    rows = []
    for each, key in zip(inputs, keys, strict=True):
        if (name := label or each.label or "") != UNDECIDED:
            rows.append(Row(stored.get(key, each.text), spelled.get(spelling(name), name or None)))
    if not rows:
        raise HolueError(
            f"every label is still {UNDECIDED}; write a class, or {NO_CLASS}, in its place"
        )
    return rows
