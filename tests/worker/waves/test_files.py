import json
import random
from itertools import product

import pytest

from crowds import PARCEL, REFUND, among_ordinary, campaign
from galleries import SCAM, item
from holue.demo import sample_posts
from holue.pipeline.observing import shared_in
from holue.text.posts import read_posts


def test_a_file_has_its_waves_listed_with_no_gallery_and_nothing_stored(holue, write, redis):
    parcels, refunds = campaign(PARCEL, 50), campaign(REFUND, 12)
    parcel, refund = holue.json("waves", write("day.jsonl", among_ordinary(parcels + refunds)))
    assert (parcel["size"], parcel["authors"], refund["size"]) == (50, 30, 12)
    assert sorted(parcel["ids"]) == sorted(each["id"] for each in parcels)
    assert {*refund["examples"]} == {each["text"] for each in refunds}
    assert (len(parcel["examples"]), sum(parcel["growth"])) == (40, 50) and max(
        parcel["growth"]
    ) < 10
    assert (parcel["shared"][0], refund["shared"]) == ("parcel-desk.example/pay", ["020 7946 0123"])
    assert redis.keys() == []


def test_an_item_with_an_empty_list_of_texts_is_passed_over(holue, write):
    (wave,) = holue.json("waves", write("day.jsonl", [{"texts": []}, *campaign(REFUND, 12)]))
    assert wave["size"] == 12


def test_a_scam_that_is_put_together_from_pieces_is_one_wave(holue, write):
    pieces = product(
        ["Mum, my phone broke", "Dad it's me, new number", "Hi mum, I lost my phone"],
        ["I am locked out of my bank", "my banking app is blocked", "I cannot reach my account"],
        ["please lend me some money", "can you pay my rent", "send me 500", "it is urgent"],
    )
    posts = random.Random(0).sample([", ".join(each) for each in pieces] * 3, 108)
    said = holue("waves", write("day.txt", posts), "--json")
    (wave,) = json.loads(said.stdout)
    assert wave["size"] > 100 and "each counts as an account" in said.stderr


def test_unrelated_posts_with_one_link_are_a_wave_and_cannot_write_to_the_terminal(holue, write):
    posts = [f"{text} \x1b[2J see Win-Big[.]example" for text in sample_posts("background")[:10]]
    said = holue("waves", write("day.txt", posts + sample_posts("ordinary"))).stdout
    assert said.startswith("10 posts from 10 accounts, with win-big.example") and "\x1b" not in said


def test_posts_that_match_a_class_are_listed_only_when_asked_for(holue, write, abuse):
    file = write("day.jsonl", among_ordinary(campaign("{} " + SCAM + " {}", 20)))
    assert holue.json("waves", file) == []
    (found,) = holue.json("waves", file, "--classes")
    assert (found["kind"], found["label"], found["size"]) == ("surge", "abuse/crypto_scam", 20)


def test_handles_make_no_wave_of_ordinary_posts(holue, write, monkeypatch):
    file = write("day.txt", [f"@user @user {t} [URL]" for t in sample_posts("background")[:230]])
    assert holue.json("waves", file) == []
    monkeypatch.setattr("holue.pipeline.observing.DIRECTIONS", 0)
    assert holue.json("waves", file)


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("see https://WWW.a.shop.example/x?id=7.", ["a.shop.example/x", "shop.example"]),
        ("at www.gifts.co.uk/a", ["gifts.co.uk/a", "gifts.co.uk"]),
        ("ring +44 20 7946 0123 or (020) 7946-0123", ["(020) 7946-0123"]),
        ("text WIN to 80123", ["80123"]),
        ("On 12/03/2026 it cost $12,500, or 3.50 in 2016-2017. Write to me@mail.example", []),
    ],
)
def test_links_and_numbers_are_shared_and_dates_and_amounts_are_not(text, shared):
    assert [*shared_in(read_posts([item(text)], "none")).get(0, {}).values()] == shared
