"""What a change of settings means for items, in plain words."""

from holue_gallery.policy import WORDING, ClassPolicy, Policy

DONE = {"allow": "allowed", "flag": "flagged", "block": "blocked"}
SETTINGS = {
    "fpir": "Up to {new:.3g}% of ordinary texts may match by mistake, in place of {old:.3g}%",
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
    if old.share_setting != new.share_setting:
        found.append(f"The share of traffic in no class is {_share(new)}, and was {_share(old)}")
    changed = [name for name, each in new.classes.items() if each != old.classes.get(name)]
    for name in changed[:LISTED]:
        was, now = old.classes.get(name), new.classes[name]
        if not was or _fate(was) != _fate(now):
            found.append(f"Matches of {name} are {_fate(now)}")
            found[-1] += f", in place of {_fate(was)}" if was else ""
        for field in WORDING:
            if (words := getattr(now, field)) != getattr(was, field, ""):
                what = f"{field.replace('_', ' ')} of {name}"
                found.append(f"“{words}” is the {what}" if words else f"The {what} is removed")
    if len(changed) > LISTED:
        found.append(f"{len(changed) - LISTED:,} more classes are new or changed")
    if gone := sorted(old.classes.keys() - new.classes.keys()):
        more = f" and {len(gone) - LISTED:,} more" * (len(gone) > LISTED)
        found.append(f"Nothing matches {', '.join(gone[:LISTED])}{more} any longer")
    return found


def _written(value: float | str) -> float | str:
    return DONE.get(value, value) if isinstance(value, str) else 100 * value


def _share(policy: Policy) -> str:
    if policy.share_setting == "auto":
        return "left to holue"
    return f"set to {100 * policy.unknown_share:.3g}%"


def _fate(settings: ClassPolicy) -> str:
    if settings.shadow:
        return "only reported (a shadow does not act)"
    return DONE[settings.action] + " and always reviewed" * settings.always_review
