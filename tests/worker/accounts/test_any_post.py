"""Posts and batches that once broke the scoring of author galleries."""

from datetime import UTC, datetime

import pytest

from holue.accounts.store import InMemory
from holue.pipeline.scorer import Scorer
from holue.pipeline.tracking import Tracker
from holue.settings import Settings
from holue.text.fields import Fields


def items_of(events, fields):
    now = datetime.now(UTC)
    return [fields.read(event, f"{n:032x}", str(n), now) for n, event in enumerate(events)]


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("form", ["> {}", "```\n{}\n```", "Hello\n-- \n{}"])
def test_a_part_that_two_fields_share_is_decided(evaders, store, form, tracked):
    settings = Settings(text_field="title,body")
    scorer = Scorer(settings, store)
    follow = Tracker(settings, scorer, InMemory(1)) if tracked else None
    body = "I agree.\n" + form.format("earlier remark")
    event = {"title": form.format("old thread"), "body": body, "author": "ash"}
    (decision,) = scorer.decide(items_of([event], settings.fields), follow=follow)
    assert "scoring_failed" not in decision.reasons
    assert decision.matches[0].candidates


def test_the_repeat_cache_works_if_an_account_is_the_first_to_fill_it(evaders, abuse, store):
    events = [{"author": "ash", "text": f"See you in room {n}"} for n in range(14)]
    posts, accounts = items_of(events, Fields()), InMemory(1)

    def worker(**given):
        scorer = Scorer(settings := Settings(**given), store)
        follow = Tracker(settings, scorer, accounts)
        return lambda batch: scorer.decide(batch, follow=follow)

    worker(galleries=["abuse"])(posts[:1])  # so the account lacks the author gallery's view
    decide = worker(galleries=[evaders.gallery.name], repeat_cache=20)
    decide(posts[1:13])  # too many rows to remember, and then the account is mended
    (later,) = decide(posts[13:])
    assert later.matches[0].candidates and "scoring_failed" not in later.reasons
