"""An account's recent posts, beside those of the author whom it matches."""

from pydantic import BaseModel

from holue.messages import Match
from holue.review.cases import Case
from holue.standing import is_judged
from holue.web.site import Components

SHOWN = 30  # of the author's posts, the latest


class Comparison(BaseModel):
    gallery: str
    label: str
    author: str
    posts: list[str]  # the account's, the latest first; none once they have expired
    examples: list[str]


def comparisons(site: Components, case: Case) -> list[Comparison]:
    """Both are read now, so that the queue holds no second copy of them."""
    found, author = [], case.decision.author or ""
    for match in account_matches(site, case):
        # Once a person has cleared the account, its match names nobody.
        label = match.label or match.candidates[0].label
        found.append(
            Comparison(
                gallery=match.gallery,
                label=label,
                author=author,
                posts=[post.text for post in reversed(site.tracked.posts(author))],
                examples=site.examples.latest_of(match.gallery, label, SHOWN),
            )
        )
    return found


def account_matches(site: Components, case: Case) -> list[Match]:
    """The questions whether its author is an enrolled one, in galleries that are still there."""
    if "account" not in case.decision.reasons:
        return []
    galleries = site.store.names()
    return [
        match
        for match in case.questions
        if match.gallery in galleries
        and site.policies(match.gallery).kind == "author"
        and (match.label or (is_judged(match) and match.candidates))
    ]
