"""Items over HTTP."""

from consoles import console
from galleries import HARMLESS, SCAM


def test_a_batch_is_scored_in_order_against_the_chosen_galleries(abuse, admin, redis_stream):
    admin.standard("other")
    with console(redis_stream, text_field="title,body", skip_textless=True) as site:
        api = site.api("scorer")
        items = [{"title": SCAM, "author": 7}, {"kind": "like"}, {"text": HARMLESS}]
        scam, skipped, harmless = api.post("/v1/score?gallery=other", json=items).json()
        assert (scam["action"], scam["author"], skipped, harmless["action"]) == (
            "block",
            "7",
            None,
            "allow",
        )
        assert [each["gallery"] for each in scam["matches"]] == ["other"]
        assert len(api.post("/v1/score", json=items[0]).json()["matches"]) == 2
        assert api.post("/v1/score", json=items[1]).status_code == 204
        assert api.post("/v1/score", json=[]).json() == []
        assert api.post("/v1/score?gallery=nope", json=items).status_code == 404
        for path in "/v1/score", "/v1/items":
            assert api.post(path, json=[items[0], {"body": 7}]).json() == {
                "detail": "item 1: `body` is not a string"
            }
            assert "at most 1,000" in api.post(path, json=[{}] * 1001).text
        assert api.post("/v1/items", json=[items[0], {"body": "a" * 1_100_000}]).status_code == 413
        assert "workers read `title,body`" in api.post("/v1/items", json={"text": SCAM}).text
        assert redis_stream.read("items") == []


def test_items_for_a_topic_that_does_not_exist_are_refused(kafka, abuse):
    with console(kafka) as site:
        answer = (api := site.api("scorer")).post("/v1/items", json={"text": SCAM})
        assert answer.status_code == 409 and "does not exist" in answer.text
        kafka.create()
        assert api.post("/v1/items", json={"id": "a", "text": SCAM}).json() == {"ids": ["a"]}
        assert [each.key for each in kafka.read("items")] == [b"a"]
