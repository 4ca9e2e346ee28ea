import json
import time
from datetime import UTC, datetime

import pytest
from more_itertools import chunked
from redis import ConnectionError

from consoles import console
from crowds import HABITS, posts_by
from galleries import filler
from holue.accounts.store import AccountStore
from holue.messages import Item, ReviewRecord
from holue.pipeline.scorer import Scorer
from holue.pipeline.tracking import Tracker
from holue.settings import Settings
from holue_gallery.contents import Row, text_id
from reviews import Office, as_columns
from servers import everything_in, until

SHOUT, DAY = HABITS["shouter"], 86400


class Tracking:
    """A worker's scoring with accounts in Redis, on a clock that tests turn."""

    def __init__(self, store, **settings):
        self.now, self.settings = time.time(), Settings(**settings)
        self.accounts = AccountStore(store.redis, self.settings, lambda: self.now)
        self.scorer = Scorer(self.settings, store)
        self.follow = Tracker(self.settings, self.scorer, self.accounts, clock=lambda: self.now)

    def __call__(self, posts):
        at = datetime.fromtimestamp(self.now, UTC)
        items = [
            Item(
                text_id(x["id"]), x["id"], at, [x["text"]], False, x.get("context"), (), x["author"]
            )
            for x in posts
        ]
        return self.scorer.decide(items, follow=self.follow)

    def ids(self, author):
        return [post.id for post in self.accounts.posts(author)]


def scores(decisions):
    return pytest.approx([each.matches[0].score for each in decisions], abs=2e-3)


def test_a_returning_author_opens_one_case_and_is_never_blocked(evaders, holue, write, redis):
    posts = [
        x
        for pair in zip(posts_by("back", SHOUT), posts_by("new", first=12), strict=True)
        for x in pair
    ]
    keys, said = redis.keys(), holue("score", write("posts.jsonl", posts), "--track-authors").stdout
    back, new = ([json.loads(line) for line in said.splitlines()[n::2]] for n in (0, 1))
    assert [each["reasons"] for each in back[1:5]] == [
        ["account_waiting"], ["account"], ["account_reported"], ["account_reported"],
    ]  # fmt: skip
    assert [(x["action"], x["id"]) for x in back if x["status"] == "pending"] == [
        ("flag", "back-2")
    ]
    assert {each["matches"][0]["label"] for each in back[2:]} == {"shouter"}
    assert {(x["status"], x["action"], x["matches"][0]["label"]) for x in new} == {
        ("final", "allow", None)
    }
    assert redis.keys() == keys
    (pooled,) = evaders.decide([each["text"] for each in posts[::2]])
    assert [back[-1]["matches"][0]["score"]] == scores([pooled])
    assert back[-1]["matches"][0]["threshold"] > pooled.matches[0].threshold


def test_a_redelivery_changes_nothing_and_opens_the_same_case(evaders, store):
    track, posts = Tracking(store), posts_by("back", SHOUT, 8)
    first = [each for post in posts for each in track([post])]
    stored, again = everything_in(store.redis, "holue:tracked:*"), Tracking(store)(posts)
    assert [x.id for x in again if x.status == "pending"] == ["back-2"]
    assert again[2].matches == first[2].matches
    assert everything_in(store.redis, "holue:tracked:*") == stored


@pytest.mark.parametrize("published", [True, False])
def test_a_case_is_opened_again_only_if_it_never_reached_its_topic(evaders, store, published):
    track, posts = Tracking(store), posts_by("back", SHOUT, 4)
    decisions = track(posts[:3])
    if published:
        track.follow.published(as_columns(decisions))
    track.now += 3600
    assert track(posts[3:])[0].status == ("final" if published else "pending")


def test_two_workers_lose_no_post_and_open_one_case(evaders, store):
    one, other, posts, theirs = Tracking(store), Tracking(store), posts_by("back", SHOUT, 8), []

    def overtaken(accounts):
        del one.accounts.save
        theirs.extend(other(posts[4:]))
        return one.accounts.save(accounts)

    one.accounts.save = overtaken
    assert [x.id for x in one(posts[:4]) + theirs if x.status == "pending"] == ["back-6"]
    assert sorted(one.ids("back")) == sorted(each["id"] for each in posts)


def test_an_account_is_scored_the_same_however_its_posts_are_batched(evaders, store):
    track, texts = Tracking(store), [f"{x['text']} {n}" for n in range(6) for x in posts_by("a")]

    def posts(author):
        return [{"id": f"{author}{n}", "author": author, "text": x} for n, x in enumerate(texts)]

    at_once = track(posts("a"))  # in which its first block fills, and is pushed out
    in_sevens = [each for some in chunked(posts("b"), 7) for each in track(some)]
    assert [each.matches[0].score for each in at_once] == scores(in_sevens)
    assert len(track.ids("a")) == len(track.ids("b")) == 40


def test_a_post_that_is_caught_up_on_leaves_the_case_to_the_next(evaders, store):
    late, posts = Tracking(store), posts_by("back", SHOUT, 5)
    late.follow = Tracker(late.settings, late.scorer, late.accounts, "catching up")
    assert {each.status for each in late(posts[:4])} == {"final"}
    assert Tracking(store)(posts[4:])[0].reasons == ["account"]


def test_an_account_is_bounded_and_expires(store, abuse):
    track = Tracking(store, max_accounts=2, account_days=20)
    posts = [{"id": str(n), "author": "a", "text": f"post {n} " + "x " * 600} for n in range(70)]
    track(posts[:32])
    track.now += 1
    track(posts[32:])
    assert track.ids("a") == [str(n) for n in range(32, 70)]
    assert {len(text) for text in track.accounts.texts("a")} == {1000}
    for days, id_ in (6, "later"), (6, "last"):
        track.now += days * DAY
        track([{"id": id_, "author": "a", "text": id_}])
    assert track.ids("a") == ["later", "last"]
    assert {store.redis.ttl(key) // DAY for key in store.redis.keys("holue:tracked:*")} <= {9, 10}
    track.now += 1
    track(posts_by("b", count=1) + posts_by("c", count=1))
    assert [len(track.ids(each)) for each in "abc"] == [0, 1, 1]


def test_an_erased_post_counts_no_more_and_does_not_come_back(evaders, store, holue):
    track, posts = Tracking(store), posts_by("a", count=6)
    track(posts[:5])
    assert "2 in accounts" in holue("erase", "--id", "a-0", "--text", posts[1]["text"]).stdout
    after = track([posts[0], posts[1], posts[5]])[-1:]
    assert track.ids("a") == ["a-2", "a-3", "a-4", "a-5"]
    assert [track(posts_by("b", count=4, first=2))[-1].matches[0].score] == scores(after)
    assert "4 in accounts" in holue("erase", "--author", "a").stdout
    track(posts)
    assert (track.ids("a"), len(store.redis.keys("holue:tracked:holue:*"))) == ([], 1)
    track.now += 600
    track(posts_by("a", count=1, first=20))
    assert track.ids("a") == ["a-20"]


def test_erasing_reaches_an_enrolled_excerpt_and_lets_a_case_open_again(evaders, store, holue):
    track, posts = Tracking(store), posts_by("back", SHOUT, 4)
    track.follow.published(as_columns(track(posts[:3])))
    holue("erase", "--id", "back-2")
    assert track(posts[3:])[0].status == "pending"
    track([{"id": "long", "author": "a", "text": (long := "About my quokka. " + filler(1500))}])
    holue("gallery", "add-account", "evaders", "a", "--force")
    assert "1 in galleries" in holue("erase", "--text", long).stdout
    assert "quokka" not in everything_in(store.redis)


def test_an_account_is_enrolled_by_its_name_and_found_under_another(evaders, abuse, store, holue):
    def habit(text):
        return f"~*~ {text} ~*~ xoxo hunny"

    Tracking(store, galleries=["abuse"])(posts_by("old", habit) + posts_by("new", habit, 8, 20))
    for wrong, said in (["evaders", "nobody"], "no posts of"), (["abuse", "old"], "author gallery"):
        assert said in holue("gallery", "add-account", *wrong, status=1).stderr
    holue("gallery", "add-account", "evaders", "old")
    (decision,) = Tracking(store, galleries=["evaders"])(posts_by("new", habit, 1, 28))
    assert (decision.matches[0].label, decision.reasons) == ("old", ["account"])


def test_a_background_without_names_does_not_make_every_account_match(admin, store):
    examples = [Row(x["text"], "shouter") for x in posts_by("old", SHOUT, 12, 30)]
    admin.create("evaders", kind="author", style=True).add(examples)
    track = Tracking(store)
    ordinary = [x for n in range(3) for x in posts_by(f"new {n}", count=10, first=10 * n)]
    opened = [x for x in track(ordinary + posts_by("back", SHOUT, 5)) if x.status == "pending"]
    assert [(x.author, "pooled" in x.reasons) for x in opened] == [("back", True)]


def test_a_rule_limits_tracking_to_new_accounts(evaders, abuse, store, holue, write):
    rule = ["[[rules]]", 'name = "old"', 'when = "context.days > 30"', 'galleries = ["abuse"]']
    holue("rules", "apply", write("rules.toml", rule))
    track = Tracking(store)
    for name, days in ("new", 2), ("old", 400):
        found = track([each | {"context": {"days": days}} for each in posts_by(name, SHOUT, 4)])
        assert any("account" in each.reasons for each in found) == (name == "new")
    assert (len(track.ids("new")), track.ids("old")) == (4, [])


def test_posts_are_decided_while_redis_takes_none(evaders, store):
    def away(_):
        raise ConnectionError("away")

    track = Tracking(store)
    track.accounts.load = away
    assert [x.status for n in range(4) for x in track(posts_by("a", SHOUT, 1, n))] == ["final"] * 4
    assert track.scorer.metrics.registry.get_sample_value("holue_untracked_posts_total") == 4


def test_accounts_share_no_case_and_none_is_blocked_by_its_expiry(evaders, store):
    track, office = (
        Tracking(store, uncertain_action="block"),
        Office(store.redis, expired_action="block"),
    )
    for name in "ab":
        opening = track(posts := posts_by(name, SHOUT, 3))[-1]
        office.receive(ReviewRecord(**dict(opening), text=posts[-1]["text"]))
    assert (opening.action, office.next("ana").near_copies) == ("flag", [])
    office.now += 2 * DAY
    office.expire()
    assert [each["action"] for each in office.outbox] == ["flag", "flag"]


def test_a_moderator_compares_the_account_and_a_replay_adds_nothing(stream, evaders):
    since, posts = int(time.time() * 1000), posts_by("back", SHOUT, 6)
    stream.send(*posts)
    with stream.worker(track_authors=True), console(stream, audits_per_hour=0) as site:
        stream.decisions(6)
        api = site.api()
        case = until(lambda: api.post("/v1/review/next").json())
        (beside,) = api.get(f"/v1/review/{case['decision_id']}/account").json()
        assert sorted(beside["posts"]) == sorted(each["text"] for each in posts)
        assert (beside["label"], len(beside["examples"])) == ("shouter", 12)
        verdict = {"decision_id": case["decision_id"], "labels": {"evaders": "shouter"}}
        (revised,) = api.post("/v1/verdicts", json=verdict).json()
        assert (revised["action"], revised["author"]) == ("block", "back")
        assert api.post("/v1/galleries/evaders/learn", json={}).json() == {"version": None}
    stored = everything_in(stream.redis, "holue:tracked:*")
    stream.send(*posts_by("unseen", SHOUT, 6))
    stream.replay(since, track_authors=True)
    assert {each.json["decision_id"] for each in stream.read("review")} == {case["decision_id"]}
    assert everything_in(stream.redis, "holue:tracked:*") == stored
