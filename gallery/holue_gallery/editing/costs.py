"""The recall that an edit costs each class, and why."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from holue_gallery.editing.consequences import DONE
from holue_gallery.policy import Action
from holue_gallery.report import ClassReport, Report

NOISE = 0.02  # of recall: two fits of nearly the same texts may differ by less
HARM = 0.3  # of recall: from there, an edit is refused
LOST_EXAMPLES = 3  # so that one example's luck is neither
LISTED = 20  # classes

ActionOf = Callable[[str | None], Action]  # of a class, or of no class


class Costs(NamedTuple):
    """A sentence for each class whose recall falls, the largest fall first."""

    harms: list[str]  # which stop an edit that is not forced
    others: list[str]


def recall_costs(
    before: Report | None, after: Report | None, protected: Collection[str], action: ActionOf
) -> Costs:
    """Only a `protected` class can be harmed, and only once the gallery has its own background."""
    if not (before and after):
        return Costs([], [])
    common = sorted(before.classes.keys() & after.classes.keys())
    losses = {name: _loss(before.classes[name], after.classes[name]) for name in common}
    fallen = sorted((name for name in common if losses[name]), key=lambda name: -losses[name])
    guarded = set() if before.stand_in else set(protected)
    harmed = [name for name in fallen if name in guarded and losses[name] >= HARM - 1e-6]
    others = [name for name in fallen if name not in harmed]
    lines = [_sentence(name, before, after, action) for name in others[:LISTED]]
    if rest := others[LISTED:]:
        lines.append(f"Recall also falls, by less, for {', '.join(rest)}")
    return Costs([_sentence(name, before, after, action) for name in harmed], lines)


def _loss(old: ClassReport, new: ClassReport) -> float:
    """Of recall, or 0 if that is within the noise."""
    if old.recall is None or new.recall is None:
        return 0
    loss = old.recall - new.recall
    count = new.examples if new.campaign else new.distinct
    return loss if loss >= NOISE and round(loss * count) >= LOST_EXAMPLES else 0


def _sentence(name: str, before: Report, after: Report, action: ActionOf) -> str:
    """Recall is lost to another class, which may well act on the texts too, or to none."""
    old, new = before.classes[name], after.classes[name]
    loss = _loss(old, new)
    missed = min(max(new.missed - old.missed, 0), loss)
    causes = []
    if loss - missed >= NOISE / 2:
        causes.append(_taken(name, old, new, loss - missed, action))
    if missed >= NOISE / 2:
        fate, cause = DONE[action(None)], _why_missed(name, before, after)
        causes.append(f"{missed:.0%} more of its examples match nothing and are {fate}, as {cause}")
    change = f"{name}'s recall would fall from {old.recall:.2f} to {new.recall:.2f}"
    return f"{change}: {'; '.join(causes)}"


def _taken(name: str, old: ClassReport, new: ClassReport, share: float, action: ActionOf) -> str:
    gain = new.taken - old.taken * (old.taken_by == new.taken_by)
    if not new.taken_by or gain < share / 2:
        return f"other classes take {share:.0%} more of its examples, and their actions apply"
    own, theirs = DONE[action(name)], DONE[action(new.taken_by)]
    fate = f"still {own}" if own == theirs else f"{theirs} in place of {own}"
    return f"{new.taken_by} takes {new.taken:.0%} of its examples, which are {fate}"


def _why_missed(name: str, before: Report, after: Report) -> str:
    old, new = before.classes[name], after.classes[name]
    if new.examples != old.examples:
        return "it is now measured on other examples"
    if after.background_distinct > 1.01 * before.background_distinct:
        return "the new background texts resemble it"
    if round(new.threshold, 2) <= round(old.threshold, 2):
        return "they score lower in the new fit"
    rise = f"its threshold goes from {old.threshold:.2f} to {new.threshold:.2f}"
    gains = {other: each.false_alarms for other, each in after.classes.items() if other != name}
    for other in gains.keys() & before.classes.keys():
        gains[other] -= before.classes[other].false_alarms
    widest = max(gains, key=lambda other: gains[other], default=None)
    if widest and gains[widest] >= NOISE / 10:
        return f"{widest} resembles ordinary traffic, so {rise}"
    return rise
