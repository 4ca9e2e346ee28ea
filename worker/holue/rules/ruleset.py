"""One version of the rules, ready to be applied to items."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from more_itertools import flatten

from holue.messages import AppliedRule, Item
from holue.rules.conditions import Conditions, ItemSize
from holue.rules.costs import SCALAR, Size
from holue.rules.definitions import Definitions, ListKind, Rule, canonical_entries
from holue.rules.domains import Domains
from holue.rules.phones import Phones
from holue.rules.phrases import Phrases
from holue.rules.reading import Seen, read_all, seen_in
from holue.text.markup import Markup
from holue.text.posts import Post, Posts

EFFECTS = {"exempt", "review", "at_least", "at_most", "galleries"}
Acting = tuple[AppliedRule, str | None]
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
        read = self._conditions.variables
        self._asked = [name for name in self._lists if f"lists.{name}" in read]

    @classmethod
    def proposed(
        cls, definitions: Definitions, galleries: Collection[str], live: "RuleSet | None" = None
    ) -> "RuleSet":
        """Rules that are yet to be published, which must pass more checks than stored ones."""
        definitions.require_galleries(galleries)
        rules = cls(definitions, 0, live)
        rules._conditions.check()
        return rules

    def apply(self, item: Item, post: Post) -> list[AppliedRule]:
        return [rule for rule, _ in self.explain(item, post)]

    def apply_to_batch(self, items: Sequence[Item], posts: Posts) -> list[list[AppliedRule]]:
        """For each item, the rules that act. Items may share a list, so none may be changed."""
        return self.apply_to_each(items, [seen_in(item, posts[n]) for n, item in enumerate(items)])

    def apply_unscored(self, item: Item, markup: Markup) -> list[AppliedRule]:
        """For an item that scoring could not read."""
        return self.apply_to_each([item], [read_all(item, markup)])[0]

    def apply_to_each(self, items: Sequence[Item], seen: Sequence[Seen]) -> list[list[AppliedRule]]:
        return [[rule for rule, _ in self._acting(each)] for each in self._variables(items, seen)]

    def explain(self, item: Item, post: Post) -> Iterator[Acting]:
        """Each rule that acts, with the cause if it failed."""
        return self._acting(*self._variables([item], [seen_in(item, post)]))

    def _acting(self, variables: dict[str, Any]) -> Iterator[Acting]:
        """None after one that exempts."""
        text, links, context = variables["text"], variables["links"], variables["context"]
        size = ItemSize(Size(len(text)), Size(sum(map(len, links)), len(links)), _size(context))
        unchosen = False
        for rule, cause in self._conditions.unless_false(variables, size):
            yield self._failed(rule) if cause else self._held(rule, unchosen), cause
            if rule.exempt and not cause:
                return
            unchosen |= bool(cause and rule.galleries)  # so every gallery scores the item

    def _held(self, rule: Rule, unchosen: bool) -> AppliedRule:
        asked = rule.model_dump(include=EFFECTS - {"galleries"} if unchosen else EFFECTS)
        if rule.exempt:
            asked["at_most"] = "allow"
        return AppliedRule(name=rule.name, version=self.version, **asked)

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

    def _variables(self, items: Sequence[Item], seen: Sequence[Seen]) -> list[dict[str, Any]]:
        plains = [each.plains for each in seen]
        linked = [each.plains + each.targets for each in seen]
        variables = [*map(_of_item, items, seen)]
        for name in self._asked:
            listed = self._lists[name]
            if isinstance(listed, Phrases):
                texts, found = plains, listed.among([*flatten(plains)])
            else:
                texts, found = linked, {*filter(listed.found_in, {*flatten(linked)})}
            for each, own in zip(variables, texts, strict=True):
                each[f"lists.{name}"] = not found.isdisjoint(own)
        return variables


def warnings_about(definitions: Definitions) -> list[str]:
    """What is allowed, and is probably a mistake."""
    read = Conditions(definitions.rules, definitions.lists).variables
    return [
        f"No rule uses the list {name}, so it has no effect. "
        f'A rule with when = "lists.{name}" would act on it.'
        for name in definitions.lists
        if f"lists.{name}" not in read
    ]


def _of_item(item: Item, seen: Seen) -> dict[str, Any]:
    values = {
        "id": item.id,
        "author": item.author or "",
        "text": seen.text,
        "links": seen.links,
        "context": {} if item.context is None else item.context,
    }
    return {name: _for_cel(value) for name, value in values.items()}


def _size(value: Any) -> Size:
    characters, entries, left = 0.0, 0, [value]
    while left:
        if isinstance(each := left.pop(), str):
            characters += len(each)
        elif isinstance(each, dict):
            entries += len(each)
            left += [*each, *each.values()]
        elif isinstance(each, list):
            entries += len(each)
            left += each
        else:
            characters += SCALAR.characters
    return Size(characters, entries)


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
