"""One version of the rules, ready to be applied to items."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from more_itertools import flatten

from holue.messages import AppliedRule, Item
from holue.rules.conditions import Conditions
from holue.rules.definitions import Definitions, ListKind, Rule, canonical_entries
from holue.rules.domains import Domains
from holue.rules.phones import Phones
from holue.rules.phrases import Phrases
from holue.text.normalise import normalise
from holue.text.posts import Post
from holue.text.structure import links_in

Finder = Domains | Phones | Phrases
FINDERS: dict[ListKind, Callable[[list[str]], Finder]] = {
    "domains": Domains,
    "phones": Phones,
    "phrases": Phrases,
}


class RuleSet:
    """Raises HolueError for a condition or an entry that is wrong."""

    def __init__(
        self, definitions: Definitions, version: int, before: "RuleSet | None" = None
    ) -> None:
        """Lists that are as they were `before` are not read again."""
        self.definitions, self.version = definitions, version
        self._conditions = Conditions(definitions.rules, definitions.lists)
        self._lists: dict[str, Finder] = {
            name: before._lists[name]
            if before and before.definitions.lists.get(name) == listed
            else FINDERS[listed.kind](canonical_entries(name, listed))
            for name, listed in definitions.lists.items()
        }
        words = {*re.findall(r"\w+", " ".join(rule.when for rule in definitions.rules))}
        self._asked = [name for name in self._lists if name in words]

    def apply(self, item: Item, post: Post) -> list[AppliedRule]:
        return self.apply_to_each([item], [post])[0]

    def apply_to_each(
        self, items: Sequence[Item], posts: Sequence[Post]
    ) -> list[list[AppliedRule]]:
        return [[rule for rule, _ in self._acting(each)] for each in self._variables(items, posts)]

    def explain(self, item: Item, post: Post) -> Iterator[tuple[AppliedRule, str | None]]:
        """Each rule that acts, with the cause if it failed. None after one that exempts."""
        return self._acting(*self._variables([item], [post]))

    def _acting(self, variables: dict[str, Any]) -> Iterator[tuple[AppliedRule, str | None]]:
        unchosen = False
        for rule, cause in self._conditions.unless_false(variables):
            yield self._failed(rule) if cause else self._held(rule, unchosen), cause
            if rule.exempt and not cause:
                return
            unchosen |= bool(cause and rule.galleries)  # so every gallery scores the item

    def _held(self, rule: Rule, unchosen: bool) -> AppliedRule:
        asked = rule.model_dump(exclude={"when", "galleries"} if unchosen else {"when"})
        return AppliedRule(
            **asked | ({"at_most": "allow"} if rule.exempt else {}), version=self.version
        )

    def _failed(self, rule: Rule) -> AppliedRule:
        """It lessens nothing. If it might have been stricter, a person looks at the item."""
        raises = rule.at_least in ("flag", "block")
        return AppliedRule(
            name=rule.name,
            version=self.version,
            failed=True,
            review=raises or rule.review,
            at_least="flag" if raises else None,
        )

    def _variables(self, items: Sequence[Item], posts: Sequence[Post]) -> list[dict[str, Any]]:
        seen = [*map(_seen, posts)]
        linked = [[*a, *map(normalise, b.targets)] for a, b in zip(seen, posts, strict=True)]
        variables = [*map(_of_item, items, posts, seen)]
        for name in self._asked:
            listed = self._lists[name]
            if isinstance(listed, Phrases):
                texts, found = seen, listed.among([*flatten(seen)])
            else:
                texts, found = linked, {*filter(listed.found_in, {*flatten(linked)})}
            for each, own in zip(variables, texts, strict=True):
                each[f"lists.{name}"] = not found.isdisjoint(own)
        return variables


def _seen(post: Post) -> list[str]:
    """Normalised, with its notices and its hidden text."""
    known = {each.seen: each.plain for each in post.parts[0].passages}
    texts = (text for *_, each in post.sources for text in (each.text, each.hidden) if text)
    return [known.get(text) or normalise(text) for text in texts]


def _of_item(item: Item, post: Post, seen: list[str]) -> dict[str, Any]:
    links = [link.rstrip(".,;:!?)]'") for link in links_in(" ".join(seen))]
    links += (t for *_, each in post.sources for t in each.targets if t not in each.mentions)
    values = {
        "id": item.id,
        "author": item.author or "",
        "text": " ".join(post.parts[0].texts),
        "links": list(dict.fromkeys(links)),
        "context": {} if item.context is None else item.context,
    }
    return {name: _for_cel(value) for name, value in values.items()}


def _for_cel(value: Any) -> Any:
    """It would end a string at a NUL, and refuse a whole context for one large integer.

    A field that is null counts as missing, so that one test covers both.
    """
    if isinstance(value, str):
        return value.replace("\0", "\ufffd")
    if isinstance(value, dict):
        return {_for_cel(key): _for_cel(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [*map(_for_cel, value)]
    return str(value) if isinstance(value, int) and abs(value) >= 2**63 else value
