"""What the platform's terms and the law say of a class or a rule."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

from redis import Redis

from holue.messages import AppliedRule, Match
from holue.records.statements import Cited
from holue.rules.store import HISTORY, RuleStore
from holue.web.site import Components
from holue_gallery.errors import Missing


def cite(site: Components, ground: Match | AppliedRule) -> Cited:
    """As it was worded for that decision. If it was not, or that is gone: as it is now."""
    read: Callable[[int | None], Cited]
    if isinstance(ground, Match):
        read = partial(_of_class, site, ground)
    else:
        read = partial(_of_rule, site, ground)
    with suppress(Missing):
        then = read(ground.version)
        if then.is_worded:
            return then
    with suppress(Missing):
        return read(None)
    return Cited()


def _of_class(site: Components, match: Match, version: int | None) -> Cited:
    if version is None:
        policy = site.policies(match.gallery)
    else:
        gallery = site.store.open(match.gallery)
        policy = gallery.policy(gallery.manifest(version))
    own = policy.classes.get(match.label or "")
    return Cited(own.policy_text, own.legal_ground, policy.kind) if own else Cited(kind=policy.kind)


def _of_rule(site: Components, rule: AppliedRule, version: int | None) -> Cited:
    latest, mark = RuleStore(site.redis).head()
    return _of_rules(site.redis, version or latest, mark).get(rule.name, Cited())


@lru_cache(HISTORY)
def _of_rules(redis: Redis, version: int, _mark: bytes) -> dict[str, Cited]:
    """Remembered until the rules next change, since a version with long lists is slow to read."""
    rules = RuleStore(redis).load(version).definitions.rules
    return {rule.name: Cited(rule.policy_text, rule.legal_ground) for rule in rules}
