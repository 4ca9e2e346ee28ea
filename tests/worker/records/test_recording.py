"""The records of a running installation."""

import csv
import io
import time
from collections import Counter
from contextlib import closing
from threading import Event

from consoles import console
from galleries import DELIVERY, HARMLESS, INSULT, SCAM, examples
from holue.demo import sample_posts
from holue.pipeline.scorer import Scorer
from holue.pipeline.worker.loop import Worker
from holue.pipeline.worker.replay import Replay, earlier_decisions
from holue.pipeline.worker.traffic import with_revisions
from holue.transport.opening import open_transport
from recordings import Archive
from reviews import record
from servers import until


def listed(api, count, **wanted):
    def enough():
        found = api.get("/v1/decisions", params=wanted).json().get("items", [])
        return len(found) >= count and found

    return until(enough)


def texts_of(api, decision):
    return until(lambda: api.get(f"/v1/decisions/{decision['decision_id']}").json()["texts"])


def counted_from(messages):
    """What a consumer of the decisions topic makes of it, with none of holue's code."""
    latest, escalated, kept = {}, set(), set()
    for each in sorted(messages, key=lambda each: (each["revision"], each["decided_at"])):
        latest[id_ := each["decision_id"]] = each
        escalated |= {id_} if each["status"] == "pending" else set()
        shadow = any("shadow" in match for match in each["matches"])
        kept |= {id_} if each["action"] != "allow" or shadow or id_ in escalated else set()
    lines = Counter(
        (
            label,
            latest[id_]["action"],
            "human" if latest[id_]["status"] == "reviewed" else "automatic",
        )
        for id_ in kept
        for label in [f"{m['gallery']}/{m['label']}" for m in latest[id_]["matches"] if m["label"]]
        or [None]
    )
    classes = Counter()
    for (label, _, _), count in lines.items():
        classes.update({label: count} if label else {})
    return {
        "actions": Counter(each["action"] for each in latest.values()),
        "escalated": (len(escalated),) * 2,
        "classes": classes,
        "lines": lines,
        "csv": lines,
        "expired": sum(each["status"] == "expired" for each in latest.values()),
    }


def counted_by(admin):
    overview, report = (admin.get(path).json() for path in ("/v1/overview", "/v1/report?since=0"))
    table = admin.get("/v1/report?since=0&format=csv").content.decode("utf-8-sig")
    rows = [x for x in csv.DictReader(io.StringIO(table)) if x["measure"] == "decisions_by_class"]
    lines = {
        (x["label"], x["action"], by): x[by]
        for x in report["classes"]
        for by in ("human", "automatic")
    }
    return {
        "actions": +Counter({name: sum(each) for name, each in overview["actions"].items()}),
        "escalated": (sum(overview["escalated"]), report["escalated"]),
        "classes": Counter({name: sum(each) for name, each in overview["classes"].items()}),
        "lines": +Counter(lines),
        "csv": +Counter(
            {(x["class"] or None, x["action"], x["decided_by"]): int(x["value"]) for x in rows}
        ),
        "expired": report["expired"],
    }


def test_the_overview_and_the_report_equal_a_count_of_the_decisions_topic(
    stream, abuse, on_postgres
):
    other = abuse.admin.standard("other")
    other.edit(
        lambda old: old.remove_classes(["crypto_scam"]).set_classes(
            ["harassment"], always_review=True
        ),
        force=True,
    )
    posts = [
        x
        for name in ("crypto_scam", "harassment", "delivery_scam")
        for x in sample_posts(name)[16:]
    ]
    posts += sample_posts("ordinary")[:20]
    since = int(time.time() * 1000)
    stream.send_texts(posts)
    with stream.worker(sample_rate=0), console(stream) as site:
        first = stream.decisions(len(posts))
        pending = sum(each["status"] == "pending" for each in first.values())
        until(lambda: site.components.queue.depth().items == pending)
        ana, ben = site.api("moderator", "ana"), site.api("moderator", "ben")
        admin, platform = site.api(), site.api("scorer")

        def decide(who, abuse=None, other=None):
            about = {"decision_id": who.post("/v1/review/next").json()["decision_id"]}
            who.post(
                "/v1/verdicts", json=about | {"labels": {"abuse": abuse, "other": other}}
            ).raise_for_status()
            return about

        decide(ana)
        appealed = decide(ana, "crypto_scam")
        decide(ana, "harassment", "harassment")
        ana.post("/v1/review/undo").raise_for_status()
        platform.post("/v1/appeals", json=appealed).raise_for_status()
        assert decide(ben) == appealed
        sure = next(x for x in first.values() if (x["status"], x["action"]) == ("final", "block"))
        listed(admin, 1, id=sure["id"]), texts_of(admin, sure)
        platform.post("/v1/appeals", json={"id": sure["id"]}).raise_for_status()
        decide(ben, "crypto_scam")
        deadlines = f"holue:review:{stream.prefix}:deadlines"
        stream.redis.zadd(deadlines, dict.fromkeys(stream.redis.zrange(deadlines, 2, -1), 1))
        until(lambda: sum(x.json["status"] == "expired" for x in stream.read("decisions")) >= 3)

    # A replay, while nobody records: scams are now allowed, and parcels blocked.
    abuse.edit(
        lambda old: old.remove_classes(["crypto_scam"]).add(
            examples("delivery_scam"), action="block"
        ),
        force=True,
    )
    settings, before = stream.settings(sample_rate=0), len(stream.read("decisions"))
    earlier = earlier_decisions(
        lambda: open_transport(settings, stream.redis, since, "decisions"), Event()
    )
    with closing(stream.transport(settings, since)) as transport:
        Worker(settings, Scorer(settings, stream.store), stream.redis).run(
            transport, Event(), Replay(earlier)
        )
    stream.expect("decisions", before + len(posts))
    with console(stream) as site:
        admin = site.api("admin", "later")
        until(lambda: counted_by(admin) == counted_from(x.json for x in stream.read("decisions")))
        found, report = counted_by(admin), admin.get("/v1/report?since=0").json()
    assert found["actions"].total() == len(posts) and found["expired"]
    assert found["lines"]["abuse/delivery_scam", "block", "automatic"] > 5
    assert found["classes"]["abuse/crypto_scam"] == 1  # the verdict that upheld one
    assert +Counter(report["appeals"]) == {"upheld": 1, "reversed": 1}


def test_a_record_in_another_step_than_its_count_leaves_the_total_right():
    counted = [{"action:allow": 5, "unkept:a/fine": 2}, {"action:allow": 1, "depth": 3}]
    first, last = with_revisions(counted, [{}, {"action:block": 3, "class:a/scam": 3}])
    assert (first["action:allow"], first["class:a/fine"]) == (3, 2)
    assert last == {"depth": 3, "action:block": 3, "class:a/scam": 3, "action:allow": 0}


def test_work_goes_on_while_the_database_is_down_and_the_records_catch_up(
    stream, abuse, postgres, on_postgres
):
    abuse.edit(lambda old: old.set_classes(["harassment"], always_review=True))
    with stream.worker(sample_rate=0), console(stream) as site:
        admin = site.api()
        stream.send({"id": "early", "text": f"{SCAM} quokka"})
        texts_of(admin, early := listed(admin, 1)[0])
        postgres.stop()
        try:
            stream.send({"id": "a", "text": INSULT, "author": "x"}, {"id": "b", "text": SCAM})
            about = {
                "decision_id": until(lambda: admin.post("/v1/review/next").json())["decision_id"]
            }
            admin.post("/v1/verdicts", json=about | {"labels": {"abuse": None}}).raise_for_status()
            admin.post("/v1/appeals", json=about).raise_for_status()
            stream.expect("decisions", 4)
            refused = admin.get("/v1/decisions")
            assert refused.status_code == 503 and "127.0.0.1" not in refused.text
            assert admin.get("/v1/overview").json()["revised"] is False
            assert (
                "records"
                in admin.post("/v1/erase", json={"ids": ["early"]}).headers["holue-remains"]
            )
        finally:
            postgres.start("-F")
        until(lambda: listed(admin, 1, moderator="admin")[0]["status"] == "reviewed")
        assert texts_of(admin, listed(admin, 1, id="b")[0]) == [SCAM]
        until(lambda: not admin.get(f"/v1/decisions/{early['decision_id']}").json()["texts"])


def test_without_a_database_the_service_says_what_it_lacks(redis_stream, abuse):
    with console(redis_stream) as site:
        admin = site.api()
        for path in "/v1/decisions", "/v1/report", "/v1/decisions/a/statement":
            assert (answer := admin.get(path)).status_code == 409 and "database_url" in answer.text
        assert all("database_url" in admin.get(path).text for path in ("/decisions", "/report"))
        assert "has no database" in admin.get("/overview").text
        decisions = f"{redis_stream.prefix}.decisions"
        until(lambda: redis_stream.redis.exists(decisions))
    groups = [each["name"].decode() for each in redis_stream.redis.xinfo_groups(decisions)]
    assert decisions not in groups and not redis_stream.redis.exists("holue:records")


def test_a_block_is_explained_stated_and_appealed_by_its_id(stream, abuse, on_sqlite, holue):
    holue("gallery", "set", "abuse", "--class", "crypto_scam", "--policy-text", "No scams.")
    abuse.add(examples("delivery_scam", "=parcel"), shadow=True)
    stream.send({"id": "s", "text": SCAM, "context": {"room": "help"}}, key=b"\xff")
    stream.send({"id": "d", "text": DELIVERY}, {"id": "h", "text": HARMLESS})
    with stream.worker(sample_rate=0), console(stream) as site:
        admin, platform, published = site.api(), site.api("scorer"), stream.decisions(3)
        texts_of(admin, listed(admin, 1, label="=parcel")[0])
        texts_of(admin, listed(admin, 1, id="s")[0])
        assert listed(admin, 1, id="", author="", action="block") == [published["s"]]
        assert admin.get("/v1/decisions?id=h").json() == {"items": [], "next": None}
        here, shadow = (f"/v1/decisions/{published[each]['decision_id']}" for each in "sd")
        (why,), (other,) = (admin.get(f"{each}/explanation").json() for each in (here, shadow))
        assert why["policy_text"] == "No scams." and why["examples"][0]["label"] == "crypto_scam"
        assert {"bitcoin", "wallet"} & {each["words"] for each in why["words"][:3]}
        assert other["words"] and other["examples"][0]["text"] in sample_posts("delivery_scam")

        holue("gallery", "set", "abuse", "--class", "crypto_scam", "--policy-text", "Reworded.")
        assert platform.get(f"{here}/statement").json()["contractual_grounds"] == ["No scams."]
        assert platform.get(here).status_code == platform.get("/v1/decisions").status_code == 403
        assert platform.post("/v1/appeals", json={"id": "h"}).status_code == 404
        about = {"decision_id": published["s"]["decision_id"]}
        assert platform.post("/v1/appeals", json=about).json() == {"queued": True}
        assert admin.post("/v1/review/next").json()["texts"] == [SCAM]
        admin.post(f"{here}/correction", json={"labels": {"abuse": None}}).raise_for_status()
        (verdict,) = (x for x in stream.expect("decisions", 4) if x.json["revision"])
    assert (verdict.key, verdict.json["context"]) == (b"\xff", {"room": "help"})


def test_a_class_name_stays_text_in_the_csv_file(redis_stream, abuse, on_sqlite):
    item = record(1, label='",=1+1')
    item.matches[0].gallery = "=cmd"
    Archive(redis_stream.redis).sent(item)
    with console(redis_stream) as site:
        table = site.api().get("/v1/report?since=0&format=csv").content.decode("utf-8-sig")
    assert {row["class"] for row in csv.DictReader(io.StringIO(table))} == {"", "'=cmd/\",=1+1"}
