"""A table of characters grows only as far as the characters that it has met."""

import sys
import tracemalloc

from holue_gallery.words.characters import PerCharacter, code_points


def test_each_character_gets_its_own_value_and_is_worked_out_once():
    asked = []

    def value(char):
        asked.append(char)
        return ord(char) % 1000

    table = PerCharacter(value)
    texts = ["", "\0", "ab", "c", "d😀a", "😁", chr(sys.maxunicode), "\ud800b😀"]
    for text in texts * 2:
        assert table.of(code_points(text)).tolist() == [ord(char) % 1000 for char in text]
    assert sorted(asked) == sorted({*"".join(texts)})


def test_a_table_that_has_met_only_letters_is_small():
    codes = code_points("plain words, и слова")
    PerCharacter(ord).of(codes)  # numpy imports some of what this needs
    tracemalloc.start()
    try:
        PerCharacter(ord).of(codes)
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()
