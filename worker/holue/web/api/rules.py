"""Reading, trying and changing the rules."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from holue.messages import AppliedRule, Item, Time, bounded
from holue.rules.definitions import Definitions
from holue.rules.ruleset import RuleSet
from holue.rules.store import RuleStore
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


class NewRules(Body):
    definitions: Definitions
    seen_version: int | None = Field(None, description="Refuse them if this is not the latest.")


class TriedItem(Body):
    text: str
    author: str | None = None
    context: Any = None


class Trial(Body):
    items: list[TriedItem] = Field(max_length=MAX_TRIED)
    definitions: Definitions | None = Field(None, description="In place of the live ones.")


class Tried(BaseModel):
    rules: list[AppliedRule]
    failures: dict[str, str] = Field(description="By rule: why its condition failed.")
    at_least: Action
    at_most: Action


@on_own_threads("reports", router.get(""))
def read_rules(site: Site, _: Admin, version: Annotated[int | None, Query(ge=1)] = None) -> Version:
    latest, _mark = (store := RuleStore(site.redis)).head()
    if not (version := version or latest):
        return Version(version=0, latest=0, at=None, definitions=Definitions())
    stored = store.load(version)
    return Version(version=version, latest=latest, at=stored.at, definitions=stored.definitions)


@on_own_threads("reports", router.put(""))
def publish_rules(site: Site, user: Admin, new: NewRules) -> dict[str, int]:
    """Put these rules and lists in place of the present ones."""
    _checked(site, new.definitions)
    version = RuleStore(site.redis).publish(new.definitions, new.seen_version)
    site.queue.log.write(f"published version {version} of the rules", user.name, id="")
    return {"version": version}


@on_own_threads("reports", router.post("/try"))
def try_rules(site: Site, user: Admin, trial: Trial) -> list[Tried]:
    """Which rules act on each item. Nothing is scored or changed."""
    rules, results = _checked(site, trial.definitions or read_rules(site, user).definitions), []
    for each in trial.items:
        item = Item(
            "", "", datetime.now(UTC), [each.text], context=each.context, author=each.author
        )
        found = [*rules.explain(item, read_post(item, site.settings.markup))]
        applied, failures = [rule for rule, _ in found], {r.name: why for r, why in found if why}
        least, most = bounded("allow", applied), bounded("block", applied)
        results.append(Tried(rules=applied, failures=failures, at_least=least, at_most=most))
    return results


def _checked(site: Site, definitions: Definitions) -> RuleSet:
    definitions.require_galleries(site.store.names())
    return RuleSet(definitions, 0, site.scorer.watcher.rules)
