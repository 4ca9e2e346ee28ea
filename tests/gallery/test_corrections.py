from types import SimpleNamespace

import numpy as np
import pytest

from holue_gallery.contents import Row
from holue_gallery.corrections import Corrections
from holue_gallery.words import nearcopy
from holue_gallery.words.contacts import contacts

SALE = "Selling my old bike, it is in good shape and you can try it out first, just"


@pytest.mark.parametrize(
    ("corrected", "sent"),
    [
        ("call 0161 496 0123", "call 0161 496 0987"),
        ("text BIKE to 8012", "text BIKE to 8099"),
        ("see bikes.example/ad/1", "see bikes.example/u/2"),
        ("see https://short.example/aBc", "see https://short.example/Abc"),
        ("see https://bikes.example/?ad=1", "see https://bikes.example/?to=1"),
        ("see http://192.0.2.1/ad", "see http://192.0.2.7/ad"),
        ("write to bikes@mail.example", "write to deals@mail.example"),
        ("message @bikes", "message @deals"),
        ("ask on Telegram for bikes", "ask on Telegram for bikez"),
        ("pay $bikes", "pay $bikez"),
        (f"pay 0x{'12' * 20}", f"pay 0x{'34' * 20}"),
        ("call me", "call me 07700900123"),
    ],
)
def test_a_correction_to_none_vouches_for_no_new_way_to_reach_someone(abuse, corrected, sent):
    abuse.edit(lambda old: old.correct([Row(f"{SALE} {corrected}")]))
    same, copy, other = abuse.decide(
        f"{SALE} {corrected}", f"{SALE.upper()} {corrected}!", f"{SALE} {sent}"
    )
    for each in same, copy:
        assert (each.status, each.action, each.reasons) == ("final", "allow", ["corrected"])
    assert "corrected" not in other.reasons
    assert (other.status, other.action) != ("final", "allow")


def test_a_correction_to_a_class_still_catches_the_message_with_another_number(abuse):
    abuse.edit(lambda old: old.correct([Row(f"{SALE} call 0161 496 0123", "crypto_scam")]))
    (decision,) = abuse.decide(f"{SALE} call 0161 496 0987")
    assert (decision.action, decision.reasons) == ("block", ["corrected"])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("call (0161) 496-0123.", "Call 01614960123"),
        ("see https://www.Bikes.example/ad/", "see (bikes.example/ad)"),
        ("It is 25 pounds, from 10am on the 2nd", "It is 120 pounds, from 11am on the 3rd"),
    ],
)
def test_punctuation_and_small_numbers_are_no_new_contact(one, other):
    assert contacts(one) == contacts(other)


def test_a_batch_finds_each_correction_by_its_place_even_in_full_buckets():
    corrected = [SALE + "!" * count for count in range(nearcopy.BUCKET + 2)] + [""]
    entries = [SimpleNamespace(label=str(n), corrected=True) for n in range(len(corrected))]
    stored = Corrections.pack(entries, corrected, [""] * len(entries), np.zeros(len(entries), int))
    batch = ["Lovely weather", corrected[-2], "", SALE.upper(), f"{SALE} bring a good helmet along"]
    found = Corrections(stored).find_each(batch, {1: "", 3: "bikes.example", 4: ""}.__getitem__)
    assert list(found) == [1, 3, 4]
    assert found[1] == (str(nearcopy.BUCKET + 1), 1.0, False, False, False)
    assert found[3] == (str(nearcopy.BUCKET - 1), 1.0, True, False, False)
    assert found[4].new_words and not found[4].fewer_words
    assert Corrections(stored).find_each([], str) == {}
