"""Reading, trying and changing the rules."""

from dataclasses import replace
from operator import not_
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from holue.messages import MAX_ID, AppliedRule, Decision, Item, Time, text_item
from holue.rules.definitions import Definitions
from holue.rules.ruleset import RuleSet, warnings_about
from holue.rules.store import RuleStore
from holue.standing import bounded
from holue.text.posts import read_post
from holue.web.api.bodies import Body
from holue.web.guard import Admin
from holue.web.site import Site, on_own_threads
from holue_gallery.policy import Action

router = APIRouter(prefix="/v1/rules", tags=["rules"])
MAX_TRIED = 100


class Version(BaseModel):
    version: int = Field(description="0 before there are any rules.")
    latest: int
    at: Time | None
    definitions: Definitions
    source: str | None = Field(None, description="The TOML that was typed, if any was.")


class Published(BaseModel):
    version: int
    warnings: list[str] = Field([], exclude_if=not_)


class NewRules(Body):
    definitions: Definitions
    seen_version: int | None = Field(None, description="Refuse them if this is not the latest.")


class TriedItem(Body):
    text: str
    author: str | None = Field(None, max_length=MAX_ID)
    context: Any = None


class Trial(Body):
    items: list[TriedItem] = Field(max_length=MAX_TRIED)
    definitions: Definitions | None = Field(None, description="In place of the live ones.")


class Tried(BaseModel):
    rules: list[AppliedRule]
    failures: dict[str, str] = Field(description="By rule: why its condition failed.")
    at_least: Action = Field(description="What the rules ask for. No rule blocks self-harm.")
    at_most: Action
    decision: Decision = Field(description="What a worker with these rules would decide.")


@on_own_threads("reports", router.get(""))
def read_rules(site: Site, _: Admin, version: Annotated[int | None, Query(ge=1)] = None) -> Version:
    latest, _mark = (store := RuleStore(site.redis)).head()
    if not (version := version or latest):
        return Version(version=0, latest=0, at=None, definitions=Definitions())
    stored = store.load(version)
    return Version(
        version=version,
        latest=latest,
        at=stored.at,
        definitions=stored.definitions,
        source=stored.source,
    )


@on_own_threads("reports", router.put(""))
def publish_rules(site: Site, user: Admin, new: NewRules) -> Published:
    """Put these rules and lists in place of the present ones."""
    return publish(site, user, new, source=None)


@on_own_threads("reports", router.post("/try"))
def try_rules(site: Site, user: Admin, trial: Trial) -> list[Tried]:
    """Which rules act on each item, and what a worker would then decide. Nothing is changed."""
    if trial.definitions:
        rules = _proposed(site, trial.definitions)
    else:
        live = read_rules(site, user)
        rules = RuleSet(live.definitions, 0, site.scorer.watcher.rules)
    items = [replace(text_item(x.text), context=x.context, author=x.author) for x in trial.items]
    decisions = site.scorer.decide(items, tried=rules)
    return [_tried(site, rules, *each) for each in zip(items, decisions, strict=True)]


def publish(site: Site, user: Admin, new: NewRules, source: str | None) -> Published:
    _proposed(site, new.definitions)
    version = RuleStore(site.redis).publish(new.definitions, new.seen_version, source)
    site.queue.log.write(f"published version {version} of the rules", user.name, id="")
    return Published(version=version, warnings=warnings_about(new.definitions))


def _proposed(site: Site, definitions: Definitions) -> RuleSet:
    return RuleSet.proposed(definitions, site.store.names(), site.scorer.watcher.rules)


def _tried(site: Site, rules: RuleSet, item: Item, decision: Decision) -> Tried:
    failures = {}
    if any(rule.failed for rule in decision.rules):  # a decision does not say why
        explained = rules.explain(item, read_post(item, site.settings.markup))
        failures = {rule.name: cause for rule, cause in explained if cause}
    return Tried(
        rules=decision.rules,
        failures=failures,
        at_least=bounded("allow", decision.rules),
        at_most=bounded("block", decision.rules),
        decision=decision,
    )
