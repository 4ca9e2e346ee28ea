"""What an account's match leads to: one review case, and never a block."""

from holue.accounts.account import Account
from holue.messages import Match
from holue_gallery.model.pools import FIRST_LOOK

OF_ONE_POST = {"uncertain", "always_review", "thin", "below_block_threshold", "pooled"}


def settle_look(
    match: Match, account: Account, decision_id: str, posts: int, may_open: bool
) -> bool:
    """Changes the match that the account got after one post. Gives whether it opens a case.

    The post that opened a case gets the same match whenever it comes again, so that a crash before
    its decision was published loses nothing.
    """
    case = account.cases.get(match.gallery)
    if case and case["decision_id"] == decision_id:
        vars(match).update(Match.model_validate(case["match"]))
        return False
    reasons, match.reasons = (
        match.reasons,
        [each for each in match.reasons if each not in OF_ONE_POST],
    )
    if not match.label:
        return False
    # A later version may have enrolled the author whom the account really is.
    reported = case and (
        match.label == case["match"]["label"] or match.version == case["match"]["version"]
    )
    if posts < FIRST_LOOK or not (reported or may_open):
        match.label, match.action, match.reasons = None, "allow", ["account_waiting"]
    elif reported:
        match.action, match.reasons = "allow", ["account_reported"]
    else:
        match.action = "flag" if match.action == "block" else match.action
        match.reasons = ["account", *(each for each in reasons if each in ("thin", "pooled"))]
        opened = match.model_dump(mode="json")
        account.cases[match.gallery] = {"decision_id": decision_id, "match": opened}
        return True
    return False
