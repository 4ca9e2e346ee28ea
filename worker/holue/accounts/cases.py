"""What an account's match leads to: one review case, and never a block."""

from holue.accounts.account import Account, Opened
from holue.messages import Item, Match
from holue_gallery.model.pools import FIRST_LOOK

OF_ONE_POST = {"uncertain", "always_review", "thin", "below_block_threshold", "pooled"}
PUBLISHED_WITHIN = 600  # seconds: a case that is not known to be published by then is opened again


def settle(match: Match, account: Account, item: Item, posts: int, now: float | None) -> bool:
    """Changes the match that the account got after one post. Gives whether it opens a case `now`.

    It is for a match that has a class, and for a post that `has_opened` a case. With no time, it
    opens none. The post that opened a case gets the same match whenever it comes again, so that a
    crash before its decision was published loses nothing.
    """
    case = account.cases.get(match.gallery)
    if case and has_opened(item, account, match.gallery):
        vars(match).update(Match.model_validate(case.match))
        return False
    doubts = [each for each in match.reasons if each in ("thin", "pooled")]
    if posts >= FIRST_LOOK and case and _covers(case, match, now):
        match.action, match.reasons = "allow", ["account_reported"]
    elif posts < FIRST_LOOK or now is None:
        match.label, match.action, match.reasons = None, "allow", ["account_waiting"]
    else:
        match.action = "flag" if match.action == "block" else match.action
        match.reasons = ["account", *doubts]
        account.cases[match.gallery] = Opened(
            item.id, item.decision_id, match.model_dump(mode="json"), now
        )
        return True
    return False


def has_opened(item: Item, account: Account, gallery: str) -> bool:
    return gallery in account.cases and account.cases[gallery].decision_id == item.decision_id


def note_published(account: Account, decision_id: str) -> bool:
    """Gives whether that is news."""
    cases = account.cases.items()
    news = [name for name, case in cases if case.decision_id == decision_id and not case.published]
    account.cases |= {name: account.cases[name]._replace(published=True) for name in news}
    return bool(news)


def _covers(case: Opened, match: Match, now: float | None) -> bool:
    """Not if it matches another author, in a later version of the gallery."""
    lost = not case.published and now is not None and now - case.at > PUBLISHED_WITHIN
    return not lost and (
        match.label == case.match["label"] or match.version == case.match["version"]
    )
