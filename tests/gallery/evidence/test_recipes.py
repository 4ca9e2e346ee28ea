"""The paper's recipe, training texts, and pooled authors."""

import pytest
import torch

from crowds import HABITS
from galleries import HARMLESS, SCAM, filler
from holue.demo import sample_posts
from holue.starter import default_background
from holue_gallery.contents import Contents, Row
from holue_gallery.editing.editor import Editor
from holue_gallery.errors import HolueError
from holue_gallery.fit.paper.arcface import ArcFaceConfig, train_head
from holue_gallery.policy import Policy
from holue_gallery.report import advice
from holue_gallery.storage.snapshot import load_snapshot
from holue_kernels import vmf
from worlds import Synthetic, rows, texts


def test_the_papers_recipe_is_served_beside_the_default(admin, abuse):
    paper = admin.standard("paper", pooling="cls", head="arcface", fuser="kl")
    scam, long = admin.decide([SCAM, filler(1500) + SCAM])
    assert [match.label for match in scam.matches] == ["crypto_scam"] * 2
    assert scam.matches[0].score != scam.matches[1].score
    assert 0 <= long.matches[1].p_error <= 1
    model = load_snapshot(paper.gallery, admin.embedder.fingerprint).live.model
    prior = model.matcher.prior
    assert round(prior.gallery_kappa / prior.sharpness) in (10, 20, 50, 100, 300)
    assert len(model.matcher.thresholds.unique()) == 1 and model.fuser.kl


def test_changing_the_pooling_encodes_again_under_another_key(abuse):
    before = abuse.decide(HARMLESS)[0].matches[0].score
    abuse.edit(lambda old: old.set(pooling="cls"))
    assert abuse.decide(HARMLESS)[0].matches[0].score != before
    assert sorted("-cls-" in cache for cache in abuse.gallery.caches()) == [False, True]


def test_training_is_seeded_and_kappa_follows_the_scf_loss():
    world, labels = Synthetic(0.5), torch.arange(8).repeat_interleave(200)
    vectors = world.probes([row.text for row in rows("abcdefgh", 200)]).vectors
    head, again = (train_head(vectors, labels, "cpu", ArcFaceConfig()) for _ in range(2))
    assert torch.equal(head.direction, again.direction)
    mu, length = head.project(vectors)
    centres = torch.nn.functional.normalize(mu.view(8, 200, -1).mean(1))
    assert ((mu @ centres.T).argmax(1) == labels).float().mean() > 0.95
    own, kappa = (mu * centres[labels]).sum(1), head.kappa(vectors, length, labels)
    assert vmf.mean_cosine(kappa, 64).mean() == pytest.approx(float(own.mean()), abs=0.1)
    assert torch.corrcoef(torch.stack([own, kappa.log()]))[0, 1] > 0.1


def test_a_head_trained_on_other_labels_stays_when_classes_are_enrolled(store):
    gallery, world = store.create("apart", Policy(head="arcface", fpir=0.1)), Synthetic(1.2)
    editor = Editor(gallery, world)
    with pytest.raises(HolueError, match="two classes or more"):
        editor.edit(lambda old: old.add(rows(["x"], 10)), "one class")
    training = rows([f"t{number}" for number in range(150)], 10)
    editor.edit(lambda old: old.train(training).background(map(Row, texts("", 300))), "train")
    first, second = (editor.add(rows([name], 10), {}, "add", force=True) for name in "xy")
    assert first.published.parts["space"] == second.published.parts["space"]
    assert second.after.background_distinct == 300 and second.after.classes.keys() == {"x", "y"}
    assert world.judge(load_snapshot(gallery, "synthetic"), texts("y", 50, 20))[0].count("y") > 40


def test_false_alarms_and_p_error_hold_for_each_pool_size(store):
    policy = Policy(kind="author", fpir=0.1, unknown_share=0.5, review_on="class")
    gallery, world = store.create("authors", policy), Synthetic(0.45)
    enrolled, others, impostors = ([f"{kind}{n}" for n in range(300)] for kind in "eoi")
    Editor(gallery, world).edit(
        lambda old: old.background(rows(others, 12)).add(rows(enrolled[:100], 3)), "all"
    )
    snapshot, recalls = load_snapshot(gallery, "synthetic"), []
    for pool in 1, 4, 7, 12:
        tests = rows(enrolled[:100], 3 * pool, 50) + rows(impostors, pool)
        labels, found = world.judge(snapshot, [row.text for row in tests], pool)
        truth = [row.label for row in tests[::pool][:300]] + [None] * 300
        wrong = torch.tensor([a != b for a, b in zip(labels, truth, strict=True)]).float()
        assert wrong[300:].mean() == pytest.approx(0.1, abs=0.055)
        assert found.p_error.mean() == pytest.approx(float(wrong.mean()), abs=0.05)
        assert not found.pooled.any() and found.always_review.sum() == sum(map(bool, labels))
        recalls.append(1 - wrong[:300].mean())
    assert recalls[0] + 0.3 < recalls[1] < recalls[3]
    assert world.judge(snapshot, texts("e1", 40, 50), 40)[1].pooled.all()


def test_a_background_that_names_enough_authors_is_not_asked_for_more(store):
    def asks(background):
        gallery = store.create(f"of-{len(background)}", policy := Policy(kind="author"))
        edited = Editor(gallery, Synthetic(0.45)).edit(
            lambda old: old.background(background).add(rows(["banned"], 12)), "all"
        )
        said = advice(Contents(policy).add(rows(["banned"], 12)).policy, edited.after)
        return any("names its authors" in line for line in said)

    assert not asks(rows([f"o{n}" for n in range(40)], 13))
    assert asks([*map(Row, texts("", 500))])


def test_an_account_that_is_looked_at_after_each_post_keeps_to_the_target(store):
    gallery, world = store.create("authors", Policy(kind="author", fpir=0.1)), Synthetic(0.3)
    enrolled, others, impostors = ([f"{kind}{n}" for n in range(200)] for kind in "eoi")
    Editor(gallery, world).edit(
        lambda old: old.background(rows(others, 24)).add(rows(enrolled[:30], 10)), "all"
    )
    _, model, actions = load_snapshot(gallery, "synthetic").live
    posts = world.probes([row.text for row in rows(impostors, 24)])
    once, often = [], []
    for count in range(3, 25):
        seen = posts.where(posts.owner % 24 < count).regroup(posts.owner // 24, 200)
        pools, size = seen.averaged()
        once.append(model.decide(pools, actions, size)[1].outcome)
        often.append(model.follow(pools, actions, size, size, size, "torch")[1].outcome)
    naive, followed = (float(torch.stack(x).any(0).float().mean()) for x in (once, often))
    assert naive > 0.2 and followed == pytest.approx(0.1, abs=0.05)


def test_rare_words_find_an_author_whose_own_texts_are_no_impostors(evaders):
    def score(habit):
        (decision,) = evaders.decide([habit(text) for text in sample_posts("ordinary")[:8]])
        return next(x.score for x in decision.matches[0].candidates if x.label == "dotter")

    own = score(lambda text: f"{text} innit guv")
    assert own > score(lambda text: f"{text} init gov") + 0.1
    dump = [Row(HABITS["dotter"](text), "dotter") for text in sample_posts("ordinary")[20:40]]
    evaders.edit(lambda old: old.background(dump))
    assert evaders.report.background_set_aside == 20
    assert score(lambda text: f"{text} innit guv") == pytest.approx(own, abs=0.02)


def test_style_tells_authors_of_the_same_words_apart(admin):
    posts = sample_posts("ordinary")
    habits = {"shouts": str.upper, "plain": str, "wide": lambda t: t.replace(" ", "\u3000")}
    authors = admin.create("authors", kind="author", style=True, fpir=0.3)
    examples = [Row(habit(text), name) for name, habit in habits.items() for text in posts[:12]]
    authors.edit(lambda old: old.background(map(Row, default_background())).add(examples))
    for name in "shouts", "wide":  # the backbone reads all three alike
        account = [habits[name](text) for text in posts[20:24]]
        once, repeated = (each.matches[0] for each in authors.decide(account, account * 2))
        assert once.label == name and "always_review" in once.reasons
        assert repeated.score == pytest.approx(once.score, abs=1e-5)
