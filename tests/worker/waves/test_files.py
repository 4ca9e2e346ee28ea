import pytest

from crowds import PARCEL, REFUND, among_ordinary, campaign
from galleries import SCAM, item
from holue.demo import sample_posts
from holue.text.posts import read_post
from holue.waves.observer import shared_in


def test_a_file_has_its_waves_listed_with_no_gallery_and_nothing_stored(holue, write, redis):
    parcels, refunds = campaign(PARCEL, 50), campaign(REFUND, 12)
    parcel, refund = holue.json("waves", write("day.jsonl", among_ordinary(parcels + refunds)))
    assert (parcel["size"], parcel["authors"], refund["size"]) == (50, 30, 12)
    assert sorted(parcel["ids"]) == sorted(each["id"] for each in parcels)
    assert {*refund["examples"]} == {each["text"] for each in refunds}
    assert (len(parcel["examples"]), sum(parcel["growth"])) == (40, 50)
    assert (parcel["shared"][0], refund["shared"]) == ("parcel-desk.example/pay", ["079460123"])
    assert redis.keys() == []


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
    monkeypatch.setattr("holue.waves.observer.DIRECTIONS", 0)
    assert holue.json("waves", file)


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("see https://WWW.a.shop.example/x?id=7.", ["a.shop.example/x", "shop.example"]),
        ("ring +44 20 7946 0123 or (020) 7946-0123", ["079460123"]),
        ("text WIN to 80123", ["80123"]),
        ("On 12/03/2026 it cost $12,500, or 3.50 in 2016-2017. Write to me@mail.example", []),
    ],
)
def test_links_and_numbers_are_shared_and_dates_and_amounts_are_not(text, shared):
    assert shared_in(read_post(item(text), "none")) == shared
