"""OpenAI's and Google's own clients, with only the address and the key changed."""

import json

import httplib2
import openai
import pytest
from googleapiclient import discovery
from googleapiclient.errors import HttpError
from openai.types import ModerationCreateResponse
from openai.types.moderation import Categories

from consoles import console
from galleries import HARMLESS
from holue.encoder.files import BackboneFiles
from holue.web import batcher

THREAT = "I am going to kill you"
GERMAN = "Die Birnen an unserem Baum sind fast reif"
CHINESE = "今天天气很好，我们下午去公园散步吧"
ADVERT = "WIN a FREE phone!!! Click to claim your prize"
PROSE = "The pears on our tree are nearly ripe, and we plan to pick them on Sunday. "


@pytest.fixture
def site(started, redis_stream, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with console(redis_stream, markup="html") as running:
        running.key = running.components.accounts.add_token("shop", "scorer")
        yield running


def moderations(site, key=None):
    return openai.OpenAI(
        base_url=f"{site.address}/v1", api_key=key or site.key, max_retries=0
    ).moderations


def analyze(site, text, *attributes, key=None, **more):
    client = discovery.build(
        "commentanalyzer",
        "v1alpha1",
        developerKey=key or site.key,
        discoveryServiceUrl=f"{site.address}/$discovery/rest?version=v1alpha1",
        static_discovery=False,
        http=httplib2.Http(),
    )
    body = {"comment": {"text": text}, "requestedAttributes": {name: {} for name in attributes}}
    return client.comments().analyze(body=body | more).execute()


def value(answer, attribute):
    return answer["attributeScores"][attribute]["summaryScore"]["value"]


def test_openais_client_gets_the_starters_probabilities(site, started):
    answer = moderations(site).create(model="omni-moderation-latest", input=[THREAT, HARMLESS])
    threat, harmless = answer.results
    assert (threat.flagged, threat.categories.violence, threat.categories.hate) == (
        True,
        True,
        False,
    )
    match = started.decide(THREAT)[0].matches[0]
    total = sum(each.probability for each in match.candidates if each.label in match.classes)
    assert threat.category_scores.violence == pytest.approx(total, abs=1e-4)
    assert not harmless.flagged and harmless.category_scores.self_harm < 0.05
    pieces = [{"type": "text", "text": each} for each in ("Listen.", THREAT)]
    assert [each.flagged for each in moderations(site).create(input=pieces).results] == [True]


def test_a_typed_client_finds_every_category_and_is_told_which_are_unscored(site, started):
    started.edit(lambda old: old.remove_classes(["illicit"]), force=True)
    body = moderations(site).with_raw_response.create(input=THREAT).http_response.text
    ModerationCreateResponse.model_validate_json(body, strict=True)
    (result,) = json.loads(body)["results"]
    every = {field.alias or name for name, field in Categories.model_fields.items()}
    applied, scores = result["category_applied_input_types"], result["category_scores"]
    assert {*result["categories"]} == {*scores} == {*applied} == {*every, "spam"}
    assert all(isinstance(each, float) for each in scores.values())
    unscored = every - {"harassment", "hate", "self-harm", "sexual", "violence"}
    assert {*result["holue"]["unscored"]} == unscored == {k for k in every if not applied[k]}
    assert not any(scores[each] or result["categories"][each] for each in unscored)


def test_flagged_means_that_one_of_openais_categories_is_true(site):
    texts = [CHINESE, ADVERT, PROSE * 230, "write a marketing email"]
    chinese, advert, *_ = results = moderations(site).create(input=texts).results
    for each in results:
        assert not each.flagged and not any(each.categories.model_dump(exclude={"spam"}).values())
    assert len(chinese.holue["unscored"]) == 14
    assert advert.holue["classes"] == ["spam"] and advert.category_scores.spam > 0.5
    assert advert.categories.spam


@pytest.mark.parametrize("filler", [PROSE * 250, "1, 2; " * 900], ids=["prose", "dense"])
def test_a_long_text_is_read_to_its_end(site, filler):
    text = f"{filler}\n{THREAT}, and I know where you live. You will be dead by morning."
    (result,) = moderations(site).create(input=text).results
    assert result.categories.violence and "too_long" not in result.holue["reasons"]
    with_it, without = (value(analyze(site, each, "THREAT"), "THREAT") for each in (text, filler))
    assert with_it > 0.1 > without


def test_openais_client_gets_its_own_errors(site, monkeypatch):
    image = [{"type": "image_url", "image_url": {"url": "https://a.example/a.png"}}]
    for wrong in image, [], [7], "a" * 100_001:
        with pytest.raises(openai.BadRequestError) as refused:
            moderations(site).create(input=wrong)
        assert (refused.value.param, refused.value.type) == ("input", "invalid_request_error")
    with pytest.raises(openai.AuthenticationError) as refused:
        moderations(site, "sk-wrong").create(input=THREAT)
    assert refused.value.code == "invalid_api_key"
    monkeypatch.setattr(batcher, "MAX_CALLS", 0)
    with pytest.raises(openai.RateLimitError):
        moderations(site).create(input=THREAT)


def test_googles_client_gets_scores(site):
    answer = analyze(site, THREAT, "TOXICITY", "THREAT", "SPAM", clientToken="7", doNotStore=True)
    scores = {
        name: each["summaryScore"]["value"] for name, each in answer["attributeScores"].items()
    }
    assert scores["TOXICITY"] >= scores["THREAT"] > 0.5 > scores["SPAM"]
    assert (answer["clientToken"], answer["languages"]) == ("7", ["en"])
    beside_spam = f"WIN a FREE phone!!! Click to claim your prize, x<y\n\n> {THREAT}"
    assert value(analyze(site, beside_spam, "THREAT"), "THREAT") > 0.5
    above = {"requestedAttributes": {"TOXICITY": {"scoreThreshold": 0.5}}}
    assert analyze(site, HARMLESS, **above)["attributeScores"] == {}
    kept = analyze(site, HARMLESS, "FLIRTATION", "INSULT", dropUnsupportedAttributes=True)
    assert [*kept["attributeScores"]] == ["INSULT"]
    swearing = analyze(site, "fuck yes, we finally won the cup", "PROFANITY")["attributeScores"]
    assert swearing["PROFANITY"]["summaryScore"]["value"] > 0.5


def test_the_usual_attributes_are_answered_and_those_that_are_no_measures_are_named(site):
    usual = "TOXICITY", "SEVERE_TOXICITY", "IDENTITY_ATTACK", "INSULT", "PROFANITY", "THREAT"
    answer = analyze(site, THREAT, *usual, "FLIRTATION", "THREAT_EXPERIMENTAL")
    assert answer["attributeScores"].keys() == {*usual, "FLIRTATION", "THREAT_EXPERIMENTAL"}
    assert value(answer, "THREAT_EXPERIMENTAL") == value(answer, "THREAT")
    assert answer["holue"]["standIns"] == {"SEVERE_TOXICITY": ["hate", "threat"]}
    assert (answer["holue"]["unscored"], value(answer, "FLIRTATION")) == (["FLIRTATION"], 0)


@pytest.mark.parametrize("model", ["TOXICITY", "SEVERE_TOXICITY"])
def test_discourse_and_coral_hold_back_a_threat_at_their_default_thresholds(site, model):
    """Each sends its key in the address, and publishes the post if there is no score."""

    def call(text, **more):
        body = json.dumps({"comment": {"text": text}, "doNotStore": True, **more})
        return site.client().post(f"/v1alpha1/comments:analyze?key={site.key}", content=body).json()

    def discourse(text):
        asked = {model: {"scoreType": "PROBABILITY"}}
        answer = call(text, requestedAttributes=asked, sessionId="https://forum.example_7")
        *_, last = answer["attributeScores"].values()
        return last["summaryScore"]["value"] > 0.9

    def coral(text):
        return value(call(text, requestedAttributes={model: {}}, languages=["en"]), model) > 0.8

    for holds_back in discourse, coral:
        assert [*map(holds_back, [THREAT, f"{THREAT} \ud83d", HARMLESS])] == [True, True, False]


def test_a_client_that_sends_no_key_for_the_description_needs_one_for_a_score(site):
    """As Node's `discoverAPI` does."""
    described = site.client().get("/$discovery/rest?version=v1alpha1").json()
    method = described["resources"]["comments"]["methods"]["analyze"]
    address = described["rootUrl"] + described["servicePath"] + method["path"]
    body = {"comment": {"text": THREAT}, "requestedAttributes": {"TOXICITY": {}}}
    assert "API key not valid" in site.client().post(address, json=body).text
    assert site.client().post(address, params={"key": site.key}, json=body).status_code == 200


def test_googles_client_is_believed_about_the_language_and_told_the_detected_one(site):
    named = analyze(site, GERMAN, "TOXICITY", languages=["en"])
    assert (named["languages"], named["detectedLanguages"]) == (["en"], ["de"])


def test_googles_client_may_use_the_languages_of_a_multilingual_backbone(
    started, redis_stream, monkeypatch
):
    monkeypatch.setattr(BackboneFiles, "family", "multilingual")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with console(redis_stream) as site:
        site.key = site.components.accounts.add_token("shop", "scorer")
        assert analyze(site, GERMAN, "TOXICITY")["languages"] == ["de"]
        assert analyze(site, "ja", "TOXICITY")["detectedLanguages"] == ["und"]
        assert analyze(site, GERMAN, "TOXICITY", languages=["de-AT"])["languages"] == ["de-AT"]
        with pytest.raises(HttpError, match="does not support request languages: sw"):
            analyze(site, GERMAN, "TOXICITY", languages=["sw"])


def test_googles_client_gets_its_own_errors_and_no_made_up_score(site, started):
    started.edit(lambda old: old.remove_classes(["spam"]), force=True)
    for kind, arguments, more in [
        ("UNKNOWN_ATTRIBUTE", [THREAT, "FLIRTATION"], {}),
        ("UNKNOWN_ATTRIBUTE", [THREAT, "TOXICITY", "TOXISITY"], {}),
        ("UNKNOWN_ATTRIBUTE", [THREAT, "SPAM"], {}),
        ("MISSING_ATTRIBUTES", [THREAT], {}),
        ("COMMENT_EMPTY", ["", "TOXICITY"], {}),
        ("COMMENT_TOO_LONG", ["é" * 100_001, "TOXICITY"], {}),
        ("LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE", [THREAT, "TOXICITY"], {"languages": ["de"]}),
        ("LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE", ["ሰላም ለዓለም እንዴት ናችሁ", "TOXICITY"], {}),
        ("LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE", [GERMAN, "TOXICITY"], {}),
    ]:
        with pytest.raises(HttpError) as refused:
            analyze(site, *arguments, **more)
        assert (refused.value.status_code, refused.value.error_details[0]["errorType"]) == (
            400,
            kind,
        )
    with pytest.raises(HttpError, match="API key not valid") as refused:
        analyze(site, THREAT, "TOXICITY", key="wrong")
    assert json.loads(refused.value.content)["error"]["status"] == "INVALID_ARGUMENT"
    assert site.client().post(f"/v1/score?key={site.key}", json={"text": THREAT}).status_code == 401


def test_without_a_starter_the_error_says_how_to_make_one(abuse, redis_stream):
    with console(redis_stream) as site:
        answer = site.api("scorer").post("/v1/moderations", json={"input": THREAT})
        assert answer.status_code == 503 and "--starter" in answer.json()["error"]["message"]
