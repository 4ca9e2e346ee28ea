"""What takes the place of the model's answer: a person's correction, or an empty text."""

from holue.messages import TOSS_UP, Match
from holue.standing import unreviewed
from holue_gallery.corrections import Correction
from holue_gallery.policy import SEVERITY, Policy


def apply_correction(correction: Correction, match: Match, policy: Policy) -> bool:
    """Whether it overrules the model. It vouches only for the words that a person saw."""
    theirs, ours = (SEVERITY[policy.action(each.label)] for each in (correction, match))
    if correction.new_contact:  # a harmless message with another link or number is how fraud looks
        if theirs < SEVERITY[match.action]:
            return False
        if theirs == SEVERITY["allow"]:  # the model may agree only since it has learned that text
            _doubt(match, TOSS_UP)
            return False
    reasons, p_error = ["corrected"], (1 - correction.similarity) / 2
    if correction.new_words or correction.fewer_words:
        if theirs < ours or (theirs == ours and not match.label and "uncertain" in match.reasons):
            _doubt(match, TOSS_UP * (theirs < ours))
            return False
        if theirs == SEVERITY["block"] and correction.new_words:
            if "self_harm" not in match.reasons:  # which holds the block back already
                reasons.append("buried")  # the new words may be a warning
        elif theirs > ours:
            reasons, p_error = [*reasons, "uncertain"], TOSS_UP
    settle(match, correction.label, p_error, reasons, policy)
    return True


def _doubt(match: Match, p_error: float) -> None:
    """Send the model's answer to review."""
    match.p_error = max(match.p_error, p_error)
    match.reasons = list(dict.fromkeys(["uncertain", *match.reasons]))


def settle(
    match: Match, label: str | None, p_error: float, reasons: list[str], policy: Policy
) -> None:
    """Overrule the model. Its scores stay, as evidence."""
    if p_error and p_error >= policy.review_above and "uncertain" not in reasons:
        reasons.append("uncertain")
    if label and policy.classes[label].always_review:
        reasons.append("always_review")
    # What a near-copy adds to the corrected text may be self-harm.
    if policy.never_blocks(label) or (p_error and "self_harm" in match.reasons):
        reasons.append("self_harm")
    match.label, match.action = label, unreviewed(policy.action(label), reasons)
    match.p_error, match.reasons, match.also = p_error, reasons, None
