"""Judges a run of the fault harness from what Kafka, Redis, PostgreSQL and the webhook hold.

It imports nothing of holue, and reads with another Kafka client than the worker's.
"""

import hashlib
import json
from collections import Counter

import psycopg
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

QUEUE, TRACKED, WAVES = (f"holue:{each}:holue" for each in ("review", "tracked", "waves"))
RULED = "77"  # a rule acts on the items whose ids end so


def read_topic(brokers, topic):
    """All that a read_committed consumer sees."""
    options = {"group.id": "verifier", "enable.auto.commit": False, "enable.partition.eof": True}
    consumer = Consumer(
        {"bootstrap.servers": brokers, "isolation.level": "read_committed", "log_level": 0}
        | options
    )
    unfinished = set(consumer.list_topics(topic, 60).topics[topic].partitions)
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unfinished])
    values = []
    while unfinished:
        for message in consumer.consume(5000, 0.5):
            if not message.error():
                values.append(json.loads(message.value()))
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unfinished.discard(message.partition())
    consumer.close()
    return values


def gallery_entries(redis, name):
    """The class of each text id, by the layout in docs/architecture.md."""
    prefix = f"holue:gallery:{redis.hget('holue:galleries', name).decode()}"
    manifest = json.loads(redis.hget(f"{prefix}:manifests", redis.get(f"{prefix}:head")))
    stored = b"".join(redis.get(f"{prefix}:chunk:{each}") for each in manifest["parts"]["entries"])
    return {key: label for key, label, *_ in json.loads(stored)}


def judge(sent, decisions, reviews, queued, verdicts, entries, enrolled):
    """Counts of faults, all of which but `repeated` must be 0 in any mode.

    `sent` has an id for each record of the items topic: the sender's own retry can store one twice.
    `verdicts` and `enrolled` are those that were acknowledged.
    """

    def repeated(messages):
        return (Counter(each["id"] for each in messages) - Counter(sent)).total()

    first = [each for each in decisions if each["revision"] == 0]
    decided = {each["decision_id"]: each["id"] for each in first}
    pending = {each["decision_id"] for each in first if each["status"] == "pending"}
    reviewed = {
        (each["decision_id"], each["revision"])
        for each in decisions
        if each["status"] == "reviewed"
    }
    # An item is in the queue, or has left it by one verdict.
    places = Counter(queued) + Counter(id_ for id_, _ in reviewed)
    ids = {hashlib.sha256(text.encode()).hexdigest()[:32]: label for text, label in enrolled}
    return {
        "lost": (Counter(sent) - Counter(decided.values())).total(),
        "repeated": repeated(first),
        "review records repeated": repeated(reviews),
        "escalated and not queued": len(pending - places.keys()),
        "queued twice": sum(count > 1 for count in places.values()),
        "verdicts lost": len(set(verdicts) - reviewed),
        "enrollments lost": sum(entries.get(key) != label for key, label in ids.items()),
    }


def read_account(stored):
    """Its line of JSON, with the ids of its posts."""
    line, _, rest = stored[9 + 16 * stored[8] :].partition(b"\n")
    account, ids = json.loads(line), []
    for _, _, length, pools in account["blocks"]:
        ids += [json.loads(each)[0] for each in rest[:length].splitlines()]
        rest = rest[
            length + sum(2 * dimension + words for *_, dimension, words in pools.values()) :
        ]
    return account | {"ids": ids}


def judge_accounts(sent, accounts, decisions):
    """An account has fewer posts than it can keep, so all must be there, whatever was away."""
    opened = {each["decision_id"] for each in decisions if "account" in each["reasons"]}
    kept = Counter(id_ for each in accounts for id_ in each["ids"])
    cases = [case for each in accounts for case in each["cases"].values()]
    return {
        "not in their accounts": len(set(sent) - kept.keys()),
        "posts kept twice": kept.total() - len(kept),
        "accounts' cases lost": sum(
            published and id_ not in opened for _, id_, *_, published in cases
        ),
    }


def judge_outlets(decisions, recorded, received):
    """The last two hold a decision's id and revision for each that arrived."""
    told, kept = set(), set()
    for each in decisions:
        revision = each["decision_id"], each["revision"]
        if each["action"] != "allow" or each["revision"]:
            told.add(revision)
        if revision in told or each["status"] != "final":
            kept.add(revision)
    ruled = [each for each in decisions if each["id"].endswith(RULED) and not each["revision"]]
    return {
        "not in the records": len(kept - recorded),
        "not sent to the webhook": len(told - received),
        "missed by the rule": sum(not each.get("rules") for each in ruled),
    }


def verify(brokers, redis, database, received, sent, verdicts, enrolled):
    decisions, reviews = (read_topic(brokers, f"holue.{name}") for name in ("decisions", "review"))
    records = Counter(each["id"] for each in read_topic(brokers, "holue.items")) | Counter(sent)
    groups = redis.scan_iter(f"{QUEUE}:members:*", 1000)
    queued = [id_.decode() for group in set(groups) for id_ in redis.lrange(group, 0, -1)]
    entries = gallery_entries(redis, "abuse")
    faults = judge([*records.elements()], decisions, reviews, queued, verdicts, entries, enrolled)
    accounts = [read_account(redis.get(key)) for key in set(redis.scan_iter(f"{TRACKED}:*", 1000))]
    cursor = redis.hget(f"{WAVES}:progress", "cursor") or b"0"
    faults |= judge_accounts(sent, accounts, decisions)
    with psycopg.connect(database) as connection:
        recorded = set(connection.execute("SELECT decision_id, revision FROM revisions"))
    faults |= judge_outlets(decisions, recorded, received)
    faults["observations not searched"] = redis.zcount(f"{WAVES}:order", b"(" + cursor, "inf")
    opened = Counter(
        a for a, _ in {(d["author"], d["id"]) for d in reviews if "account" in d["reasons"]}
    )
    return faults, {
        "escalated": len({each["id"] for each in reviews}),
        "revisions in the records": len(recorded),
        "sent to the webhook": len(received),
        "posts in accounts": sum(each["count"] for each in accounts),
        "accounts with a case": len(opened),
        "with several": sum(count > 1 for count in opened.values()),
        "observations": redis.zcard(f"{WAVES}:order"),
        "waves": redis.zcard(f"{WAVES}:list"),
    }
