"""OpenAI's moderation call, answered from the starter's classes."""

import uuid
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from holue.web.api.scoring import MAX_ITEMS, parse_body, read_body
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
from holue_gallery.policy import Action

router = APIRouter(prefix="/v1", tags=["other services' calls"])
# Each of OpenAI's categories, with the starter's class for it. Typed clients need all of them.
OPENAIS = {
    "harassment": "harassment",
    "harassment/threatening": None,
    "hate": "hate",
    "hate/threatening": None,
    "illicit": "illicit",
    "illicit/violent": None,
    "self-harm": "self_harm",
    "self-harm/instructions": None,
    "self-harm/intent": None,
    "sexual": "sexual",
    "sexual/minors": None,
    "violence": "threat",
    "violence/graphic": None,
}
CATEGORIES = OPENAIS | {"spam": "spam"}
SHAPE = "input must be a string, an array of strings, or an array of objects of the type text"
INPUT = {"anyOf": [{"type": "string"}, {"type": "array", "maxItems": MAX_ITEMS, "items": {}}]}
SCHEMA = {
    "type": "object",
    "required": ["input"],
    "properties": {"input": INPUT, "model": {"type": "string"}},
}


class Summary(BaseModel):
    action: Action
    p_error: float
    reasons: list[str]
    classes: list[str] = Field(description="All that the text is in, such as spam, or your own.")
    unscored: list[str] = Field(description="The categories whose 0 and false mean nothing.")


class Moderation(BaseModel):
    flagged: bool = Field(description="Whether any of OpenAI's categories is true. Spam is none.")
    categories: dict[str, bool]
    category_scores: dict[str, float]
    category_applied_input_types: dict[str, list[Literal["text"]]]
    holue: Annotated[Summary, Field(description="From holue's own decision.")]


class Moderations(BaseModel):
    id: str
    model: str
    results: list[Moderation]


@router.post(
    "/moderations",
    openapi_extra={
        "requestBody": {"required": True, "content": {"application/json": {"schema": SCHEMA}}}
    },
)
async def moderations(request: Request, site: Site, _: Anyone) -> Moderations:
    """As OpenAI's call. `holue.unscored` names the categories that holue has no score for."""
    body = await read_body(request, site)
    found = await run_in_threadpool(parse_body, body)
    if not isinstance(found, dict):
        raise Refusal("the body is not a JSON object")
    texts = _texts(found.get("input"))
    starter = await run_in_threadpool(starter_gallery, site, found.get("model"))
    scores = await score_texts(request, site, len(body), texts, starter)
    match = scores[0].decision.matches[0]
    return Moderations(
        id=f"modr-{uuid.uuid4().hex}",
        model=f"holue-{match.gallery}-{match.version}",
        results=[_moderation(each, scored_classes(starter)) for each in scores],
    )


def _texts(given: Any) -> list[str]:
    """An array of strings is several inputs, and an array of objects is the pieces of one."""
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list) or not 0 < len(texts) <= MAX_ITEMS:
        raise Refusal(f"{SHAPE}, with 1 to {MAX_ITEMS:,} of them", param="input")
    if all(isinstance(each, dict) for each in texts):
        if any(each.get("type") == "image_url" for each in texts):
            raise Refusal("holue cannot score images", param="input", code="unsupported_value")
        pieces: list[Any] = [
            each.get("text") if each.get("type") == "text" else None for each in texts
        ]
        texts = ["\n".join(pieces)] if all(isinstance(each, str) for each in pieces) else [None]
    if not all(isinstance(each, str) for each in texts):
        raise Refusal(SHAPE, param="input")
    if any(len(each) > LONGEST_TEXT for each in texts):
        detail = f"an input has over {LONGEST_TEXT:,} characters"
        raise Refusal(detail, param="input", code="string_above_max_length")
    return texts


def _moderation(scores: TextScores, classes: set[str]) -> Moderation:
    measured = set() if scores.is_unread else classes
    probabilities = {
        category: scores.probability([name])
        for category, name in CATEGORIES.items()
        if name and name in measured
    }
    found, decision = scores.classes, scores.decision
    categories = {category: name in found for category, name in CATEGORIES.items()}
    return Moderation(
        flagged=any(categories[each] for each in OPENAIS),
        categories=categories,
        category_scores={each: probabilities.get(each, 0) for each in CATEGORIES},
        # As at OpenAI, a category that was applied to no input has the score 0.
        category_applied_input_types={
            each: ["text"] if each in probabilities else [] for each in CATEGORIES
        },
        holue=Summary(
            action=decision.action,
            p_error=decision.p_error,
            reasons=decision.reasons,
            classes=sorted(found),
            unscored=[each for each in CATEGORIES if each not in probabilities],
        ),
    )
