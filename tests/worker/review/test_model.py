"""The review loop against a model of it, with events in any order, on real Redis.

There are two topic galleries, an author gallery and a rule. Nothing is fitted: an edit changes a
class's action, and learning is the pure edit of `Contents`.
"""

import random
from collections import defaultdict
from contextlib import suppress
from inspect import signature

import pytest

from galleries import DELIVERY, HARMLESS
from holue.admin.erasing.eraser import Eraser
from holue.messages import AppliedRule, Decision
from holue.review.intake import take_in
from holue.review.items import Delivery
from holue.review.service import ReviewService
from holue.review.superseding import supersede_earlier
from holue_gallery.contents import Contents, Row, text_id
from holue_gallery.errors import Conflict, Missing
from holue_gallery.policy import Policy
from reviews import Office, record, two_galleries

GALLERIES = ["abuse", "other"]
PLACED = Contents(Policy()).add([Row("an example", "crypto_scam")]).background([Row(HARMLESS)])
AUTHORS = Contents(Policy(kind="author")).add([Row("a post", "banned")], action="block")
RULE = AppliedRule(name="site", version=1, at_least="block", review=True)


def rank(decision):
    return decision["item_at"], decision["revision"], decision["decided_at"]


class ReviewLoop:
    """Its dictionaries are by decision id."""

    def __init__(self, redis):
        redis.flushall()
        self.office = Office(redis)
        self.contents = dict.fromkeys(GALLERIES, PLACED) | {"authors": AUTHORS}
        self.queue = self.office.queue
        self.reviews = ReviewService(
            self.queue, lambda name: self.contents[name].policy, self.office.settings
        )
        self.records, self.sent, self.pages, self.last = [], [], {}, {}
        self.chosen = {}  # the action and labels that the last person was shown and chose
        self.earlier = defaultdict(list)  # what an undo goes back to
        self.replayed, self.appealed_against = set(), defaultdict(set)
        self.edited, self.erased, self.appealing, self.relayed = set(), set(), set(), 0
        self.outdated = set()  # the edited ones, but for accounts' cases and their verdicts

    def standing(self, by="decision_id"):
        decisions = sorted([*self.sent, *self.office.outbox], key=rank)
        return {each[by]: each for each in decisions}

    def send(self, sent, to_review=True):
        self.sent.append(sent.decision().model_dump(mode="json"))
        if to_review:
            take_in(self.queue, [Delivery(sent)])
        supersede_earlier(self.queue, [(sent.decision(), None)])

    def the_service_reads_its_own_revisions(self):
        for id_, decision in self.standing().items():
            is_open = decision["status"] in ("pending", "reviewed")
            spared = is_open and "account" in decision["reasons"]
            if id_ in self.edited and not spared:
                self.outdated.add(id_)
        news, self.relayed = self.office.outbox[self.relayed :], len(self.office.outbox)
        supersede_earlier(self.queue, [(Decision(**each), None) for each in news])

    def pick(self, number):
        return self.records[-1 - number % len(self.records)] if self.records else None

    def scored(self, post, text, doubted, **fields):
        self.office.now += 1
        return two_galleries(post, text, doubted, self.office.now).model_copy(update=fields)

    def an_item_arrives(self, text, doubted, author, account, ruled):
        new = self.scored(len(self.records), text, doubted, author=author, rules=[RULE] * ruled)
        if account:
            action = "flag" if account == "account" else "allow"
            match = record(0, label="banned", action=action, reasons=[account]).matches[0]
            new.matches = [*new.matches, match.model_copy(update={"gallery": "authors"})]
            new.reasons = [*new.reasons, account]
        self.records.append(new)
        self.send(new)

    def a_post_is_edited(self, number, text, clean):
        if old := self.pick(number):
            self.edited |= {each.decision_id for each in self.records if each.id == old.id}
            fields = {"decision_id": f"{len(self.sent):032}", "author": old.author}
            fields |= {"status": "final", "action": "allow"} if clean else {}
            new = self.scored(old.id, text, "abuse", **fields)
            self.records += [] if clean else [new]
            self.send(new, to_review=not clean)

    def a_moderator_opens_the_page(self, user):
        if case := self.reviews.next(user):
            shown = {each.decision_id for each in [case, *case.near_copies]}
            assert shown.isdisjoint(self.outdated | self.erased)
            assert user not in self.appealed_against[case.decision_id]
            choices = {"confirm": case.suggested, "none": dict.fromkeys(case.suggested)}
            actions = {
                key: self.reviews.action_of(case.decision, labels, upholding=key == "confirm")
                for key, labels in choices.items()
            }
            if case.suggested.keys() >= {*GALLERIES}:
                assert actions["none"] == "allow"  # whatever the rule says
            self.pages[user] = case, {key: (choices[key], actions[key]) for key in choices}

    def a_moderator_decides(self, user, key, fresh):
        if fresh:
            self.a_moderator_opens_the_page(user)
        if user not in self.pages:
            return
        case, shown = self.pages.pop(user)
        (said, action), before = shown[key], self.standing()
        members = [each.decision_id for each in [case, *case.near_copies]]
        with suppress(Conflict, Missing):
            decided = {x.decision_id: x for x in self.reviews.decide(user, members, said, action)}
            news = [
                id_ for id_, each in decided.items() if each.revision != before[id_]["revision"]
            ]
            for id_ in news:
                assert id_ in members and user not in self.appealed_against[id_]
                self.earlier[id_].append((self.chosen.get(id_), id_ in self.appealing))
                self.chosen[id_] = action, said, user
                self.appealing.discard(id_)
                self.only_what_was_asked_has_changed(Decision(**before[id_]), decided[id_], said)
            self.last[user] = news or self.last.get(user, [])

    def only_what_was_asked_has_changed(self, before, after, said):
        for old, new in zip(before.matches, after.matches, strict=True):
            label = None if "account_reported" in old.reasons else old.label
            assert new.gallery in said or (new.label, new.reasons) == (label, old.reasons)
            assert "uncertain" not in new.reasons
            assert "account_reported" not in old.reasons or new.action == "allow"

    def a_moderator_undoes(self, user):
        before = self.standing()
        with suppress(Conflict):
            self.reviews.undo(user)
        for id_, now in self.standing().items():
            if now["revision"] != before[id_]["revision"]:
                assert id_ in self.last[user] and self.chosen[id_][2] == user
                self.chosen[id_], appealing = self.earlier[id_].pop()
                self.appealing |= {id_} if appealing else set()

    def the_author_appeals(self, number):
        if appealed := self.pick(number):
            with suppress(Conflict, Missing):
                self.reviews.appeal("platform", id_ := appealed.decision_id, None, "Look again")
                self.appealing.add(id_)
                if chosen := self.chosen.get(id_):
                    self.appealed_against[id_].add(chosen[2])

    def time_passes(self, seconds):
        self.office.now += seconds
        self.office.expire()

    def a_replay_is_sure(self, number):
        old = self.pick(number)
        if old and not self.chosen.get(id_ := old.decision_id):
            revision = 0 if id_ in self.outdated else self.standing()[id_]["revision"]
            same = old.model_dump(include={"decision_id", "item_at", "author"})
            self.send(
                self.scored(old.id, old.text, None, **same, revision=revision, status="final")
            )
            self.replayed.add(id_)

    def an_admin_changes_an_action(self, gallery, action):
        self.contents[gallery] = self.contents[gallery].set_classes(["crypto_scam"], action=action)

    def a_gallery_learns(self, gallery):
        for id_, said in (lessons := self.queue.lessons.of(gallery)):
            old, content = self.contents[gallery], self.queue.items([id_])[0].content
            texts = content.texts if content else []
            rows = [Row(text, said.get("label")) for text in texts]
            self.contents[gallery] = old.learn(rows) if "label" in said else old.unlearn(texts)
        self.queue.lessons.forget(gallery, lessons)

    def an_item_is_erased(self, number):
        if erased := self.pick(number):
            self.erase([each for each in self.records if each.id == erased.id], ids=[erased.id])

    def an_author_is_erased(self, author):
        self.erase([each for each in self.records if each.author == author], authors=[author])

    def erase(self, theirs, ids=(), authors=()):
        before, eraser = self.standing(), Eraser(self.office.settings, self.office.redis, None)
        eraser.erase(ids, [], "admin", authors)
        gone, after = {each.decision_id for each in theirs}, self.standing()
        assert {id_ for id_ in after if after[id_] != before[id_]} <= gone
        assert [item.id for item in self.queue.items([*gone]) if item.content] == []
        self.erased |= gone

    def consumers_end_with_what_the_last_person_was_shown_and_chose(self):
        for id_, decision in self.standing().items():
            if id_ in self.outdated:
                assert decision["superseded_by"] != id_
            elif chosen := self.chosen.get(id_):
                given = {match["gallery"]: match["label"] for match in decision["matches"]}
                assert (decision["status"], decision["action"]) == ("reviewed", chosen[0])
                assert chosen[1].items() <= given.items()
            else:
                assert decision["status"] != "reviewed"
                assert id_ not in self.replayed or decision["status"] == "final"
        assert self.edited.isdisjoint(x["decision_id"] for x in self.standing("id").values())

    def every_appeal_waits_until_it_is_answered(self):
        waiting = self.queue.items([*self.appealing - self.outdated - self.erased])
        assert all(item.status == "pending" and item.content for item in waiting)

    def nothing_that_an_admin_placed_is_lost(self):
        for contents in map(self.contents.get, GALLERIES):
            assert contents.unlearn([HARMLESS, DELIVERY]).entries == PLACED.entries
            assert text_id(HARMLESS) in contents.entries

    def everything_closes(self):
        self.time_passes(50 * 3600)
        self.the_service_reads_its_own_revisions()
        assert self.queue.depth().items == len(self.appealing - self.outdated - self.erased)
        for _ in range(self.queue.depth().items):
            self.a_moderator_decides("newcomer", "confirm", fresh=True)
        assert [each for each in self.standing().values() if each["status"] == "pending"] == []
        assert self.queue.depth().items == 0


DRAWN = {
    "text": [DELIVERY, HARMLESS],
    "doubted": GALLERIES,
    "author": "uvwxyz",
    "account": [None, None, "account", "account_reported"],
    "ruled": [False, False, True],
    "clean": [False, True],
    "gallery": GALLERIES,
    "user": "abc",
    "key": ["confirm", "none"],
    "fresh": [True, True, False],  # or from a page that was opened earlier
    "number": range(4),
    "seconds": [1, 1, 400, 400, 25 * 3600],
    "action": ["allow", "flag", "block"],
}
EVENTS = {
    ReviewLoop.an_item_arrives: 4,
    ReviewLoop.a_post_is_edited: 1.5,
    ReviewLoop.a_moderator_opens_the_page: 3,
    ReviewLoop.a_moderator_decides: 6,
    ReviewLoop.a_moderator_undoes: 2,
    ReviewLoop.the_author_appeals: 4,
    ReviewLoop.time_passes: 2,
    ReviewLoop.a_replay_is_sure: 1,
    ReviewLoop.an_admin_changes_an_action: 2,
    ReviewLoop.a_gallery_learns: 1,
    ReviewLoop.an_item_is_erased: 0.3,
    ReviewLoop.an_author_is_erased: 0.3,
}


@pytest.mark.parametrize("seed", range(10))
def test_the_review_loop_keeps_its_promises_in_any_order_of_events(redis, seed):
    loop, rng = ReviewLoop(redis), random.Random(seed)
    for event in rng.choices([*EVENTS], [*EVENTS.values()], k=250):
        names = [*signature(event).parameters][1:]
        event(loop, *(arguments := [rng.choice(DRAWN[name]) for name in names]))
        print(event.__name__, *arguments)  # shown if it fails
        loop.the_service_reads_its_own_revisions()
        loop.consumers_end_with_what_the_last_person_was_shown_and_chose()
        loop.every_appeal_waits_until_it_is_answered()
        loop.nothing_that_an_admin_placed_is_lost()
    assert len(loop.chosen) > 5
    loop.everything_closes()
