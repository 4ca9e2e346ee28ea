"""An account's recent posts, beside those of the author whom it matches."""

from pydantic import BaseModel

from holue.review.cases import Case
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
    for match in case.decision.matches:
        if "account" in match.reasons and match.label and match.gallery in site.store.names():
            found.append(
                Comparison(
                    gallery=match.gallery,
                    label=match.label,
                    author=author,
                    posts=[post.text for post in reversed(site.tracked.posts(author))],
                    examples=site.examples.latest_of(match.gallery, match.label, SHOWN),
                )
            )
    return found
