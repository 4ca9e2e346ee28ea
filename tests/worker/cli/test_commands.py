import csv
import json
import os
import re
import subprocess
import sys

import psutil
import pytest

from galleries import DELIVERY, HARMLESS, INSULT, SCAM, reordered
from holue.cli.session import load_settings
from holue.demo import sample_posts
from holue.encoder.hub import ENGLISH_BASE
from holue.starter import default_background
from servers import HOLUE


def decisions(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_command_that_loaded_triton_ends_quietly():
    pytest.importorskip("triton")
    as_a_worker = "import gc, triton.language; gc.freeze(); from holue.cli import main; main()"
    ended = subprocess.run([sys.executable, "-c", as_a_worker, "--version"], capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_an_admins_day(holue, write):
    holue("gallery", "create", "abuse", "--fpir", "0.02", "--unknown-share", "0.8")
    empty = holue.json("gallery", "show", "abuse")
    assert (empty["version"], empty["dimension"], empty["classes"]) == (1, None, [])
    holue("gallery", "background", "abuse", write("ordinary.txt", default_background()))
    names = "crypto_scam", "harassment"
    rows = [{"text": text, "label": name} for name in names for text in sample_posts(name)[:20]]
    holue("gallery", "add", "abuse", write("examples.jsonl", rows))
    holue("gallery", "set", "abuse", "--class", "crypto_scam", "--action", "block")
    scams = write("new.txt", sample_posts("delivery_scam")[:20])
    added = holue("gallery", "add", "abuse", scams, "--class", "[red]parcel").stdout
    assert "[red]parcel  n/a -> 20" in added and "Published abuse version 5" in added

    shown = holue.json("gallery", "show", "abuse")
    assert (shown["version"], shown["dimension"], shown["unknown_share"]) == (5, 384, 0.8)
    assert shown["sharpness"] > 0
    assert [each["action"] for each in shown["classes"]] == ["flag", "block", "flag"]
    posts = write("posts.txt", [SCAM, HARMLESS, DELIVERY])
    assert [d["action"] for d in decisions(holue("score", posts))] == ["block", "allow", "flag"]

    holue("gallery", "remove", "abuse", "--class", "[red]parcel")
    holue("gallery", "remove", "abuse", write("one.txt", sample_posts("harassment")[:1]))
    assert holue.json("gallery", "list")[0]["examples"] == 39
    holue("gallery", "rollback", "abuse", "5")
    holue("gallery", "fit", "abuse")
    history = holue.json("gallery", "history", "abuse")
    assert [each["note"] for each in history[:2]] == ["fit", "rollback to 5"]
    assert "[red]parcel" in holue("gallery", "show", "abuse").stdout
    holue("gallery", "delete", "abuse", "--yes")
    assert holue.json("gallery", "list") == []


def test_the_forecast_follows_the_settings(holue, abuse):
    day = holue.json("gallery", "show", "abuse", "--per-day", 100_000)["per_day"]
    assert day["false_alarms"] == pytest.approx(100_000 * 0.8 * 0.02, rel=0.35)
    assert day["blocks"] + day["flags"] == pytest.approx(20_000 + day["false_alarms"], rel=0.1)
    holue("gallery", "set", "abuse", "--class", "harassment", "--always-review")
    shown = holue.json("gallery", "show", "abuse", "--per-day", 100_000)
    assert shown["per_day"]["reviews"] == pytest.approx(day["reviews"] + 10_000, rel=0.15)
    assert (
        f"{day['blocks']:,} blocks"
        in holue("gallery", "show", "abuse", "--per-day", 100_000).stdout
    )


def test_an_audit_goes_through_a_spreadsheet_and_back(holue, abuse, write, tmp_path):
    hidden = [f"={SCAM}", INSULT]
    holue("gallery", "background", "abuse", write("dump.txt", hidden))
    holue("gallery", "add", "abuse", write("wrong.txt", [HARMLESS]), "--class", "harassment")
    sheet = tmp_path / "audit.csv"
    holue("gallery", "audit", "abuse", "--limit", 6, "-o", sheet)
    assert "still ?" in holue("gallery", "correct", "abuse", sheet, status=1).stderr
    rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))
    assert {row["text"] for row in rows} > {f"'={SCAM}", INSULT, HARMLESS}
    with sheet.open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0], delimiter=";")
        table.writeheader()
        table.writerows(row | {"label": row["suggested"].upper() or "none"} for row in rows)
    holue("gallery", "correct", "abuse", sheet)
    found = abuse.decide(*hidden, HARMLESS)
    assert [each.matches[0].label for each in found] == ["crypto_scam", "harassment", None]
    assert {(each.p_error, *each.reasons) for each in found} == {(0, "corrected")}
    assert not {row["text"] for row in decisions(holue("gallery", "audit", "abuse"))} & {*hidden}


def test_dry_run_and_force(holue, abuse, write):
    twins = write("twins.txt", reordered("harassment"))
    add = "gallery", "add", "abuse", twins, "--class", "twin"
    assert "Warning: harassment's recall" in holue(*add, "--dry-run").stdout
    assert "--force publishes anyway" in holue(*add, status=1).stderr
    assert "Published abuse version 3" in holue(*add, "--force").stdout


def test_score_keeps_order_and_reports_bad_rows(holue, abuse, write):
    rows = [{"id": "a", "text": SCAM}, "{bad", {"text": ""}, {"text": 7}, {"texts": [INSULT]}]
    result = holue("score", write("posts.jsonl", rows), status=1)
    found = [(each["id"], each["action"]) for each in decisions(result)]
    assert found == [("a", "block"), ("3", "allow"), ("5", "flag")]
    assert "line 2: not JSON" in result.stderr and "line 4: `text` is not a string" in result.stderr


def test_score_streams_standard_input_through_tritons_interpreter(abuse):
    pytest.importorskip("triton", reason="Triton exists for Linux only")
    env = {k: v for k, v in os.environ.items() if k != "TRITON_INTERPRET"} | {
        "HOLUE_BATCH_SIZE": "1"
    }
    command = [HOLUE, "score", "-", "--kernel", "triton", "--device", "cpu"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=env, text=True, **pipes) as process:
        print(json.dumps({"text": SCAM}), file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["action"] == "block"
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("gallery create abuse", "already exists"),
        ("gallery create a/b", "letters, digits"),
        ("gallery create x --fpir 2", "fpir: Input should be less than 1"),
        ("gallery add nope posts.txt --class a", "no gallery nope"),
        ("gallery add abuse missing.txt --class a", "cannot read missing.txt"),
        ("gallery add abuse posts.txt", "line 1 has no label"),
        ("gallery background abuse empty.txt", "holds no texts"),
        ("gallery set abuse --action block", "--class goes together"),
        ("gallery correct abuse posts.txt --class nope", "no class 'nope'"),
        ("gallery rollback abuse 99", "no version 99"),
        ("score posts.txt --gallery nope", "no gallery nope"),
        ("run --since yesterday", "such as 90s"),
    ],
)
def test_a_mistake_gets_its_cause_and_changes_nothing(holue, abuse, write, command, cause):
    write("posts.txt", [SCAM]), write("empty.txt", [" "])
    assert cause in holue(*command.split(), status=1).stderr
    assert abuse.gallery.manifest().version == 2


def test_flags_come_before_variables_before_the_file(redis, write, monkeypatch):
    lines = [
        'group = "file"',
        'topic_prefix = "file"',
        "batch_size = 1",
        "[kafka]",
        "linger_ms = 9",
    ]
    write("holue.toml", lines)
    monkeypatch.setenv("HOLUE_GROUP", "variable")
    monkeypatch.setenv("HOLUE_TOPIC_PREFIX", "variable")
    monkeypatch.setenv("HOLUE_GALLERIES", "a,b")
    monkeypatch.setenv("HOLUE_KAFKA__SASL_PLAIN_PASSWORD", "1.50")
    settings = load_settings(group="flag", kafka=["acks=all"])
    assert (settings.group, settings.topics.dead, settings.batch_size) == (
        "flag",
        "variable.dead",
        1,
    )
    assert settings.kafka == {"linger_ms": 9, "sasl_plain_password": "1.50", "acks": "all"}
    assert settings.galleries == ["a", "b"]


def test_the_demo_catches_the_new_scam_and_leaves_nothing(redis, tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    env = os.environ | {"TMPDIR": str(scratch), "HOLUE_BROKERS": "unused:1"}
    out = subprocess.run(
        [HOLUE, "demo"], env=env, check=True, capture_output=True, text=True
    ).stdout
    assert out.index("delivery_scam: 0 of 5 caught") < out.index("delivery_scam: 5 of 5 caught")
    listed, caught = re.search(r"a wave of (\d+) posts.*?and (\d+) are caught", out, re.S).groups()
    assert int(listed) == int(caught) >= 8
    assert "pending" in out.partition("Escalated")[2]
    assert (list(scratch.glob("holue-*")), redis.keys()) == ([], [])
    folders = [process.info["cwd"] or "" for process in psutil.process_iter(["cwd"])]
    assert not [folder for folder in folders if folder.startswith(str(scratch))]


def test_training_texts_are_not_enrolled(holue, abuse, write):
    rows = [{"text": text, "label": "sale"} for text in sample_posts("account_sale")]
    holue("gallery", "train", "abuse", write("training.jsonl", rows))
    shown = holue.json("gallery", "show", "abuse")
    assert (shown["training"], shown["background"], len(shown["classes"])) == (28, 221, 2)


def test_reencoding_leaves_the_old_encoders_snapshot_until_it_is_retired(holue, abuse, monkeypatch):
    (old,) = abuse.gallery.current()
    monkeypatch.setenv("HOLUE_BACKBONE", ENGLISH_BASE)
    assert "stay on version 2" in holue("gallery", "reencode", "abuse").stdout
    assert abuse.decide(SCAM)[0].matches[0].version == 3
    assert abuse.admin.decide([SCAM], backbone="english")[0].matches[0].version == 2
    holue("gallery", "reencode", "abuse", "--retire")
    (cache,), (new,) = abuse.gallery.caches(), abuse.gallery.current()
    assert cache.startswith(new) and new != old


def test_the_budget_is_set_and_lifted(holue):
    assert "330 items an hour" in holue("budget", 330).stdout
    assert "no review budget" in holue("budget", "--off").stdout
