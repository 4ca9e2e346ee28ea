"""Perspective's `comments:analyze`, answered from the starter's classes."""

from typing import Any, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from starlette.concurrency import run_in_threadpool

from holue.encoder.languages import reads
from holue.web.api.scoring import parse_body, read_body
from holue.web.api.starter_scores import (
    LONGEST_TEXT,
    TextScores,
    score_texts,
    scored_classes,
    starter_gallery,
)
from holue.web.dialects import Refusal
from holue.web.guard import Anyone
from holue.web.site import Site
from holue_gallery.policy import PROFANITY

router = APIRouter(tags=["other services' calls"])
PATH = "v1alpha1/comments:analyze"
ATTRIBUTES = {
    "TOXICITY": {"harassment", "hate", "threat", "sexual"},
    "INSULT": {"harassment"},
    "IDENTITY_ATTACK": {"hate"},
    "THREAT": {"threat"},
    "SEXUALLY_EXPLICIT": {"sexual"},
    "SPAM": {"spam"},
    "PROFANITY": {PROFANITY},
}
# holue has no measure of these. Clients act on them alone, so the nearest classes stand in.
STAND_INS = {"SEVERE_TOXICITY": {"hate", "threat"}, "OBSCENE": {PROFANITY}}
UNSCORED = {
    "ATTACK_ON_AUTHOR", "ATTACK_ON_COMMENTER", "FLIRTATION", "INCOHERENT", "INFLAMMATORY",
    "LIKELY_TO_REJECT", "UNSUBSTANTIAL",
}  # fmt: skip
ERROR = "type.googleapis.com/google.commentanalyzer.v1alpha1.Error"


class _Message(BaseModel):
    """Google takes both spellings of a name. Fields that change no score here are ignored."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class _Comment(_Message):
    text: str = ""
    type: Literal["PLAIN_TEXT", "TEXT_TYPE_UNSPECIFIED"] | None = None


class _Attribute(_Message):
    score_type: Literal["PROBABILITY", "SCORE_TYPE_UNSPECIFIED"] | None = None
    score_threshold: float | None = None


class _Analysis(_Message):
    comment: _Comment = Field(default_factory=_Comment)
    requested_attributes: dict[str, _Attribute | None] = {}
    languages: list[str] | str | None = None
    client_token: str | None = None
    drop_unsupported_attributes: bool = False

    @property
    def named_languages(self) -> list[str]:
        return [self.languages] if isinstance(self.languages, str) else self.languages or []


BODY = {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}


@router.post(f"/{PATH}", openapi_extra={"requestBody": BODY})
async def analyze_comment(request: Request, site: Site, _: Anyone) -> dict[str, Any]:
    """As Perspective's call. The token may also be the parameter `key`."""
    body = await read_body(request, site)
    found = await run_in_threadpool(parse_body, body)
    if not isinstance(found, dict):
        raise Refusal("The body is not a JSON object.")
    analysis = await run_in_threadpool(_Analysis.model_validate, found)
    starter = await run_in_threadpool(starter_gallery, site)
    family = site.scorer.encoder.files.family
    _check_comment(analysis, family)
    attributes = _attributes(analysis, scored_classes(starter))
    (scores,) = await score_texts(request, site, len(body), [analysis.comment.text], starter)

    decision = scores.decision
    detected = decision.language or "und"
    # As at Perspective, a caller who names the language is believed.
    believed = analysis.named_languages and "unknown_tokens" not in decision.reasons
    if scores.is_unread and not believed:
        raise _unsupported_language(analysis, detected)
    scored_as = "en" if family == "english" else detected
    answer: dict[str, Any] = {
        "attributeScores": _attribute_scores(analysis, attributes, scores),
        "languages": analysis.named_languages or [scored_as],
        "detectedLanguages": [detected],
        "holue": _summary(attributes, scores),
    }
    if analysis.client_token:
        answer["clientToken"] = analysis.client_token
    return answer


@router.get("/$discovery/rest", include_in_schema=False)
async def discovery(request: Request) -> dict[str, Any]:
    """What Google's clients build themselves from. Node's asks for it without a key."""
    message = {"$ref": "Message"}
    analyze = {"id": "commentanalyzer.comments.analyze", "path": PATH, "httpMethod": "POST"}
    analyze_ = analyze | {
        "parameters": {},
        "parameterOrder": [],
        "request": message,
        "response": message,
    }
    return {
        "kind": "discovery#restDescription",
        "discoveryVersion": "v1",
        "id": "commentanalyzer:v1alpha1",
        "name": "commentanalyzer",
        "version": "v1alpha1",
        "protocol": "rest",
        "rootUrl": str(request.base_url),
        "baseUrl": str(request.base_url),
        "servicePath": "",
        "parameters": {"key": {"type": "string", "location": "query"}},
        "schemas": {"Message": {"id": "Message", "type": "object"}},
        "resources": {"comments": {"methods": {"analyze": analyze_}}},
    }


def _check_comment(analysis: _Analysis, family: str | None) -> None:
    text = analysis.comment.text
    if not text.strip():
        raise _refusal("COMMENT_EMPTY", "Comment must be non-empty.")
    if len(text) > LONGEST_TEXT:
        raise _refusal("COMMENT_TOO_LONG", f"Comment text has over {LONGEST_TEXT} characters.")
    for language in analysis.named_languages:
        if not reads(family, language.lower().partition("-")[0]):
            raise _unsupported_language(analysis, language[:35])


def _attributes(analysis: _Analysis, classes: set[str]) -> dict[str, set[str]]:
    """The attributes to answer, each with its classes. One that has none is unscored.

    A call for unscored ones alone is refused, or its caller would never learn that it is blind.
    """
    offered = {name: needs for name, needs in (ATTRIBUTES | STAND_INS).items() if needs <= classes}
    asked = {name: offered.get(_plain(name), set()) for name in analysis.requested_attributes}
    if analysis.drop_unsupported_attributes:
        return {name: needs for name, needs in asked.items() if needs}
    if not asked:
        raise _refusal("MISSING_ATTRIBUTES", "Missing requested_attributes")
    known = {*ATTRIBUTES, *STAND_INS, *UNSCORED}
    for name in asked:
        if _plain(name) not in known or not any(asked.values()):
            detail = f"Unknown requested attribute: {name[:64]}. holue scores {', '.join(offered)}."
            raise _refusal("UNKNOWN_ATTRIBUTE", detail)
    return asked


def _plain(attribute: str) -> str:
    """Perspective has several models for some, such as TOXICITY@6 and TOXICITY_EXPERIMENTAL."""
    return attribute.partition("@")[0].removesuffix("_EXPERIMENTAL")


def _attribute_scores(
    analysis: _Analysis, attributes: dict[str, set[str]], scores: TextScores
) -> dict[str, Any]:
    found, end = {}, len(analysis.comment.text.encode("utf-16-le")) // 2
    for name, classes in attributes.items():
        options = analysis.requested_attributes[name] or _Attribute()
        value = scores.probability(classes) if classes else 0.0
        if value >= (options.score_threshold or 0):
            score = {"value": value, "type": "PROBABILITY"}
            spans = [{"begin": 0, "end": end, "score": score}]
            found[name] = {"spanScores": spans, "summaryScore": score}
    return found


def _summary(attributes: dict[str, set[str]], scores: TextScores) -> dict[str, Any]:
    """Says which of the scores are not measures of their attributes."""
    return {
        "unscored": [name for name, classes in attributes.items() if not classes],
        "standIns": {
            name: sorted(classes)
            for name, classes in attributes.items()
            if classes and _plain(name) in STAND_INS
        },
        "reasons": scores.decision.reasons,
    }


def _unsupported_language(analysis: _Analysis, language: str) -> Refusal:
    name = next(iter(analysis.requested_attributes), "TOXICITY")
    return _refusal(
        "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE",
        f"Attribute {name} does not support request languages: {language}",
        languageNotSupportedByAttributeError={"detectedLanguages": [language], "attribute": name},
    )


def _refusal(kind: str, detail: str, **more: Any) -> Refusal:
    return Refusal(detail, details=[{"@type": ERROR, "errorType": kind, **more}])
