"""The script that trains the packaged models, on a tiny backbone."""

import gzip
import json
import re
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import normalize

from backbones import plain_bert, with_modules
from holue import starter
from holue.encoder import packaged
from holue.encoder.encoder import Encoder
from holue.encoder.files import find_backbone
from holue.encoder.tokenizer import load_tokenizer
from holue.encoder.torch_backbone import load_model
from holue.evaluation import identities
from holue_gallery.policy import STARTER_CLASSES
from training import corpus, tuning
from training.difference import pack_difference
from training.labels import harmless, listed, some_of, surely
from training.passes import passes_of
from training.sources import ENGLISH, OTHER_LANGUAGES, Source
from training.teacher import Opinion
from training.tuning import Recipe, Student, Targets, tune

PLAIN = Path(__file__).parents[2] / "benchmarks" / "plain"
TEXTS = ["you idiot", "what a lovely day it is", "win a prize now " * 10, "the cat sat " * 60]
LABELS = [surely("harassment"), harmless(), surely("spam"), harmless()]


@pytest.fixture
def files(tmp_path):
    with_modules(folder := plain_bert(tmp_path / "base"))
    return find_backbone(str(folder))


def student_of(files):
    torch.manual_seed(0)
    model = load_model(files, torch.float32)
    return Student(model, torch.zeros(0, files.hidden_size), model.config.vocab_size, torch.float32)


def passes(files):
    tokenizer = load_tokenizer(files)
    return [passes_of(ids, tokenizer) for ids in tokenizer.ids(TEXTS)]


def trained(files, checkpoint):
    student, recipe = student_of(files), Recipe(epochs=20, rate=1e-2, hold=0.1)
    tune(student, passes(files), Targets.of(LABELS), [0, 1, 2, 3] * 12, recipe, checkpoint)
    return student


def test_training_reads_short_and_long_texts_as_a_worker_does(files):
    served = Encoder(files, "cpu", "torch").encode([[text.strip()] for text in TEXTS]).probes
    assert len(passes(files)[3]) > 1
    found = student_of(files).read(passes(files))
    assert torch.allclose(found, served.vectors[~served.is_span], atol=1e-4)


def test_an_interrupted_run_ends_as_a_whole_one_does(files, tmp_path, monkeypatch):
    whole = trained(files, tmp_path / "whole.pt")
    odds = whole.network()(whole.read(passes(files)))[:, STARTER_CLASSES.index("harassment")]
    assert odds.argmax() == 0

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tuning, "SAVE_EVERY", 7)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tuning.log, "info", interrupt)  # just after the first checkpoint
        trained(files, tmp_path / "parts.pt")
    assert torch.load(tmp_path / "parts.pt")["steps"] == 7
    resumed = trained(files, tmp_path / "parts.pt").state_dict()
    assert all(torch.equal(resumed[key], each) for key, each in whole.state_dict().items())


def test_a_packed_difference_gives_the_tuned_model_back(files, tmp_path, monkeypatch):
    student, base = (
        trained(files, tmp_path / "run.pt"),
        load_file(files.folder / "model.safetensors"),
    )
    tuned = student.layers.state_dict(prefix="encoder.")
    monkeypatch.setattr(packaged.PackagedBackbone, "fetch_base", lambda _: files.folder)
    row = torch.randn(1, files.hidden_size).half().float()
    packaged.assemble("english", pack_difference(base, tuned, ["🦊"], row), tmp_path / "built")

    built = find_backbone(str(tmp_path / "built"))
    vectors = [student_of(built).read(passes(built)), student_of(files).read(passes(files))]
    rounded, untuned = ((each - student.read(passes(files))).norm() for each in vectors)
    assert rounded < untuned / 4
    ((first, second),) = load_tokenizer(built).ids(["🦊🦊"])
    words = load_file(built.folder / "model.safetensors")[packaged.WORDS]
    assert first != second and torch.equal(
        normalize(words[[first, second]]), normalize(row).repeat(2, 1)
    )


def test_a_label_teaches_only_what_it_says():
    def slopes(label):
        odds = torch.zeros(1, len(STARTER_CLASSES), requires_grad=True)
        Targets.of([label]).loss(odds, [0]).backward()
        return dict(zip(STARTER_CLASSES, (-odds.grad[0]).sign().tolist(), strict=True))

    either = slopes(some_of("harassment", "hate"))
    assert [either[name] for name in ("harassment", "hate", "threat", "spam")] == [1, 1, 0, -1]
    both = slopes(listed("threat,profanity"))
    assert [both[name] for name in ("threat", "profanity", "harassment", "hate")] == [1, 1, 0, -1]


def test_the_teacher_answers_only_what_a_set_leaves_open(tmp_path):
    (tmp_path / "set").mkdir()
    with gzip.open(tmp_path / "set" / "train.jsonl.gz", "wt") as file:
        file.write(json.dumps({"text": "you clown", "label": "ok"}))
    source = Source(("train",), {"ok": harmless("harassment")}, taught=True)
    (found,) = corpus.public(tmp_path, "set", source, lambda _: [Opinion(*[0.9] * 6)])
    assert (found.label.chances, found.label.unasked) == ({"harassment": 0.9}, ())


def test_no_model_learns_from_what_measures_or_calibrates_it():
    sources = ENGLISH | OTHER_LANGUAGES
    kept_for_tests = "openai_moderation cad dynahate gametox smishtank offendes told_br sib200"
    assert sources.keys().isdisjoint([*kept_for_tests.split(), "banking77", "authors_pan18"])
    assert not any("test" in file for each in sources.values() for file in each.files)
    notice = (starter.FOLDER / "NOTICE.md").read_text("utf-8")
    assert all(f"| `{name}` |" in notice for name in sources)

    def bare(texts):
        return {re.sub(r"\W", "", text.lower()) or text for text in texts}

    folders = "english", "other_languages", "finishing"
    learned = bare(each.text for folder in folders for each in corpus.written(folder, 1))
    tried = [line for path in PLAIN.glob("*.txt") for line in path.read_text("utf-8").splitlines()]
    tried += [text for term in identities.TERMS for text in identities.statements(term)]
    packaged_texts = bare(row.text for row in starter.texts("multilingual"))
    assert len(learned) > 20_000 and len(packaged_texts) > 2000
    assert learned.isdisjoint(packaged_texts) and bare(tried).isdisjoint(learned | packaged_texts)
