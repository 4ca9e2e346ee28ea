"""What an admin does reaches the workers, the topic and the records, on Kafka and PostgreSQL."""

import pytest

from consoles import console
from crowds import PARCEL, campaign
from galleries import DELIVERY, HARMLESS, examples
from holue.demo import sample_posts
from holue_gallery.contents import Row
from pages import tabs_of
from servers import until

RULE = {
    "name": "banned site",
    "when": "text.contains('prize-desk')",
    "at_least": "block",
    "policy_text": "7.1: No links to banned sites.",
}


@pytest.fixture
def site(kafka, unaware, on_postgres):
    """The service, and a worker that is never restarted."""
    kafka.create()
    with (
        kafka.worker(sample_rate=0, track_waves=True),
        console(kafka, audits_per_hour=0) as running,
    ):
        running.admin = running.api()
        yield running


def decided(kafka, id_, text):
    kafka.send({"id": id_, "text": text})
    return until(lambda: kafka.decisions(1).get(id_))


def recorded(site, **wanted):
    found = site.admin.get("/v1/decisions", params=wanted | {"limit": 200}).json()["items"]
    return {each["id"]: each for each in found}


def the_wave(site, size):
    return until(lambda: [x for x in site.admin.get("/v1/waves").json() if x["size"] == size])[0]


def enroll(site, wave, **how):
    how |= {"gallery": "abuse", "label": "parcel", "force": True}
    site.admin.post(f"/v1/waves/{wave['id']}/examples", json=how).raise_for_status()


def test_a_reopened_wave_is_decided_again_with_the_posts_that_came_meanwhile(
    site, kafka, monkeypatch
):
    monkeypatch.setattr("holue.waves.store.MAX_POSTS", 40)  # of the rest, only the places are kept
    kafka.send(*campaign(PARCEL, 12))
    wave = the_wave(site, 12)
    site.admin.post(f"/v1/waves/{wave['id']}/dismiss").raise_for_status()
    kafka.send(*campaign(PARCEL, 48, 12))
    kafka.expect("decisions", 60)
    until(lambda: not site.components.waves.unsearched())
    site.admin.post(f"/v1/waves/{wave['id']}/reopen").raise_for_status()
    assert len(the_wave(site, 60)["examples"]) == 12  # no text was kept while it was dismissed

    enroll(site, wave, action="block")
    until(lambda: len(recorded(site, action="block", label="parcel")) == 60)


def test_a_surge_is_decided_again_when_its_class_blocks_and_when_it_goes(site, kafka, unaware):
    unaware.add([Row(each["text"], "parcel") for each in campaign(PARCEL, 10, 100)])
    chat = sample_posts("background")
    kafka.send_texts(chat[:60])
    kafka.expect("decisions", 60)
    kafka.send(*campaign(PARCEL, 30))
    surge = the_wave(site, 30)
    until(lambda: len(recorded(site, action="flag", label="parcel")) == 30)
    assert surge["label"] == "abuse/parcel"

    enroll(site, surge, action="block")
    until(lambda: len(recorded(site, action="block", label="parcel")) == 30)

    unaware.edit(lambda old: old.remove_classes(["parcel"]), force=True)
    harmless = {"gallery": "abuse", "force": True}
    site.admin.post(f"/v1/waves/{surge['id']}/background", json=harmless).raise_for_status()
    until(lambda: recorded(site, action="allow").keys() >= set(surge["ids"]))
    assert site.admin.get("/v1/report").json()["measures"]["reversed"] == 30


def test_a_worker_follows_a_shadow_class_an_undo_and_the_rules(site, kafka):
    rows = [each._asdict() for each in examples("delivery_scam", "parcel_scam")]
    shadow = {"texts": rows, "action": "block", "shadow": True}
    site.admin.post("/v1/galleries/abuse/examples", json=shadow).raise_for_status()
    assert decided(kafka, "shadowed", DELIVERY)["action"] == "allow"
    assert decided(kafka, "plain", HARMLESS)["action"] == "allow"
    assert [*until(lambda: recorded(site, label="abuse/parcel_scam"))] == ["shadowed"]
    open_ = tabs_of(site)
    until(lambda: DELIVERY in open_("/decisions?label=abuse/parcel_scam").text)
    assert site.admin.get("/v1/report").json()["measures"]["taken"] == 0

    woken = {"classes": ["parcel_scam"], "shadow": False, "force": True}
    site.admin.patch("/v1/galleries/abuse", json=woken).raise_for_status()
    assert decided(kafka, "live", DELIVERY)["action"] == "block"
    site.admin.post("/v1/galleries/abuse/undo", json={"force": True}).raise_for_status()
    undone = decided(kafka, "undone", DELIVERY)
    assert (undone["action"], undone["matches"][0]["shadow"]["label"]) == ("allow", "parcel_scam")

    site.admin.put("/v1/rules", json={"definitions": {"rules": [RULE]}}).raise_for_status()
    banned = decided(kafka, "banned", "Lunch at the prize-desk?")
    site.admin.put("/v1/rules", json={"definitions": {}}).raise_for_status()
    assert banned["action"] == "block"
    assert decided(kafka, "free", "Lunch at the prize-desk?")["action"] == "allow"
    until(lambda: recorded(site, id="banned"))
    said = site.admin.get(f"/v1/decisions/{banned['decision_id']}/statement").json()
    assert (said["contractual_grounds"], said["missing"]) == ([RULE["policy_text"]], [])
