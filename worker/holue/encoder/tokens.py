"""The tokens of a batch of texts. Each distinct word is read once."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from holue.encoder.wordpieces import WordPieces
from holue_gallery.ragged import Ragged, lengths_of
from holue_gallery.words.splitting import SplitTexts, WordCache

_ID = np.dtype(np.int32)


class WordTokenizer:
    """Gives the tokens that words have by themselves."""

    def __init__(self, backend: Tokenizer) -> None:
        self.backend = backend
        self.reads_apart = _reads_words_apart(backend)
        is_bert = self.reads_apart and isinstance(backend.model, models.WordPiece)
        self._pieces = WordPieces(backend) if is_bert else None
        self._cache = WordCache(object)

    def of(self, texts: SplitTexts) -> Ragged:
        """A row for each distinct word."""
        if not self._pieces:
            return self._from_backend(texts)
        ids, unusual = self._pieces.of(texts.spellings)
        if not len(unusual):
            return ids
        return ids.replaced(unusual, self._from_backend(SplitTexts(texts.distinct(unusual))))

    def _from_backend(self, texts: SplitTexts) -> Ragged:
        packed = self._cache.of(texts, self._each_alone).tolist()
        ids = np.frombuffer(bytearray().join(packed), _ID)
        return Ragged.of_sizes(ids, lengths_of(packed) // _ID.itemsize)

    def _each_alone(self, words: list[str]) -> np.ndarray:
        (found,) = self.backend.encode_batch(
            [words], is_pretokenized=True, add_special_tokens=False
        )
        packed = np.array(found.ids, _ID).tobytes()
        starts = np.array(found.word_ids).searchsorted(np.arange(len(words) + 1)) * _ID.itemsize
        return np.array([packed[start:end] for start, end in pairwise(starts.tolist())], object)


class Tokens:
    def __init__(self, tokenizer: WordTokenizer, texts: Sequence[str]) -> None:
        self._tokenizer, self._texts = tokenizer, texts
        self.words = SplitTexts(texts)

    @cached_property
    def of_words(self) -> Ragged:
        """Those that each distinct word has by itself."""
        return self._tokenizer.of(self.words)

    @cached_property
    def ids(self) -> Ragged:
        """Of each text."""
        if not self._tokenizer.reads_apart:
            found = self._tokenizer.backend.encode_batch_fast(self._texts, add_special_tokens=False)
            return Ragged.of([each.ids for each in found], _ID)
        in_order = self.of_words.take(self.words.words)
        return Ragged(in_order.values, in_order.starts[self.words.starts])


def _reads_words_apart(backend: Tokenizer) -> bool:
    """Whether it never reads across a space, as BERT's does not."""
    return (
        isinstance(backend.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
        and isinstance(backend.normalizer, normalizers.BertNormalizer)
        and all(token.special for token in backend.get_added_tokens_decoder().values())
    )
