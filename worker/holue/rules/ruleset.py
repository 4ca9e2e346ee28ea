"""One version of the rules, ready to be applied to items."""

from collections.abc import Callable, Collection, Iterator, Sequence

from holue.messages import AppliedRule, Item
from holue.rules.conditions import Conditions, Outcome
from holue.rules.definitions import Definitions, ListKind, Rule, canonical_entries
from holue.rules.domains import Domains
from holue.rules.phones import Phones
from holue.rules.phrases import Phrases
from holue.rules.reading import Visible, read_all, seen_in, seen_in_batch
from holue.text.markup import Markup
from holue.text.parts import Post
from holue.text.posts import Posts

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

    @classmethod
    def proposed(
        cls, definitions: Definitions, galleries: Collection[str], live: "RuleSet | None" = None
    ) -> "RuleSet":
        """Rules that are yet to be published, which must pass more checks than stored ones."""
        definitions.require_galleries(galleries)
        rules = cls(definitions, 0, live)
        rules._conditions.check()
        return rules

    def apply_to_batch(self, items: Sequence[Item], posts: Posts) -> list[list[AppliedRule]]:
        """For each item, the rules that act. Items may share a list, so none may be changed."""
        return self._apply(items, seen_in_batch(items, posts))

    def apply_unscored(self, item: Item, markup: Markup) -> list[AppliedRule]:
        """For an item that scoring could not read."""
        return self._apply([item], read_all(item, markup))[0]

    def apply(self, item: Item, post: Post) -> list[AppliedRule]:
        return [rule for rule, _ in self.explain(item, post)]

    def explain(self, item: Item, post: Post) -> Iterator[Acting]:
        """Each rule that acts, with the cause if it failed."""
        return self._acting(*self._outcomes([item], seen_in(item, post)))

    def _apply(self, items: Sequence[Item], seen: Visible) -> list[list[AppliedRule]]:
        outcomes = self._outcomes(items, seen)
        applied = {each: [rule for rule, _ in self._acting(each)] for each in {*outcomes}}
        return [applied[outcome] for outcome in outcomes]

    def _outcomes(self, items: Sequence[Item], seen: Visible) -> list[Outcome]:
        columns: dict[str, Sequence[object]] = {
            "id": [item.id for item in items],
            "author": [item.author or "" for item in items],
            "text": seen.texts,
            "links": seen.links,
            "context": [{} if item.context is None else item.context for item in items],
            "lists": self._lists_found(seen),
        }
        return self._conditions.outcomes(columns)

    def _lists_found(self, seen: Visible) -> list[tuple[str, ...]]:
        """For each post, the names of the lists that it has an entry of."""
        found: list[tuple[str, ...]] = [()] * len(seen.texts)
        for name in self._conditions.lists:
            listed = self._lists[name]
            rows = {*seen.plains.rows_of(listed.among(seen.plains.texts))}
            if seen.targets.texts and not isinstance(listed, Phrases):
                rows.update(seen.targets.rows_of(listed.among(seen.targets.texts)))
            for row in rows:
                found[row] += (name,)
        return found

    def _acting(self, outcome: Outcome) -> Iterator[Acting]:
        """None after one that exempts."""
        unchosen = False
        for number, cause in outcome:
            rule = self.definitions.rules[number]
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


def warnings_about(definitions: Definitions) -> list[str]:
    """What is allowed, and is probably a mistake."""
    read = Conditions(definitions.rules, definitions.lists).lists
    return [
        f"No rule uses the list {name}, so it has no effect. "
        f'A rule with when = "lists.{name}" would act on it.'
        for name in definitions.lists
        if name not in read
    ]
