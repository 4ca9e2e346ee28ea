"""The review loop against a model of it: two galleries, and events in any order, on real Redis.

Nothing is fitted. An edit changes a class's action, and learning is the pure edit of `Contents`.
"""

import random
from collections import defaultdict
from contextlib import suppress
from inspect import signature

import pytest

from galleries import DELIVERY, HARMLESS
from holue.admin.erasing import Eraser
from holue.review.intake import take_in
from holue.review.items import Delivery
from holue.review.service import ReviewService
from holue_gallery.contents import Contents, Row, text_id
from holue_gallery.errors import Conflict, Missing
from holue_gallery.policy import Policy
from reviews import Office, two_galleries

GALLERIES = ["abuse", "other"]
PLACED = Contents(Policy()).add([Row("an example", "crypto_scam")]).background([Row(HARMLESS)])


def rank(decision):
    return decision["item_at"], decision["revision"], decision["decided_at"]


class ReviewLoop:
    def __init__(self, redis):
        redis.flushall()
        self.office, self.contents = Office(redis), dict.fromkeys(GALLERIES, PLACED)
        self.queue = self.office.queue
        self.reviews = ReviewService(
            self.queue, lambda name: self.contents[name].policy, self.office.settings
        )
        self.records, self.sent, self.pages, self.last = [], [], {}, {}
        self.chosen = {}  # by id: the action and labels that the last person was shown and chose
        self.earlier = defaultdict(list)  # what an undo goes back to
        self.replayed, self.appealed_against = set(), defaultdict(set)

    def standing(self):
        decisions = sorted([*self.sent, *self.office.outbox], key=rank)
        return {each["id"]: each for each in decisions}

    def send(self, record):
        self.sent.append(record.decision().model_dump(mode="json"))
        take_in(self.queue, [Delivery(record)])

    def pick(self, number):
        return self.records[-1 - number % len(self.records)] if self.records else None

    def an_item_arrives(self, text, doubted):
        self.records.append(two_galleries(len(self.records), text, doubted, self.office.now))
        self.send(self.records[-1])

    def a_moderator_opens_the_page(self, user):
        if case := self.reviews.next(user):
            assert user not in self.appealed_against[case.id]
            choices = {
                label: dict.fromkeys(case.suggested, label) for label in (None, "crypto_scam")
            }
            shown = {
                x: (each, self.reviews.action_of(case.decision, each))
                for x, each in choices.items()
            }
            self.pages[user] = case, shown

    def a_moderator_decides(self, user, label, fresh):
        if fresh:
            self.a_moderator_opens_the_page(user)
        if user not in self.pages:
            return
        case, shown = self.pages.pop(user)
        (said, action), before = shown[label], self.standing()
        members = {each.id: each.decision_id for each in [case, *case.near_copies]}
        with suppress(Conflict, Missing):
            decided = self.reviews.decide(user, [*members.values()], said, action)
            decided = [each for each in decided if each.revision != before[each.id]["revision"]]
            for each in decided:
                assert each.id in members and user not in self.appealed_against[each.id]
                self.earlier[each.id].append(self.chosen.get(each.id))
                self.chosen[each.id] = action, said, user
                for old, new in zip(before[each.id]["matches"], each.matches, strict=True):
                    assert new.gallery in said or (new.label, new.reasons) == (
                        old["label"],
                        old["reasons"],
                    )
                    assert "uncertain" not in new.reasons
            self.last[user] = [each.id for each in decided] or self.last.get(user, [])

    def a_moderator_undoes(self, user):
        before = self.standing()
        with suppress(Conflict):
            self.reviews.undo(user)
        for id_, now in self.standing().items():
            if now["revision"] != before[id_]["revision"]:
                assert id_ in self.last[user] and self.chosen[id_][2] == user
                self.chosen[id_] = self.earlier[id_].pop()

    def the_author_appeals(self, number):
        if record := self.pick(number):
            with suppress(Conflict, Missing):
                self.reviews.appeal("platform", record.decision_id, None, "Please look again")
                if chosen := self.chosen.get(record.id):
                    self.appealed_against[record.id].add(chosen[2])

    def time_passes(self, seconds):
        self.office.now += seconds
        self.office.expire()

    def a_replay_is_sure(self, number):
        if (record := self.pick(number)) and not self.chosen.get(record.id):
            self.office.now += 1
            sure = two_galleries(record.id, record.text, None, self.office.now)
            same = {"item_at": record.item_at, "revision": self.standing()[record.id]["revision"]}
            self.send(sure.model_copy(update=same | {"status": "final"}))
            self.replayed.add(record.id)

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
        if record := self.pick(number):
            before, eraser = self.standing(), Eraser(self.office.settings, self.office.redis, None)
            eraser.erase([record.id], [], "admin")
            after = self.standing()
            assert {id_ for id_ in after if after[id_] != before[id_]} <= {record.id}

    def consumers_end_with_what_the_last_person_was_shown_and_chose(self):
        for id_, decision in self.standing().items():
            if chosen := self.chosen.get(id_):
                given = {match["gallery"]: match["label"] for match in decision["matches"]}
                assert (decision["status"], decision["action"]) == ("reviewed", chosen[0])
                assert chosen[1].items() <= given.items()
            else:
                assert decision["status"] != "reviewed"
                assert id_ not in self.replayed or decision["status"] == "final"

    def nothing_that_an_admin_placed_is_lost(self):
        for contents in self.contents.values():
            assert contents.unlearn([HARMLESS, DELIVERY]).entries == PLACED.entries
            assert text_id(HARMLESS) in contents.entries

    def everything_closes(self):
        self.time_passes(50 * 3600)
        assert [each for each in self.standing().values() if each["status"] == "pending"] == []
        assert self.queue.depth().items == 0


DRAWN = {
    "text": [DELIVERY, HARMLESS],
    "doubted": GALLERIES,
    "gallery": GALLERIES,
    "user": "abc",
    "label": [None, "crypto_scam"],
    "fresh": [True, True, False],  # or from a page that was opened earlier
    "number": range(4),
    "seconds": [1, 1, 400, 400, 25 * 3600],
    "action": ["allow", "flag", "block"],
}
EVENTS = {
    ReviewLoop.an_item_arrives: 4,
    ReviewLoop.a_moderator_opens_the_page: 3,
    ReviewLoop.a_moderator_decides: 6,
    ReviewLoop.a_moderator_undoes: 2,
    ReviewLoop.the_author_appeals: 4,
    ReviewLoop.time_passes: 2,
    ReviewLoop.a_replay_is_sure: 1,
    ReviewLoop.an_admin_changes_an_action: 2,
    ReviewLoop.a_gallery_learns: 1,
    ReviewLoop.an_item_is_erased: 0.5,
}


@pytest.mark.parametrize("seed", range(10))
def test_the_review_loop_keeps_its_promises_in_any_order_of_events(redis, seed):
    loop, rng = ReviewLoop(redis), random.Random(seed)
    for event in rng.choices([*EVENTS], [*EVENTS.values()], k=250):
        names = [*signature(event).parameters][1:]
        event(loop, *(arguments := [rng.choice(DRAWN[name]) for name in names]))
        print(event.__name__, *arguments)  # shown if it fails
        loop.consumers_end_with_what_the_last_person_was_shown_and_chose()
        loop.nothing_that_an_admin_placed_is_lost()
    assert len(loop.chosen) > 5
    loop.everything_closes()
