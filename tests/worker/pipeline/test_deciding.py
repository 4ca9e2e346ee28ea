import dataclasses
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from galleries import DELIVERY, HARMLESS, INSULT, SCAM, examples, filler, item
from holue.demo import sample_posts
from holue.encoder.encoder import Encoder
from holue.pipeline.scorer import Scorer
from holue.pipeline.writing import as_objects
from holue.redis import connect
from holue.rules.definitions import Definitions
from holue.rules.store import RuleStore
from holue.settings import Settings
from holue_gallery.contents import Row
from holue_gallery.errors import HolueError
from holue_gallery.storage.store import Store

BORDERLINE = "Is crypto taxed like shares? My accountant wasn't sure."
TOLERANCE = 1e-5 if not torch.cuda.is_available() else 2e-3  # of a score; docs/messages.md


def test_held_out_posts_get_their_class(abuse):
    for name in "crypto_scam", "harassment":
        assert abuse.labels(*sample_posts(name)[20:]).count(name) >= 7
    assert abuse.labels(*sample_posts("ordinary")).count(None) >= 45


def test_a_decision_carries_its_evidence(abuse):
    (decision,) = abuse.decide(SCAM)
    (match,) = decision.matches
    assert (decision.status, decision.action, decision.reasons) == ("final", "block", [])
    assert [each.label for each in match.candidates] == ["crypto_scam", "harassment"]
    assert match.score == match.candidates[0].score > match.threshold
    assert match.candidates[0].log_likelihood > match.candidates[1].log_likelihood
    assert match.kappa > 0 and decision.p_error == match.p_error < 0.1


def test_a_disguised_text_gets_the_plain_texts_decision(abuse):
    disguises = [
        "".join(chr(ord(c) + 0xFEE0) if c != " " else c for c in SCAM),
        "\u200d".join(SCAM),
        "\u0336".join(SCAM),
        SCAM.translate(str.maketrans("aeoc", "аеос")),
    ]
    plain, *disguised = abuse.decide(SCAM, *disguises)
    for decision in disguised:
        assert decision.action == "block"
        assert decision.matches[0].score == pytest.approx(plain.matches[0].score, abs=TOLERANCE)


def test_a_scam_after_filler_is_found_and_located(abuse):
    scam = SCAM
    text = f"\u200b\u200b{filler(2000)}{scam}"
    buried, ordinary = abuse.decide(text, filler(2000))
    (match,) = buried.matches
    assert (match.label, ordinary.matches[0].label) == ("crypto_scam", None)
    assert match.span.end > text.index(scam) + 30 and match.span.start > text.index(scam) - 100
    assert (buried.status, buried.action) == ("pending", "flag") and "buried" in buried.reasons


def test_the_most_severe_window_decides(abuse):
    insults, scams = (" ".join(sample_posts(name)) for name in ("harassment", "crypto_scam"))
    assert abuse.labels(f"{insults} {scams}") == ["crypto_scam"]
    abuse.edit(lambda old: old.set_classes(["crypto_scam"], action="allow"))
    assert abuse.labels(f"{insults} {scams}") == ["harassment"]


def test_threads_that_score_at_once_get_their_own_results(abuse):
    scorer = Scorer(Settings(), abuse.admin.store)
    posts = [post for name in ("ordinary", "crypto_scam") for post in sample_posts(name)[:30]]
    batches = [[item(f"{post} {n}") for post in posts[n::6]] for n in range(6)]
    with ThreadPoolExecutor(6) as threads:
        together = list(threads.map(scorer.decide, batches))
    for batch, decisions in zip(batches, together, strict=True):
        alone = [each.matches[0].score for each in scorer.decide(batch)]
        assert [each.matches[0].score for each in decisions] == pytest.approx(alone, abs=TOLERANCE)


def test_a_text_scores_the_same_alone_and_in_a_batch(abuse):
    alone = abuse.decide(BORDERLINE)[0].matches[0]
    among = abuse.decide(*sample_posts("ordinary"), filler(900), BORDERLINE)[-1].matches[0]
    assert among.score == pytest.approx(alone.score, abs=TOLERANCE)
    assert among.p_error == pytest.approx(alone.p_error, abs=100 * TOLERANCE)


def test_review_begins_at_review_above_and_caps_the_action(admin, abuse):
    p_error = abuse.decide(SCAM)[0].p_error
    abuse.edit(lambda old: old.set(review_above=p_error * 1.05))
    assert abuse.decide(SCAM)[0].status == "final"
    abuse.edit(lambda old: old.set(review_above=p_error * 0.95))
    (decision,) = abuse.decide(SCAM)
    assert (decision.status, decision.reasons) == ("pending", ["uncertain"])
    assert (decision.action, decision.matches[0].action) == ("flag", "block")
    assert admin.decide([SCAM], uncertain_action="allow")[0].action == "allow"


def test_galleries_share_one_pass_and_a_confident_match_keeps_its_action(admin, abuse, monkeypatch):
    admin.create("thin").add([Row(SCAM, "copy")], action="block")
    calls, encode = [], Encoder.run
    monkeypatch.setattr(Encoder, "run", lambda *args: calls.append(1) or encode(*args))
    (decision,) = admin.decide([SCAM])
    assert [match.gallery for match in decision.matches] == ["abuse", "thin"]
    assert (decision.status, decision.action, decision.p_error, calls) == (
        "pending",
        "block",
        0.5,
        [1],
    )


def test_a_wrong_class_is_an_error_only_when_it_matters(abuse):
    abuse.edit(lambda old: old.add(examples("harassment", "rudeness", 28)[10:]), force=True)
    text = "Get out of here, you stupid loser, everyone hates you"
    same_action = abuse.decide(text)[0].p_error
    abuse.edit(lambda old: old.set(review_on="class"))
    by_class = abuse.decide(text)[0].p_error
    abuse.edit(lambda old: old.set(review_on="action").set_classes(["rudeness"], action="allow"))
    assert same_action < by_class / 3
    assert abuse.decide(text)[0].p_error == pytest.approx(by_class, abs=0.03)


def test_unknown_action_and_always_review(abuse):
    abuse.edit(
        lambda old: old.set(unknown_action="flag").set_classes(["harassment"], always_review=True)
    )
    unknown, insult = abuse.decide(HARMLESS, INSULT)
    assert (unknown.status, unknown.action) == ("final", "flag")
    assert (insult.status, insult.reasons) == ("pending", ["always_review"])


def test_block_needs_more_than_flag(abuse):
    abuse.edit(lambda old: old.set(review_above=1))
    levels = abuse.report.classes["crypto_scam"]
    words = SCAM.split()
    texts = [
        f"{post} {' '.join(words[4:n])}" for post in sample_posts("ordinary")[:20] for n in (5, 8)
    ]
    matches = [each.matches[0] for each in abuse.decide(*texts) if not each.matches[0].span]
    seen = {
        (m.action, m.score >= levels.block_threshold) for m in matches if m.label == "crypto_scam"
    }
    assert seen == {("flag", False), ("block", True)}


def test_a_shadow_class_changes_nothing_else(abuse):
    texts = [SCAM, HARMLESS, BORDERLINE, DELIVERY]
    before = abuse.decide(*texts)
    abuse.add(examples("delivery_scam"), action="block", shadow=True)
    after = abuse.decide(*texts)
    differ = {"decided_at": True, "item_at": True, "matches": {0: {"version", "shadow"}}}
    assert [d.model_dump(exclude=differ) for d in after] == [
        d.model_dump(exclude=differ) for d in before
    ]
    shadows = [decision.matches[0].shadow for decision in after]
    assert shadows[:3] == [None] * 3
    abuse.edit(lambda old: old.set_classes(["delivery_scam"], shadow=False))
    promoted = abuse.decide(*texts)[3].matches[0]
    assert (promoted.label, promoted.score) == (shadows[3].label, shadows[3].score)


def test_a_score_that_is_not_finite_goes_to_review(abuse, monkeypatch):
    def overflow(*args):
        encoded = encode(*args)
        vectors = encoded.probes.vectors.masked_fill(encoded.probes.owner[:, None] == 0, torch.nan)
        encoded.probes = dataclasses.replace(encoded.probes, vectors=vectors)
        return encoded

    encode = Encoder.run
    monkeypatch.setattr(Encoder, "run", overflow)
    broken, fine = abuse.decide(HARMLESS, SCAM)
    assert (broken.status, broken.action, broken.reasons) == ("pending", "flag", ["non_finite"])
    assert (fine.status, fine.action) == ("final", "block")


def test_an_author_gallery_pools_an_accounts_texts(admin):
    authors = admin.standard("authors", kind="author")
    posts = sample_posts("crypto_scam")[20:]
    pooled, *singles = authors.decide(posts, *posts)
    assert pooled.matches[0].label == "crypto_scam"
    assert pooled.matches[0].score > max(each.matches[0].score for each in singles)
    assert (pooled.status, pooled.reasons) == ("pending", ["always_review", "pooled"])


def test_a_topic_gallery_reads_each_of_an_accounts_texts(abuse):
    (decision,) = abuse.decide([HARMLESS, "", SCAM])
    assert (decision.matches[0].label, decision.matches[0].span.index) == ("crypto_scam", 2)


@pytest.mark.parametrize("loss", ["gallery", "everything"])
def test_a_worker_keeps_its_last_snapshot(abuse, store, redis, caplog, loss):
    scorer = Scorer(Settings(galleries=["abuse"]), store)
    scorer.watcher.refresh()
    {"gallery": abuse.gallery.delete, "everything": redis.flushall}[loss]()
    assert scorer.decide([item(SCAM)])[0].action == "block"
    assert "keeping the last snapshot" in caplog.text


def test_a_deleted_gallery_stops_acting_unless_it_is_lost_or_the_last(abuse, admin, store, redis):
    other, _ = admin.standard("other"), admin.standard("lost")
    scorer = Scorer(Settings(), store)

    def served():
        return [match.gallery for match in scorer.decide([item(SCAM)])[0].matches]

    assert served() == ["abuse", "lost", "other"]
    abuse.gallery.delete()
    redis.hdel("holue:galleries", "lost")
    assert served() == ["lost", "other"]
    scorer = Scorer(Settings(), store)
    assert served() == ["other"]
    other.gallery.delete()
    assert served() == ["other"]
    rule = {"name": "any", "when": "false", "at_least": "flag"}
    RuleStore(redis).publish(Definitions(rules=[rule]))
    assert [served(), served()][-1] == []


@pytest.mark.parametrize("how", ["shadow", "remove", "rollback"])
def test_taking_away_the_last_class_is_obeyed_by_running_and_new_workers(abuse, store, how):
    running, classes = Scorer(Settings(), store), ["crypto_scam", "harassment"]
    assert running.decide([item(SCAM)])[0].action == "block"
    if how == "rollback":
        abuse.editor.rollback(1)
    else:
        shadowed = how == "shadow"
        abuse.edit(
            lambda old: (
                old.set_classes(classes, shadow=True) if shadowed else old.remove_classes(classes)
            )
        )
    for decision in *running.decide([item(SCAM)]), *abuse.decide(SCAM):
        (match,) = decision.matches
        assert (decision.status, decision.action, decision.p_error) == ("final", "allow", 0)
        assert (match.version, match.label) == (3, None)
        assert (match.shadow and match.shadow.label) == ("crypto_scam" if how == "shadow" else None)
    abuse.editor.rollback(2)
    assert running.decide([item(SCAM)])[0].action == "block"


def test_a_worker_keeps_its_last_snapshot_while_redis_is_away(abuse, redis, tmp_path, caplog):
    link = tmp_path / "socket"
    link.symlink_to(redis.get_connection_kwargs()["path"])
    with connect(f"unix://{link}", tmp_path) as client:
        scorer = Scorer(Settings(), Store(client))
        scorer.watcher.refresh()
        link.unlink()
        client.connection_pool.disconnect()
        assert scorer.decide([item(SCAM)])[0].action == "block"
    assert "cannot reach Redis" in caplog.text


def test_a_recreated_gallery_is_not_taken_for_the_old_one(admin, abuse, store):
    scorer = Scorer(Settings(), store)
    old = scorer.decide([item(DELIVERY)])[0].matches[0]
    abuse.gallery.delete()
    admin.create("abuse").add(examples("delivery_scam"))
    new = scorer.decide([item(DELIVERY)])[0].matches[0]
    assert (old.version, old.label, new.label) == (new.version, None, "delivery_scam")


def test_a_gallery_fitted_with_another_encoder_names_the_command(admin, abuse, monkeypatch):
    monkeypatch.setattr(admin.embedder, "fingerprint", "other")
    admin.standard("foreign")
    with pytest.raises(HolueError, match="`holue gallery reencode foreign`"):
        admin.decide([SCAM])


def test_an_item_that_breaks_scoring_spares_the_others_and_their_vectors(abuse, store):
    scorer = Scorer(Settings(), store)
    texts, prepare = [SCAM, "breaks", f"{SCAM}!", HARMLESS], scorer.encoder.prepare
    scorer.encoder.prepare = lambda items: 1 / 0 if ["breaks"] in items else prepare(items)
    pieces = scorer.score([item(text) for text in texts])
    decisions = [decision for each in pieces for decision in as_objects(each.decisions)]
    vectors = torch.cat([each.table.vectors for each in pieces if each.table])
    assert [each.reasons == ["scoring_failed"] for each in decisions] == [False, True, False, False]
    assert vectors.norm(dim=1).tolist() == pytest.approx([1, 1, 1], abs=1e-5)
    assert vectors[0] @ vectors[1] > 0.9 and vectors[0] @ vectors[2] < 0.3
