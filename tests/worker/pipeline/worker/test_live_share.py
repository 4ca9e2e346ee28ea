"""The unknown share as users meet it: through a worker, the commands, the API and the console."""

import json
import math
from itertools import permutations
from pathlib import Path
from random import Random

import pytest

from consoles import PASSWORD, console, csrf
from galleries import DELIVERY, SCAM, item
from holue import Holue
from holue.demo import sample_posts
from holue.pipeline.scorer import Scorer
from holue.pipeline.shares import Tally
from holue.pipeline.writing import as_objects
from holue.review.intake import keep_samples
from holue.review.items import Delivery
from holue.settings import Settings
from holue_gallery.storage.shares import ObservedShare
from reviews import Office, record
from servers import until


@pytest.fixture
def auto(abuse, prefix, monkeypatch):
    monkeypatch.setenv("HOLUE_TOPIC_PREFIX", prefix)
    abuse.edit(lambda old: old.set(unknown_share="auto"))
    return abuse


@pytest.fixture
def observed(auto, redis, prefix):
    return ObservedShare(redis, prefix, auto.gallery.uuid)


def traffic(count):
    """Distinct posts, of which three in ten are scams. Each joins two sample posts."""

    def joined(name, many):
        pairs = [*permutations(sample_posts(name), 2)]
        return [" ".join(pair) for pair in Random(0).sample(pairs, many)]

    posts = joined("crypto_scam", count * 3 // 10) + joined("ordinary", count * 7 // 10)
    Random(0).shuffle(posts)
    return posts


def odds(match):
    """That its post is in any class."""
    known = sum(each["probability"] for each in match["candidates"])
    return known / (1 - known)


def rise(share):
    """Of those odds, by Bayes' rule, from the presumed share."""
    return pytest.approx((1 - share) / share * 19, rel=0.01)


def shown(holue):
    found = holue.json("gallery", "show", "abuse")
    return found["unknown_share"], found["unknown_share_source"]


def test_a_worker_estimates_the_share_and_everything_else_uses_it(
    auto, observed, redis_stream, holue
):
    stream, version = redis_stream, auto.gallery.head()
    assert shown(holue) == (0.95, "presumed")
    stream.send_texts([DELIVERY, *traffic(600)])
    with stream.worker() as worker:
        before = stream.decisions(601)["0"]["matches"][0]
        until(lambda: worker._scorer.watcher.refresh()[0].unknown_share < 0.95)
    share = observed.estimate()
    assert share == pytest.approx(0.7, abs=0.07)  # this traffic is unlike the gallery's background
    assert shown(holue) == (share, "estimated")
    assert f"unknown share {share} (estimated)" in holue("gallery", "show", "abuse").stdout

    stream.send_texts([DELIVERY])
    with stream.worker():  # another one, as after a restart
        after = stream.decisions(602)["601"]["matches"][0]
    assert odds(after) / odds(before) == rise(share)
    assert (after["score"], after["version"]) == (pytest.approx(before["score"], abs=1e-4), version)
    with console(stream, audits_per_hour=0) as site:
        answer = site.api().post("/v1/score", json={"text": DELIVERY}).json()
        assert answer["p_error"] == pytest.approx(after["p_error"], abs=1e-3)

    counted = {key: stream.redis.hgetall(key) for key in stream.redis.keys("*:evidence:*")}
    stream.replay(1)
    assert counted and counted == {key: stream.redis.hgetall(key) for key in counted}


def test_a_file_adapts_to_itself_and_changes_nothing_live(auto, holue, write, redis):
    posts = [DELIVERY, *traffic(800), DELIVERY]
    lines = holue("score", write("posts.txt", posts)).stdout.splitlines()
    first, last = (json.loads(lines[n])["matches"][0] for n in (0, -1))
    assert 1 / (1 + odds(last) / odds(first) / 19) == pytest.approx(0.7, abs=0.07)
    assert redis.keys("holue:traffic:*") == []
    with Holue() as api:
        assert api.score(posts)[-1].p_error == pytest.approx(last["p_error"], abs=0.01)
        assert api.score([DELIVERY])[0].p_error == pytest.approx(first["p_error"], abs=1e-3)
        auto.edit(lambda old: old.set(unknown_share=0.95))
        assert api.score(posts)[-1].p_error == pytest.approx(first["p_error"], abs=1e-3)


def test_the_evidence_ignores_the_share_in_use_and_posts_that_were_not_read(auto, observed, store):
    german = "Ich habe heute keine Zeit, aber wir können uns morgen nach der Arbeit treffen."
    batch = [item(text) for text in (DELIVERY, german, " ", f"> {DELIVERY}\n\nIs this real?")]
    (before,) = Scorer(Settings(), store).score(batch)
    observed.note_traffic(0.5)
    (after,) = Scorer(Settings(), store).score(batch)
    assert as_objects(after.decisions)[0].p_error != as_objects(before.decisions)[0].p_error
    ((plain, _),) = before.evidence.values()
    assert after.evidence[auto.gallery.uuid].tolist() == before.evidence[auto.gallery.uuid].tolist()
    match = as_objects(before.decisions)[0].matches[0].model_dump()
    assert math.exp(plain) == pytest.approx(19 * odds(match), rel=0.001)


def test_a_flood_of_copies_counts_as_a_few_posts(auto, store):
    """A batch of another size may round a post's evidence differently."""
    scorer, tally = Scorer(Settings(), store), Tally()
    for size in range(1, 45):
        tally.add(scorer.score([item(SCAM)] * size)[0].evidence[auto.gallery.uuid])
    assert 1 <= tally.take().sum() <= 20  # of 990


def test_a_set_share_wins_until_it_is_auto_again(auto, observed, holue):
    def odds_now():
        return odds(auto.decide(DELIVERY)[0].matches[0].model_dump())

    presumed = odds_now()
    observed.note_traffic(0.8)
    said = holue("gallery", "set", "abuse", "--unknown-share", "0.95").stdout
    assert "is set to 95%, and was left to holue" in said
    assert (shown(holue), odds_now()) == ((0.95, "set"), pytest.approx(presumed))
    holue("gallery", "pull", "abuse", "g")
    assert "unknown_share = 0.95\n" in Path("g/gallery.toml").read_text()

    holue("gallery", "set", "abuse", "--unknown-share", "auto")
    assert (shown(holue), odds_now() / presumed) == ((0.8, "estimated"), rise(0.8))
    holue("gallery", "pull", "abuse", "auto")
    assert 'unknown_share = "auto"\n' in Path("auto/gallery.toml").read_text()
    for folder, expected in ("g", (0.95, "set")), ("auto", (0.8, "estimated")):
        holue("gallery", "apply", "abuse", folder)
        assert shown(holue) == expected
    for bad in "1", "nan", "often":
        refused = holue("gallery", "set", "abuse", "--unknown-share", bad, status=1)
        assert "auto, or a number above 0 and below 1" in refused.stderr


def test_the_console_and_the_api_set_the_share_and_let_it_go(auto, observed, redis_stream):
    observed.note_traffic(0.8)
    with console(redis_stream, audits_per_hour=0) as site:
        api, path = site.api(), "/v1/galleries/abuse"
        site.components.accounts.add_user("ana", "admin", PASSWORD)
        browser = site.sign_in("ana")
        page = browser.get("/galleries/abuse")
        assert "80.0% (estimated)" in page.text and 'name="unknown_share" value="auto"' in page.text
        browser.post("/galleries/abuse", data={"csrf": csrf(page), "unknown_share": "0.9"})
        assert "90.0% (set)" in browser.get("/galleries/abuse").text
        assert api.patch(path, json={"unknown_share": 2}).status_code == 422
        assert api.patch(path, json={"unknown_share": "auto"}).status_code == 200
        assert api.get(path).json()["unknown_share"] == 0.8


def test_the_service_counts_spot_checks_and_offers_the_estimate(abuse, redis_stream, prefix):
    office = Office(redis_stream.redis, topic_prefix=prefix)
    keep_samples(office.queue, 1, [Delivery(record(1, label=None, reasons=[]))])
    office.settle("ben", "crypto_scam")
    with console(redis_stream, audits_per_hour=0) as site:
        until(ObservedShare(redis_stream.redis, prefix, abuse.gallery.uuid).estimate)
        site.components.accounts.add_user("ana", "admin", PASSWORD)
        page = site.sign_in("ana").get("/overview").text
    assert "0.8 (set)" in page and f'value="auto">Follow the estimate, {95 / 101:.4f}<' in page


def test_the_papers_fuser_keeps_the_presumed_share(auto, observed, holue):
    observed.note_traffic(0.8)
    auto.edit(lambda old: old.set(fuser="kl"))
    assert shown(holue) == (0.95, "presumed")
