"""Applies admins' rules to a batch, and counts those that fail."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from more_itertools import flatten

from holue.messages import AppliedRule, Item
from holue.pipeline.table import Table
from holue.telemetry.logs import where
from holue.telemetry.metrics import Metrics
from holue.text.markup import Markup

if TYPE_CHECKING:  # CEL is imported only once there are rules
    from holue.rules.ruleset import RuleSet

log = logging.getLogger(__name__)


class Ruling:
    def __init__(self, markup: Markup, metrics: Metrics) -> None:
        self._markup, self._metrics = markup, metrics
        self._counted: RuleSet | None = None

    def apply(self, rules: "RuleSet | None", table: Table) -> Table:
        if not rules or not rules.definitions.rules:
            return table
        with self._metrics.timing("rules"):
            applied = rules.apply_to_batch(table.items, table.posts)
        self._count_failures(rules, applied)
        return replace(table, rules=applied)

    def apply_unscored(self, rules: "RuleSet | None", item: Item) -> list[AppliedRule]:
        """To an item that breaks scoring. If its markup is the cause, they see it as sent."""
        if not rules:
            return []
        markups: list[Markup] = [self._markup, "none"]
        for markup in markups:
            try:
                applied = rules.apply_unscored(item, markup)
            except Exception as error:
                log.error("the rules failed on %s: %s", item.decision_id, where(error))
            else:
                self._count_failures(rules, [applied])
                return applied
        return []

    def _count_failures(self, rules: "RuleSet", applied: Sequence[list[AppliedRule]]) -> None:
        if not rules.version:  # they are only being tried
            return
        if rules is not self._counted:  # so that each counter is there before its first failure
            self._counted = rules
            for each in rules.definitions.rules:
                self._metrics.failed_rules.labels(each.name)
        failures = Counter(rule.name for rule in flatten(applied) if rule.failed)
        for name, count in failures.items():
            self._metrics.failed_rules.labels(name).inc(count)
