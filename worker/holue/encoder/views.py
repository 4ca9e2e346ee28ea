"""A batch's probes as one gallery reads them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from holue.encoder import style
from holue.encoder.batch import Encoded
from holue.text.limits import MAX_CHARACTERS
from holue_gallery.policy import View
from holue_gallery.probes import Probes
from holue_gallery.tensors import upload

Items = Sequence[Sequence[str]]


def seen_as(view: View, encoded: Encoded, items: Items) -> Probes:
    """Style belongs to a whole text, so with it each text is one probe."""
    if view.style:
        return whole_texts(view, encoded, items)
    return encoded.first_tokens if view.pooling == "cls" else encoded.probes


def pooled_texts(
    view: View, encoded: Encoded, items: Items, wanted: np.ndarray
) -> tuple[Probes, Tensor]:
    """One probe for each of the `wanted` items, in their order, and how many texts it is worth.

    A repeated text counts once.
    """
    owners, plain = encoded.text_items.tolist(), _those_read(encoded, encoded.plain)
    of_wanted = np.flatnonzero(np.isin(encoded.text_items, wanted)).tolist()
    rows = [*{(owners[row], plain[row]): row for row in of_wanted}.values()]
    probes = whole_texts(view._replace(style=False), encoded, items)
    device = probes.owner.device
    probes = probes.where(upload(np.array(rows), device))
    if view.style:
        typed = _those_read(encoded, items)
        probes = with_style(probes, [typed[row] for row in rows])
    owner = wanted.searchsorted(encoded.text_items[rows])
    probes = replace(probes, owner=upload(owner, device), count=len(wanted))
    return probes.with_words([plain[row] for row in rows]).averaged(owner)


def with_style(probes: Probes, texts: Sequence[str]) -> Probes:
    """For probes of one whole text each."""
    added = style.features([text[:MAX_CHARACTERS] for text in texts])
    joined = torch.cat([probes.vectors, upload(added, probes.vectors.device)], 1)
    return replace(probes, vectors=normalize(joined))


def whole_texts(view: View, encoded: Encoded, items: Items) -> Probes:
    """A probe for each text that was read."""
    probes = seen_as(view._replace(style=False), encoded, items)
    texts = encoded.text_of(view.pooling == "cls")
    whole = replace(probes, owner=texts, count=len(encoded.text_items)).pooled()
    if view.style:
        whole = with_style(whole, _those_read(encoded, items))
    return replace(whole, owner=upload(encoded.text_items, texts.device), count=probes.count)


def _those_read(encoded: Encoded, items: Items) -> list[str]:
    places = zip(encoded.text_items.tolist(), encoded.text_numbers.tolist(), strict=True)
    return [items[item][number] for item, number in places]
