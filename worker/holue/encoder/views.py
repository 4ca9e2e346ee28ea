"""A batch's probes as one gallery reads them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from holue.encoder import style
from holue.encoder.backbone import upload
from holue.encoder.batch import Encoded
from holue.text.limits import MAX_CHARACTERS
from holue_gallery.policy import View
from holue_gallery.probes import Probes

Items = Sequence[Sequence[str]]


def seen_as(view: View, encoded: Encoded, items: Items) -> Probes:
    """Style belongs to a whole text, so with it each text is one probe."""
    if view.style:
        return whole_texts(view, encoded, items)
    return encoded.first_tokens if view.pooling == "cls" else encoded.probes


def pooled_texts(view: View, encoded: Encoded, items: Items) -> tuple[Probes, Tensor]:
    """One probe for each item, and how many texts it is worth. A repeated text counts once."""
    probes = whole_texts(view, encoded, items)
    rows = {(t.item, encoded.plain[t.item][t.number]): row for row, t in enumerate(encoded.texts)}
    distinct = probes.where(upload(np.array([*rows.values()]), probes.owner.device))
    return distinct.with_words([plain for _, plain in rows]).averaged()


def with_style(probes: Probes, texts: Sequence[str]) -> Probes:
    """For probes of one whole text each."""
    added = style.features([text[:MAX_CHARACTERS] for text in texts])
    joined = torch.cat([probes.vectors, upload(added, probes.vectors.device)], 1)
    return replace(probes, vectors=normalize(joined))


def whole_texts(view: View, encoded: Encoded, items: Items) -> Probes:
    """A probe for each text that was read."""
    probes, texts = seen_as(view._replace(style=False), encoded, items), encoded.texts
    whole = replace(probes, owner=encoded.text_of(view.pooling == "cls"), count=len(texts)).pooled()
    if view.style:
        whole = with_style(whole, [items[text.item][text.number] for text in texts])
    owner = upload(np.array([text.item for text in texts]), whole.owner.device)
    return replace(whole, owner=owner, count=probes.count)
