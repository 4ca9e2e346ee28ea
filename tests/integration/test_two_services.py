"""Two copies of the service, on Kafka and PostgreSQL, are one service to their users."""

from contextlib import ExitStack

from consoles import console
from holue.demo import sample_posts
from servers import until

GROUPS = "review", "samples", "decisions", "versions.decisions"


def test_two_copies_share_the_work_and_one_takes_over_all_of_it(kafka, abuse, on_postgres):
    abuse.edit(lambda old: old.set_classes(["crypto_scam"], always_review=True))
    kafka.create(partitions=4)
    scams = sample_posts("crypto_scam")[:8]

    def send(texts):
        for text in texts:
            kafka.send({"id": str(kafka.sent), "text": text}, key=bytes([kafka.sent]))

    def members():
        groups = kafka.admin.describe_groups([f"{kafka.prefix}.{each}" for each in GROUPS])
        return {len(each["members"]) for each in groups.values()}

    def statuses(api):
        return {each["id"]: each["status"] for each in api.get("/v1/decisions").json()["items"]}

    def decide(api, case):
        body = {"decision_id": case["decision_id"], "labels": {"abuse": "crypto_scam"}}
        return api.post("/v1/verdicts", json=body)

    with kafka.worker(), console(kafka, audits_per_hour=0) as staying, ExitStack() as stack:
        leaving = stack.enter_context(console(kafka, audits_per_hour=0))
        here, there = staying.api("moderator", "here"), leaving.api("moderator", "there")
        until(lambda: all(each.components.jobs.connected for each in (staying, leaving)))
        until(lambda: members() == {2})
        send(scams[:4])
        until(lambda: len(statuses(here)) == 4 == staying.components.queue.depth().items)

        mine, theirs = (api.post("/v1/review/next").json() for api in (here, there))
        assert mine["decision_id"] != theirs["decision_id"]
        assert decide(here, theirs).status_code == 409
        decide(there, theirs).raise_for_status()
        stack.close()  # with its verdict perhaps unpublished

        send(scams[4:])
        wanted = dict.fromkeys(map(str, range(8)), "pending") | {theirs["id"]: "reviewed"}
        until(lambda: statuses(here) == wanted and staying.components.queue.depth().items == 7)
        for number, text in enumerate(scams):
            (found,) = here.get("/v1/decisions", params={"id": str(number)}).json()["items"]
            address = f"/v1/decisions/{found['decision_id']}"
            until(lambda at=address, text=text: here.get(at).json()["texts"] == [text])
        assert members() == {1}
    assert len(kafka.read("decisions")) == 9
