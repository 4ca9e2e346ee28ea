"""Synthetic texts whose truth is known and plentiful, for galleries too large to encode."""

import hashlib

import torch
from torch.nn.functional import normalize

from holue_gallery.contents import Row
from holue_gallery.probes import Probes
from holue_gallery.words.ngrams import Ngrams
from holue_gallery.words.splitting import SplitTexts

D = 64


def seeded(name):
    return torch.Generator().manual_seed(int(hashlib.sha256(name.encode()).hexdigest()[:12], 16))


def texts(source, count, first=0):
    """Each is `SOURCE/letters`, and no two are near-copies."""
    digests = (
        hashlib.sha256(f"{source}{n}".encode()).digest() for n in range(first, first + count)
    )
    return [f"{source}/{''.join(chr(97 + byte % 26) for byte in each)}" for each in digests]


def rows(sources, count, first=0):
    return [Row(text, source) for source in sources for text in texts(source, count, first)]


class Synthetic:
    """An embedder: a text's vector is its source's direction, plus noise of its own."""

    fingerprint, backbone, device = "synthetic", "synthetic", "cpu"
    int8_fingerprint = "synthetic in int8"
    tuned_on = frozenset()

    def __init__(self, pull=0.8):
        self.pull, self.encoded = pull, 0

    def dimension(self, view):
        return D

    def plain(self, text):
        return text.partition("/")[2]

    def plain_texts(self, some):
        return [*map(self.plain, some)]

    def main_parts(self, some, with_links):
        return [None for _ in some]

    def foreign_language(self, plain):
        return None

    def targets(self, text):
        return ""

    def cache(self, view):
        return view.key(self.fingerprint)

    def probes(self, some):
        def vector(text):
            source = text.partition("/")[0]
            centre = torch.randn(D, generator=seeded(source)) * self.pull * bool(source)
            return 1 + centre + torch.randn(D, generator=seeded(text))

        owner = torch.arange(len(some))
        vectors = normalize(torch.stack([vector(text) for text in some]))
        plain, tokens = [*map(self.plain, some)], torch.full_like(owner, 20)
        probes = Probes(vectors, tokens, owner < 0, owner, len(some), self.ngrams(plain))
        return probes.with_words(plain)

    def embed(self, some, view):
        self.encoded += len(some)
        return iter(self.probes(some).pack())

    def ngrams(self, plain):
        words = SplitTexts(plain)
        return Ngrams.of(words, words.starts[:-1], words.starts[1:])

    def starter(self):
        return None

    def default_background(self):
        return texts("", 100, 10**6)

    def judge(self, snapshot, some, pool=1):
        """The label and p_error of each text, or of each `pool` of them."""
        labels, model, actions = snapshot.live
        probes, size = self.probes(some), None
        if pool > 1:
            probes, size = probes.regroup(
                torch.arange(len(some)) // pool, len(some) // pool
            ).averaged()
        found = model.decide(probes, actions, size)[1]
        return [labels[n - 1] if n else None for n in found.outcome.tolist()], found
