"""Galleries and accounts hold these hashes. Each is checked against a plain statement of it."""

import hashlib
import math
import re
import zlib
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import regex
from hypothesis import example, given, settings
from hypothesis.strategies import characters, lists, sampled_from

from holue.encoder import style
from holue_gallery.words import nearcopy, ngrams
from holue_gallery.words.characters import as_text
from holue_gallery.words.skeletons import skeletons
from holue_gallery.words.splitting import SplitTexts
from holue_gallery.words.vocabulary import words_of_each

PARTS = [*"aw ./:@#_1٣§ΣİßA!€😊中", " ", "www.", "://", ".com/", ".abcdefg/", "x" * 31, "Hello"]
PRINTED = characters(codec="utf-8", exclude_categories=["Cc"])
TEXTS = lists(lists(sampled_from(PARTS) | PRINTED, max_size=20).map("".join), max_size=4)
MIX, BITS_64 = 0x9E3779B97F4A7C15, 2**64 - 1
repeatable = settings(max_examples=150, derandomize=True, database=None, deadline=None)


def skeleton(plain):
    folded = plain.casefold()
    text = regex.sub(r"(?<!\S)\S{0,64}?(?:://|www\.|@\w|\w\.[a-z]{2,6}/)\S*", " ", folded)
    text = regex.sub(r"[\p{P}\s]+", " ", regex.sub(r"\d[\d\W]*", "0 ", text)).strip()
    return f" {text if sum(map(str.isalpha, text)) >= 5 else folded} ".ljust(5)


def grams(text, lengths, salt, bits):
    for length in lengths:
        for start in range(len(text) - length + 1):
            hashed = salt
            for char in text[start : start + length]:
                hashed = (hashed + ord(char)) * MIX & BITS_64
                hashed ^= hashed >> 29
            yield bucket(hashed, bits)


def bucket(hashed, bits):
    return (hashed * MIX & BITS_64) >> (64 - bits)


def shape(text, marks):
    for pattern, mark in marks.items():
        text = regex.sub(f"{pattern}+", mark, text, flags=regex.V1)
    return text


@given(TEXTS)
@example([f"plain {'x' * count}{sign} words" for count in (64, 65) for sign in ("@a", "www.")])
@example([f"plain {'x' * count}.com/ words" for count in (65, 66)] + ["a1" * 50, "see you:/"])
@repeatable
def test_skeletons(texts):
    assert [as_text(each) for each in skeletons(texts)] == [skeleton(text) for text in texts]


def test_shingles_and_bands():
    texts = ["Call 0161 496 0123, or see bikes.example/ad!", "", "你好你好你好"]
    seeds = np.frombuffer(hashlib.shake_128(b"holue").digest(640), "<u4") | 1
    batch = nearcopy.Shingles.of(texts)
    for number, text in enumerate(map(skeleton, texts)):
        pieces = [text[start : start + 5] for start in range(len(text) - 4)]
        sums = [sum(ord(c) * MIX ** (5 - n) for n, c in enumerate(each)) for each in pieces]
        hashes = sorted({(each & BITS_64) >> 32 for each in sums})
        least = [min(each * seed % 2**32 for each in hashes) for seed in seeds.tolist()]
        rows = [[band, *least[band::40]] for band in range(40)]
        keys = [sum(x * MIX ** (4 - n) for n, x in enumerate(row)) & BITS_64 for row in rows]
        assert batch[number].tolist() == hashes
        assert batch.bands()[number].tolist() == keys


@given(TEXTS)
@repeatable
def test_vocabularies(texts):
    for text, packed in zip(texts, words_of_each(texts), strict=True):
        words = re.findall(r"[#@]?\w+|[^\w\s]+", text)
        hashes = {zlib.crc32(word.encode()) % 2**16 for word in words}
        assert sorted(np.frombuffer(packed, "<u2")) == sorted(hashes)


def ngram_weights(text):
    def zeroed(word):
        return regex.sub(r"\d", "0", f" {word} ")

    def checksum(word):
        return zlib.crc32(regex.sub(r"\W", "", zeroed(word.lower())).encode())

    words, weights, size = text.split(" "), Counter(), 250
    for word in set(words):
        own = set(grams(zeroed(word.lower()), range(2, 6), 0, 20))
        marked = shape(zeroed(word), {r"[\p{L}--\p{Lu}]": "a", r"\p{Lu}": "A"})
        weights.update([*own, *set(grams(marked, range(1, 4), 1, 20))])
        weights[bucket(checksum(word), 20)] += 2
        size += len(own)
    for pair in {checksum(a) * MIX + checksum(b) for a, b in pairwise(words)}:
        weights[bucket(pair, 20)] += 1.5
    return {key: weight / math.sqrt(size / 2) for key, weight in weights.items()}


@given(TEXTS)
@settings(repeatable, max_examples=50)
def test_ngrams(texts):
    split = SplitTexts(texts)
    found = ngrams.Ngrams.of(split, split.starts[:-1], split.starts[1:])
    for number, text in enumerate(texts):
        row = (found.stretches.matrix[[number]] @ found.terms.matrix).tocoo()
        assert dict(zip(row.col, row.data, strict=True)) == pytest.approx(ngram_weights(text), 1e-5)


def style_counts(text, longest, buckets):
    row = np.zeros(buckets)
    for gram, count in Counter(grams(text, range(1, longest + 1), 0, 32)).items():
        row[gram % buckets] += 1 + math.log(count)
    return 1.5 * row / np.linalg.norm(row)


@given(TEXTS)
@example(["a\r\nb\0\ud800", "!" * 3000])
@settings(repeatable, max_examples=50)
def test_style(texts):
    for text, found in zip(texts, style.features(texts), strict=True):
        line = "\n" + text.replace("\r\n", "\n").strip() + "\n"
        marked = shape(line, {r"\p{Ll}": "a", r"\p{Lu}": "A", r"\d": "0"})
        expected = [*style_counts(line, 2, 256), *style_counts(marked, 5, 384)]
        np.testing.assert_allclose(found, expected, atol=1e-6)
