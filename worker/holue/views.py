"""A batch's probes as one gallery reads them."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from holue.encoder import style
from holue.encoder.encoder import Encoded
from holue.encoder.windows import MAX_CHARACTERS
from holue_gallery.policy import View
from holue_gallery.probes import Probes

Items = Sequence[Sequence[str]]


def seen_as(view: View, encoded: Encoded, items: Items) -> Probes:
    """Style belongs to a whole text, so with it each text is one probe."""
    if view.style:
        return _whole_texts(view, encoded, items)[0]
    return encoded.first_tokens if view.pooling == "cls" else encoded.probes


def pooled_texts(view: View, encoded: Encoded, items: Items) -> tuple[Probes, Tensor]:
    """One probe for each item, and how many texts it is worth. A repeated text counts once."""
    probes, texts = _whole_texts(view, encoded, items)
    first = {(item, encoded.plain[item][text]): row for row, (item, text) in enumerate(texts)}
    return probes.where(torch.tensor(sorted(first.values()), device=probes.owner.device)).averaged()


def with_style(probes: Probes, texts: Sequence[str]) -> Probes:
    """For probes of one whole text each."""
    added = torch.from_numpy(style.features([text[:MAX_CHARACTERS] for text in texts]))
    joined = torch.cat([probes.vectors, added.to(probes.vectors.device)], 1)
    return replace(probes, vectors=normalize(joined))


def _whole_texts(
    view: View, encoded: Encoded, items: Items
) -> tuple[Probes, list[tuple[int, int]]]:
    """A probe for each text that was read, with its item and its place in the item."""
    probes, places = encoded.probes, encoded.places
    if view.pooling == "cls":
        probes, places = encoded.first_tokens, [places[row] for row in encoded.whole_passes]
    numbers: dict[tuple[int, int], int] = {}
    pairs = zip(probes.owner.tolist(), (place.text for place in places), strict=True)
    text = probes.owner.new_tensor([numbers.setdefault(pair, len(numbers)) for pair in pairs])
    whole = replace(probes, owner=text, count=len(numbers)).pooled()
    if view.style:
        whole = with_style(whole, [(items[item] or [""])[place] for item, place in numbers])
    owner = text.new_tensor([item for item, _ in numbers])
    return replace(whole, owner=owner, count=probes.count), list(numbers)
