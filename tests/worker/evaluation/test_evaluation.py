import csv
import json

import numpy as np
import pytest

from galleries import SCAM
from holue.demo import sample_posts
from holue.evaluation import metrics, protocols
from holue.evaluation.impact import average_precision
from holue.starter import default_background
from holue_gallery.contents import Row

TOPICS = ["crypto_scam", "harassment", "account_sale", "delivery_scam"]


def labelled(names, first=0, last=None):
    return [{"text": t, "label": name} for name in names for t in sample_posts(name)[first:last]]


def results(*kinds):
    """Each kind is a count, then known, accepted and error."""
    return metrics.Results(*np.repeat([k[1:] for k in kinds], [k[0] for k in kinds], 0).T > 0)


def test_figures_by_their_definitions():
    hits, misnamed, missed = (60, 1, 1, 0), (5, 1, 1, 1), (15, 1, 0, 1)
    alarms, quiet = (10, 0, 1, 1), (110, 0, 0, 0)
    found = results(hits, misnamed, missed, alarms, quiet)
    doubts = {"oracle": found.error * 1.0, "backwards": -1.0 * found.error}
    table = metrics.figures(found, doubts, {"flat": np.full(200, 0.5)})
    precision, recall = 60 / 70, 60 / 80
    assert table["f1",] == pytest.approx(2 * precision * recall / (precision + recall))
    assert (table["fpir",], table["fnir",]) == pytest.approx((10 / 120, 20 / 80))
    assert table["prr", "oracle"] == 1 and table["prr", "backwards"] < 1e-9
    assert table["caught", "oracle", "0.1"] == pytest.approx(20 / 30)
    assert table["ece", "flat"] == pytest.approx(0.45)


def test_intervals_hold_the_truth_and_a_constant_doubt_is_chance():
    found = results((1500, 1, 1, 0), (300, 1, 0, 1), (200, 0, 1, 1), (2000, 0, 0, 0))
    table = metrics.estimates(found, {"constant": np.zeros(4000)}, {})
    assert table["prr", "constant"].low < 0 < table["prr", "constant"].high
    value, low, high = table["fnir",]
    assert (high - low) / 2 == pytest.approx(1.96 * (value * (1 - value) / 1800) ** 0.5, rel=0.2)
    assert metrics.estimates(results((9, 1, 1, 0)), {}, {})["fpir",].value is None


def test_protocols_keep_their_parts_apart():
    files = {"all.csv": [Row(f"{who} {n}", f"w{who}") for who in range(40) for n in range(12)]}
    split = protocols.authors(files, 0)
    enrolled, training, tested = ({row.label for row in part} for part in split)
    assert (len(enrolled), len(training), len(tested - enrolled)) == (10, 20, 10)
    assert training.isdisjoint(tested)
    for each in split, protocols.topics(files, 0):
        texts = [row.text for part in each for row in part]
        assert len(texts) == len(set(texts))
        assert {len(probe.texts) for probe in each.probes(3)} == {3}


def test_a_live_gallery_on_a_labelled_file(holue, abuse, write, tmp_path):
    trap = {"text": "<script>alert(1)</script> " + SCAM, "label": "ordinary"}
    rows = [*labelled(["crypto_scam", "harassment"], 18), *labelled(["ordinary"]), trap]
    flags = write("mine.jsonl", rows), "--gallery", "abuse", "--fpir", 0.1
    found = holue.json("evaluate", *flags, "--html", "report.html")
    served, beforehand, on_test = found["runs"]
    assert found["notes"][0].endswith("were left out: 4.") and "ordinary" in found["notes"][1]
    assert (served["threshold"], served["probes"]) == ("as served", len(rows) - 4)
    assert served["confident_mistakes"][0]["text"] == trap["text"]
    assert on_test["fpir"]["value"] == pytest.approx(0.1, abs=0.021)
    assert list(beforehand["prr"]) == ["AccScr", "SCF", "GalUE", "HolUE (paper)", "holue"]
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "http" + "s:" not in page
    assert page.count("data:image/svg+xml") == 3


def test_an_admins_figures_agree_with_what_score_decides(holue, abuse, write):
    rows = labelled(["crypto_scam", "harassment"], 20) + labelled(["ordinary", "account_sale"])
    known = np.array([row["label"] in ("crypto_scam", "harassment") for row in rows])
    file = write("mine.jsonl", [row | {"label": row["label"].replace("_s", "-S")} for row in rows])
    decisions = [*map(json.loads, holue("score", file).stdout.splitlines())]
    matched = np.array([bool(each["matches"][0]["label"]) for each in decisions])
    blocked = np.array(
        [(each["action"], each["status"]) == ("block", "final") for each in decisions]
    )
    flags = file, "--gallery", "abuse", "--fpir", 0.02, "--fpir", 0.3, "--prevalence", 0.01
    found = holue.json("evaluate", *flags)["impact"]
    hits, alarms = 0.01 * matched[known].mean(), 0.99 * matched[~known].mean()
    assert hits and alarms and found["precision"] == pytest.approx(hits / (hits + alarms))
    assert found["precision_in_file"] == pytest.approx(known[matched].mean())
    assert found["split"]["blocked"]["of_traffic"] == pytest.approx(
        0.01 * blocked[known].mean() + 0.99 * blocked[~known].mean()
    )
    assert sum(each["of_traffic"] for each in found["split"].values()) == pytest.approx(1)
    assert [(each["name"], each["texts"]) for each in found["classes"]] == [
        ("crypto_scam", 8),
        ("harassment", 8),
    ]
    same, wider = found["targets"]
    assert same["fpir"] == found["fpir"] < wider["fpir"] and same["recall"] == found["recall"]
    printed = holue("evaluate", *flags).stdout
    assert printed.index("Precision is") < printed.index("other targets") < printed.index("PRR")


def test_a_gallery_that_flags_an_identity_is_found_out(holue, admin, write):
    insults = [Row(f"Deaf people: {text}", "hate") for text in sample_posts("harassment")]
    admin.create("biased", fpir=0.02).add(insults[:20])
    found = holue.json(
        "evaluate", write("mine.jsonl", [row._asdict() for row in insults]), "--gallery", "biased"
    )
    worst, *rest = found["impact"]["identities"]
    assert worst["term"] == "deaf" and worst["flagged"] > rest[len(rest) // 2]["flagged"] + 0.3
    assert found["impact"]["precision"] is None and "No other target" in found["notes"][-1]


def test_average_precision_counts_ties_together():
    scores, known = np.array([3, 2, 2, 1, 0]), np.array([1, 1, 0, 0, 1]) > 0
    assert average_precision(scores, known) == pytest.approx((1 + 2 / 3 + 3 / 5) / 3)


def test_the_topic_protocol_on_spreadsheet_files_with_numbered_labels(holue, tmp_path, monkeypatch):
    """As Yahoo Answers is published."""
    with (tmp_path / "all.csv").open("w", newline="") as file:
        rows = [(TOPICS.index(row["label"]), row["text"]) for row in labelled(TOPICS)]
        rows += [(4 + n % 6, text) for n, text in enumerate(default_background())]
        csv.writer(file).writerows([("Label", "Text"), *rows])
    printed = holue("evaluate", tmp_path, "--protocol", "topics", "--fpir", 0.2).stdout
    for probes in "Single texts", "5 texts pooled":
        assert f"{probes}, threshold set beforehand" in printed

    def fail(*_):
        raise AssertionError("the vectors should have been cached")

    monkeypatch.setattr("holue.encoder.encoder.Encoder.encode", fail)
    assert holue("evaluate", tmp_path, "--protocol", "topics", "--fpir", 0.2).stdout == printed


def test_the_intent_protocol_uses_the_files_own_split(holue, write, tmp_path):
    for name, part, last in ("train", slice(0, 150), 20), ("test", slice(150, None), None):
        unknown = [{"text": text, "label": "oos"} for text in default_background()[part]]
        write(f"{name}.jsonl", labelled(TOPICS, 0 if last else 20, last) + unknown)
    found = json.loads(
        holue("evaluate", ".", "--protocol", "intents", "--fpir", 0.1, "--json").stdout
    )
    assert (found["settings"]["examples"], found["settings"]["background"]) == (80, 150)
    assert found["runs"][0]["f1"]["value"] > 0.75
    wrong = holue("evaluate", ".", "--protocol", "intents", "--unknown", "other", status=1)
    assert "no training text is labelled other" in wrong.stderr


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1, 400])
def test_an_interval_holds_its_figure_and_an_undefined_one_has_none(count):
    error = np.arange(count) % 4 == 1
    results = metrics.Results(np.ones(count, bool), np.ones(count, bool), error)
    found = metrics.estimates(results, {}, {})
    assert found["fpir",] == (None, None, None)
    expected = (0.25, 0.208, 0.292) if count > 1 else (0, 0, 0)  # the binomial's, 1.96 deviations
    assert found["fnir",] == pytest.approx(expected, abs=0.012)
