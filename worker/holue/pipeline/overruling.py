"""What takes the place of the model's answer: a person's correction, or an empty text."""

from collections.abc import Mapping

import numpy as np

from holue.messages import TOSS_UP
from holue.pipeline.matches import ALLOW, BLOCK, Answer, Matches
from holue.pipeline.reasons import NONE, Mask, Reason, names_of
from holue.pipeline.table import Table
from holue.standing import unreviewed
from holue.text.rendering import Role
from holue_gallery.corrections import Correction
from holue_gallery.policy import SEVERITY, Policy
from holue_gallery.storage.snapshot import Snapshot


def find_corrections(table: Table, snapshot: Snapshot) -> dict[int, Correction]:
    """By the row of a part that the gallery reads, and that has one text."""
    if not snapshot.corrections:
        return {}
    posts = table.posts
    read = range(len(posts.texts)) if snapshot.policy.reads_parts else table.wholes.tolist()
    rows = [row for row in read if len(posts.texts[row]) == 1 and posts.texts[row][0]]

    def links(number: int) -> str:
        """A footer is the same footer, whatever the post above it links to."""
        row = rows[number]
        return "" if posts.role[row] == Role.FOOTER else posts.links(table.owners[row])

    found = snapshot.corrections.find_each([posts.texts[row][0] for row in rows], links)
    return {rows[number]: correction for number, correction in found.items()}


def correct(
    matches: Matches, corrections: Mapping[int, Correction], policy: Policy
) -> tuple[Matches, Mask]:
    """With the rows in which a correction overrules the model."""
    answers, overruled = {}, np.zeros(len(matches), bool)
    for row, correction in corrections.items():
        answers[row], overruled[row] = apply_correction(correction, matches.answer(row), policy)
    return matches.with_answers(answers), overruled


def apply_correction(correction: Correction, model: Answer, policy: Policy) -> tuple[Answer, bool]:
    """With whether it overrules the model. It vouches only for the words that a person saw."""
    theirs = SEVERITY[policy.action(correction.label)]
    ours = SEVERITY[policy.action(model.label)]
    if correction.new_contact:  # a harmless message with another link or number is how fraud looks
        if theirs < model.severity:
            return model, False
        if theirs == ALLOW:  # the model may agree only since it has learned that text
            return _for_review(model, TOSS_UP), False

    reasons, p_error = Reason.CORRECTED, (1 - correction.similarity) / 2
    if correction.new_words or correction.fewer_words:
        if theirs < ours:
            return _for_review(model, TOSS_UP), False
        if theirs == ours and not model.label and Reason.UNCERTAIN in model.reasons:
            return model, False
        if theirs == BLOCK and correction.new_words:
            if Reason.SELF_HARM not in model.reasons:  # which holds the block back already
                reasons |= Reason.BURIED  # the new words may be a warning
        elif theirs > ours:
            reasons, p_error = reasons | Reason.UNCERTAIN, TOSS_UP
    return overrule(model, correction.label, p_error, reasons, policy), True


def _for_review(model: Answer, p_error: float) -> Answer:
    return model._replace(
        p_error=max(model.p_error, p_error), reasons=model.reasons | Reason.UNCERTAIN
    )


def overrule(
    model: Answer, label: str | None, p_error: float, reasons: Reason, policy: Policy
) -> Answer:
    if p_error and p_error >= policy.review_above:
        reasons |= Reason.UNCERTAIN
    if label and policy.classes[label].always_review:
        reasons |= Reason.ALWAYS_REVIEW
    # What a near-copy adds to the corrected text may be self-harm.
    if policy.never_blocks(label) or (p_error and Reason.SELF_HARM in model.reasons):
        reasons |= Reason.SELF_HARM
    severity = SEVERITY[unreviewed(policy.action(label), names_of(reasons))]
    return model._replace(
        label=label, severity=severity, p_error=p_error, reasons=reasons, also=None
    )


def in_no_class(model: Answer, policy: Policy) -> Answer:
    """For certain."""
    return overrule(model, None, 0.0, NONE, policy)


def without_empty(matches: Matches, empty: Mask, policy: Policy) -> Matches:
    """An empty text is in no class, not even a shadow one."""
    answers = {
        row: in_no_class(matches.answer(row), policy)._replace(shadow=None)
        for row in np.flatnonzero(empty).tolist()
    }
    return matches.with_answers(answers)
