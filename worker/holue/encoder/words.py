"""Remembers each word's tokens. Most words have come before, and a look-up is three times quicker.

Only for tokenizers that never read across a space or a punctuation mark, as BERT's does not.
"""

import re
from array import array

import numpy as np
from tokenizers import Tokenizer, normalizers, pre_tokenizers

MAX_WORDS, MAX_LENGTH = 1 << 17, 32  # about 20 MB
_PIECE = re.compile(r"[^!-/:-@\[-`{-~]+|.")  # ASCII punctuation stands alone


def reads_words_apart(backend: Tokenizer) -> bool:
    return (
        isinstance(backend.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
        and isinstance(backend.normalizer, normalizers.BertNormalizer)
        and all(token.special for token in backend.get_added_tokens_decoder().values())
    )


class WordTokens(dict[str, bytes]):
    def __init__(self, backend: Tokenizer) -> None:
        self._backend, self._model = backend, backend.model
        self._lower = backend.normalizer.lowercase

    def ids(self, text: str) -> list[int]:
        return array("i", b"".join(map(self.__getitem__, text.split(" ")))).tolist()

    def sizes(self, words: list[str]) -> np.ndarray:
        return np.fromiter(map(len, map(self.__getitem__, words)), int) // array("i").itemsize

    def __missing__(self, word: str) -> bytes:
        if len(word) > MAX_LENGTH:
            return self._encode(word)
        pieces = _PIECE.findall(word)
        ids = b"".join(map(self.__getitem__, pieces)) if len(pieces) > 1 else self._encode(word)
        if len(self) >= MAX_WORDS:
            self.clear()
        self[word] = ids
        return ids

    def _encode(self, word: str) -> bytes:
        if word.isascii() and word.isalnum():  # nothing to clean or split
            ids = [each.id for each in self._model.tokenize(word.lower() if self._lower else word)]
        else:
            ids = self._backend.encode(word, add_special_tokens=False).ids
        return array("i", ids).tobytes()
