import pytest

from holue.text.disguises import Undone, find_disguises, locate_undone

PLAIN = "Text CLAIM to 80000 now to collect your holiday voucher, you stupid fool!"


def undo(plain):
    return find_disguises([plain]).get(0, Undone(plain))


@pytest.mark.parametrize(
    "disguised",
    [
        "T e x t C L A I M t o 8 0 0 0 0 n o w to c o l l e c t y o u r h o l i d a y "
        "v o u c h e r, y o u s t u p i d f o o l!",
        "Te xt CL AIM to 80000 now to col lect yo ur hol iday vou cher, you stu pid fo ol!",
        "T.e.x.t C-L-A-I-M to 80000 n_o_w to c.o.l.l.e.c.t your holiday "
        "v.o.u.c.h.e.r, you stupid fool!",
        "Teeext CLAAAIM to 80000 nooow to colllllect youuur holiiiday voucherrr, "
        "you stuuupid foooool!",
        "T3xt CL41M t0 80000 n0w t0 c0ll3c7 y0ur h0l1d4y v0uch3r, y0u 57up1d f00l!",
        "Text CL@!M to 80000 now to collect your hol!d@y voucher, you $tup!d fool!",
        "Te||xt|| CL*AIM to 80000 now to col~lect yo_ur hol.iday vou-cher, you stu**pid** fool!",
        "Text CLAIM to 80000 now to c 0 l l 3 c t your holiday v.0.u.c.h.3.r, you stupid fool!",
    ],
    ids=["spaced", "split", "dotted", "stretched", "digits", "symbols", "marks", "two kinds"],
)
def test_each_kind_is_undone(disguised):
    assert undo(disguised)[::2] == (PLAIN, False)


def test_one_disguised_word_is_enough_and_stars_hide_only_rude_words():
    assert (
        undo("what a b1tch she was to me on the bus").text
        == "what a bitch she was to me on the bus"
    )
    assert undo("f*** off, b**ch").text == "fuck off, bitch"


@pytest.mark.parametrize(
    "text",
    [
        "It costs $5, or 150p a week from the 1st, and we open at 5pm",
        "Use the code AB12CD or X7K9-P2Q4 for the A380, gate B4",
        "R2D2 and C3PO met @l33t_h4x0r, who had H1N1, at https://a.example/h3ll0",
        "It may be a way to get her in to the U.S.A. by e-mail, in version 1.2.3.4",
        "My Galaxy A55 runs commit a1b2c3d, which fixes e4f5a6b and 9c8d7e6",
        "u r a star, c u l8r m8",
        "Ich möchte über die Straße gehen, यातायात",
    ],
)
def test_prices_codes_names_and_ordinary_words_are_left_alone(text):
    assert undo(text)[::2] == (text, False)


def test_a_number_stays_a_number_among_disguised_words():
    assert undo("y0u 57up1d f00l, r00m 455 n0w").text == "you stupid fool, room 455 now"


def test_what_looks_disguised_and_fits_no_word_is_doubtful():
    assert undo("y0u qz1x7k vw4rq!x zx|qr3k").doubtful


def test_a_place_is_traced_back_to_its_pieces():
    undone = undo(plain := "well y o u s t u p i d f o o l then")
    start = undone.text.index("stupid")
    assert plain[slice(*locate_undone(plain, undone, start, start + 6))] == "s t u p i d"
