"""What a person is asked about an item."""

from holue.messages import BY_RULE, IN_DOUBT, UNTRUSTED, Decision, Match
from holue_gallery.contents import text_id
from holue_gallery.policy import Kind

ABOUT_ALL = UNTRUSTED | BY_RULE | {"self_harm"}  # with one of these, every gallery is asked about


def is_settled(match: Match) -> bool:
    """Whether it is about an account that has had its case, which no later post opens again."""
    return "account_reported" in match.reasons


def is_about_account(decision: Decision, kind: Kind) -> bool:
    """Whether the match in a gallery of this kind is of the author's recent posts together.

    A verdict replaces a match's own reasons, so this goes by the decision's.
    """
    return kind == "author" and any(reason.startswith("account") for reason in decision.reasons)


def in_question(decision: Decision, whole: bool) -> list[Match]:
    """The matches that a person is asked about, the most doubtful first."""
    asked = [match for match in decision.matches if IN_DOUBT.intersection(match.reasons)]
    if whole or not asked or ABOUT_ALL.intersection(decision.reasons):
        asked = [match for match in decision.matches if not is_settled(match)]
    return sorted(asked, key=lambda match: -match.p_error)


def question(decision: Decision, whole: bool) -> str:
    """The same for two items only if one verdict means the same for both."""
    asked = {match.gallery for match in in_question(decision, whole)}
    sure = (m for m in decision.matches if IN_DOUBT.isdisjoint(m.reasons))
    stays = [(match.gallery, match.label, match.action) for match in sure]
    limits = [(rule.at_least, rule.at_most, rule.review) for rule in decision.rules]
    # These ask about a person, and not about the words that near-copies share.
    about = [decision.author] if "account" in decision.reasons else []
    about += [decision.decision_id] if "self_harm" in decision.reasons else []
    return text_id(repr([sorted(asked), sorted(stays, key=str), *limits, *about]))[:12]
