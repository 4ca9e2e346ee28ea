"""On made-up vectors, whose groups are known."""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from holue.transport.contract import Place
from holue.waves import finder, groups, surges
from holue.waves.finder import Finder
from holue.waves.observations import Observation, Observed
from holue.waves.window import AT_ONCE

D = 128


def subject(name):
    return np.random.default_rng([*name.encode()]).normal(size=D)


def traffic(count, *sources, seed=0):
    """Each source is a name, its share, its first post, and other fields of its posts."""
    rng, noise, posts = random.Random(seed), np.random.default_rng(seed), []
    for number in range(count):
        drawn = (each for each in sources if number >= each[2] and rng.random() < each[1])
        name, _, _, given = next(drawn, ("other", 0, 0, {"pull": 0}))
        given = {"pull": 1.3, "accounts": 1000, "centre": subject(name)} | given
        vector = given.pop("pull") * given.pop("centre") + noise.normal(size=D)
        rounded = (127 * vector / abs(vector).max()).astype(np.int8)
        author = f"{name} {rng.randrange(given.pop('accounts'))}"
        where = Place(0, number)
        post = Observation(f"{number:012}", name, author, number, where, "", None, False, [], "")
        posts.append((post._replace(**given), rounded))
    return posts


def observed(posts):
    return Observed([post for post, _ in posts], np.array([vector for _, vector in posts]))


def after(shapes, earlier):
    search = Finder(D, shapes)
    search.recall(observed(earlier))
    return search


def waves(posts, at_once=1000, start=None):
    found, shapes, search = defaultdict(list), {}, start or Finder(D)
    for first in range(0, len(posts), at_once):
        for shape, joined, *_ in search.add(observed(posts[first : first + at_once])):
            shapes[shape.id] = shape._replace(centre=tuple(shape.centre))
            found[shape.id] += joined
    return {shapes[id_]: posts for id_, posts in found.items()}


def named(found):
    return sorted((shape.kind, *{post.id for post in posts}) for shape, posts in found.items())


def test_only_what_is_new_and_from_several_accounts_is_a_wave():
    posts = traffic(
        6000,
        ("steady", 0.02, 0, {}),
        ("reworded", 0.02, 4500, {}),
        ("copies", 0.01, 4500, {"pull": 5}),
        ("one account", 0.02, 4500, {"pull": 5, "accounts": 1}),
        ("a few friends", 0.02, 4500, {"pull": 5, "accounts": 7}),
        ("link", 0.01, 4500, {"pull": 0, "shared": ["new site"]}),
        ("known link", 0.01, 0, {"pull": 0, "shared": ["old site"]}),
    )
    found = waves(posts)
    assert named(found) == [("wave", "copies"), ("wave", "link"), ("wave", "reworded")]
    sent = Counter(post.id for post, _ in posts)
    assert all(len(each) > 0.5 * sent[each[0].id] for each in found.values())


def test_a_large_wave_of_rewordings_stays_one_and_takes_in_its_outskirts():
    posts = traffic(600, ("reworded", 0.5, 0, {"pull": 1}))
    (found,) = waves(posts).values()
    assert (
        len({post.at for post in found})
        == len(found)
        >= 0.95 * sum(x.id == "reworded" for x, _ in posts)
    )


def test_a_flood_is_a_wave_with_no_history():
    assert named(waves(traffic(60, ("a", 0.5, 0, {}), ("b", 1, 0, {})))) == [
        ("wave", "a"),
        ("wave", "b"),
    ]


def test_matches_surge_or_drift_apart_from_waves():
    matching = {"pull": 0, "label": "abuse/spam"}
    posts = traffic(
        5000,
        ("usual", 0.01, 0, matching),
        ("many of a class", 0.1, 4500, matching | {"label": "abuse/hate"}),
        ("new topic", 0.04, 4500, {"label": "abuse/threat", "unlike": True}),
    )
    assert named(waves(posts)) == [("drift", "new topic"), ("surge", "many of a class")]


@pytest.mark.parametrize(("apart", "own_wave"), [(1.5, True), (0.6, False)])
def test_copies_within_a_wave_are_their_own_only_if_they_say_something_else(apart, own_wave):
    (wide,) = waves(earlier := traffic(60, ("reworded", 0.5, 0, {})))
    near = {"pull": 5, "centre": subject("reworded") + apart * subject("campaign")}
    later = traffic(100, ("campaign", 0.5, 60, near))[60:]
    found = waves(later, start=after([wide._replace(radius=0.4)], earlier))
    assert [shape.id == wide.id for shape in found] == [True] + [False] * own_wave


@pytest.mark.parametrize("recent", [10_000, 1500])
def test_batches_and_a_change_of_worker_change_nothing(monkeypatch, recent):
    monkeypatch.setattr(finder, "RECENT", recent)
    link = {"pull": 0, "shared": ["site"]}
    posts = traffic(2600, ("a", 0.05, 1900, {}), ("b", 0.05, 2300, {}), ("c", 0.05, 2000, link))
    whole, before = waves(posts), waves(posts[:2350], 97)
    later = waves(posts[2350:], 1, after(before, posts[:2350]))
    assert len(whole) == 3
    for shape, posts in whole.items():
        halves = (half[each] for half in (before, later) for each in half if each.id == shape.id)
        assert [post for half in halves for post in half] == posts


def test_a_dismissed_site_hides_no_campaign_that_uses_it():
    link = {"shared": ["site x"]}
    (shape,) = waves(traffic(40, ("anything", 0.5, 0, link | {"pull": 0})))
    later = traffic(40, ("scam", 0.5, 0, link | {"pull": 5}), seed=1)
    found = waves(later, start=Finder(D, [shape._replace(closed=True)]))
    assert [len(posts) for each, posts in found.items() if not each.mark] == [
        sum(x.id == "scam" for x, _ in later)
    ]


def test_a_closed_wave_keeps_its_posts_from_becoming_a_surge():
    (shape,) = waves(traffic(40, ("scam", 0.5, 0, {"pull": 5})))
    caught = traffic(40, ("scam", 0.5, 0, {"pull": 5, "label": "abuse/scam"}), seed=1)
    assert named(waves(caught, start=Finder(D, [shape]))) == [("surge", "scam")]
    assert not waves(caught, start=Finder(D, [shape._replace(closed=True)]))


@pytest.mark.parametrize("kind", [{"pull": 5}, {"pull": 0, "shared": ["site"]}])
def test_what_is_usual_is_judged_by_all_the_history_however_many_posts_it_had(monkeypatch, kind):
    monkeypatch.setattr(finder, "RECENT", 500)
    monkeypatch.setattr(finder, "SAMPLE", 1000)
    monkeypatch.setattr(finder, "OF_LINKS", surges.RiseTest(5, 0))
    monkeypatch.setattr(groups, "OF_COPIES", surges.RiseTest(5, 0))
    # The first was common until long before it comes back, and the second never was.
    posts = traffic(2500, ("usual", 0.1, 0, kind)) + traffic(5000)[2500:]
    new = {"pull": 0, "shared": ["another site"]}
    posts += traffic(5400, ("usual", 0.1, 0, kind), ("new", 0.1, 0, new), seed=1)[5000:]
    search = Finder(D)
    assert named(waves(posts, start=search)) == [("wave", "new")]
    left_out = search.pop_left_out()
    assert len(left_out) == len({*left_out}) == len(posts) - 1000 - 500 - AT_ONCE
    kept = np.setdiff1d(np.arange(4500), [*map(int, left_out)])
    assert np.histogram(kept, 3)[0] == pytest.approx(len(kept) / 3, rel=0.25)


@pytest.mark.parametrize("seed", range(2))
def test_the_first_look_hides_no_wave(monkeypatch, seed):
    posts = traffic(
        2500,
        ("steady", 0.03, 0, {}),
        ("rises", 0.005, 0, {}),
        ("rises", 0.1, 2200, {}),
        ("loose", 0.04, 1900, {"pull": 1}),
        ("copies among the steady", 0.03, 2000, {"pull": 5, "centre": subject("steady")}),
        seed=seed,
    )
    found = named(waves(posts))
    monkeypatch.setattr(groups, "FIRST_LOOK", surges.RiseTest(0, 150, 1, 2))
    assert found == named(waves(posts)) and len(found) >= 2
