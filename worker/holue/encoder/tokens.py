"""The tokens of a batch of texts. Most of its words have come before, and theirs are remembered."""

from array import array
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from tokenizers import Tokenizer, normalizers, pre_tokenizers

from holue_gallery.ragged import places_in
from holue_gallery.words.splitting import SplitTexts, WordCache


class Tokens:
    def __init__(self, backend: Tokenizer, cache: WordCache, texts: Sequence[str]) -> None:
        self._backend, self._texts, self.words = backend, texts, SplitTexts(texts)
        self._cache = cache

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many each distinct word has by itself."""
        return np.fromiter(map(len, self._of_words), int) // np.intc().itemsize

    @cached_property
    def ids(self) -> list["array[int]"]:
        """Of each text."""
        if not reads_words_apart(self._backend):
            found = self._backend.encode_batch_fast(self._texts, add_special_tokens=False)
            return [array("i", each.ids) for each in found]
        words = self.words.words
        places = places_in((self.sizes.cumsum() - self.sizes)[words], self.sizes[words])
        ids, ends = (
            array("i", self._joined[places].tobytes()),
            self.words.totals(self.sizes).cumsum(),
        )
        return [ids[start:end] for start, end in pairwise([0, *ends.tolist()])]

    def words_with(self, token: int) -> Iterator[tuple[int, str]]:
        """Each word that has this token, after the place of its text."""
        texts = self.words
        having = self.sizes.cumsum().searchsorted(np.flatnonzero(self._joined == token), "right")
        found = np.flatnonzero(np.isin(texts.words, having))
        places = texts.starts.searchsorted(found, "right") - 1
        return zip(places.tolist(), texts.distinct(texts.words[found]), strict=True)

    @cached_property
    def _joined(self) -> np.ndarray:
        """Those of the distinct words, end to end."""
        return np.frombuffer(b"".join(self._of_words), np.intc)

    @cached_property
    def _of_words(self) -> list[bytes]:
        return self._cache.of(self.words, partial(_each_alone, self._backend)).tolist()


def reads_words_apart(backend: Tokenizer) -> bool:
    """Whether it never reads across a space, as BERT's does not."""
    return (
        isinstance(backend.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
        and isinstance(backend.normalizer, normalizers.BertNormalizer)
        and all(token.special for token in backend.get_added_tokens_decoder().values())
    )


def _each_alone(backend: Tokenizer, words: list[str]) -> np.ndarray:
    (found,) = backend.encode_batch([words], is_pretokenized=True, add_special_tokens=False)
    ids, ends = array("i", found.ids), np.array(found.word_ids).searchsorted(range(len(words) + 1))
    return np.array([ids[start:end].tobytes() for start, end in pairwise(ends.tolist())], object)
