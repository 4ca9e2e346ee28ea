"""What a change of settings means for items, in plain words."""

from holue_gallery.policy import ClassPolicy, Policy

DONE = {"allow": "allowed", "flag": "flagged", "block": "blocked"}
SETTINGS = {
    "fpir": "Up to {new:.3g}% of ordinary texts may match by mistake, in place of {old:.3g}%",
    "unknown_share": "{new:.3g}% of traffic is presumed to be in no class, in place of {old:.3g}%",
    "review_above": "Review begins at a {new:.3g}% chance of error, in place of {old:.3g}%",
    "review_on": "A wrong {new} counts as an error, in place of a wrong {old}",
    "unknown_action": "Every text that matches no class is {new}, in place of {old}",
}
LISTED = 20  # classes


def consequences(old: Policy, new: Policy) -> list[str]:
    found = [
        sentence.format(old=_written(getattr(old, name)), new=_written(getattr(new, name)))
        for name, sentence in SETTINGS.items()
        if getattr(old, name) != getattr(new, name)
    ]
    changed = [name for name, each in new.classes.items() if each != old.classes.get(name)]
    for name in changed[:LISTED]:
        before = f", in place of {_fate(old.classes[name])}" if name in old.classes else ""
        found.append(f"Matches of {name} are {_fate(new.classes[name])}{before}")
    if len(changed) > LISTED:
        found.append(f"{len(changed) - LISTED:,} more classes are new or changed")
    if gone := sorted(old.classes.keys() - new.classes.keys()):
        more = f" and {len(gone) - LISTED:,} more" * (len(gone) > LISTED)
        found.append(f"Nothing matches {', '.join(gone[:LISTED])}{more} any longer")
    return found


def _written(value: float | str) -> float | str:
    return DONE.get(value, value) if isinstance(value, str) else 100 * value


def _fate(settings: ClassPolicy) -> str:
    if settings.shadow:
        return "only reported (a shadow does not act)"
    return DONE[settings.action] + " and always reviewed" * settings.always_review
