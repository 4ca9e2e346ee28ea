"""What an erasure would take, for the admin who is about to confirm it."""

from collections.abc import Iterator

from pydantic import BaseModel, Field

from holue_gallery.contents import Role

ROLES: dict[Role, str] = {
    "example": "examples that an admin gave",
    "correction": "corrections that an admin made",
    "learned": "texts learned from verdicts",
    "background": "background texts",
    "training": "training texts",
    "starter": "texts that came with holue",
}


class GalleryLoss(BaseModel):
    gallery: str
    role: Role
    label: str | None
    texts: int


class Consequences(BaseModel):
    posts: int = Field(description="Those of the authors that holue knows.")
    has_text: bool = Field(description="A text was given, or a store knows one of these items'.")
    waiting_posts: int = Field(description="They would be closed unreviewed.")
    appeals: int = Field(description="They would be closed unanswered.")
    replies: int = Field(description="They quote a text, and would leave a Redis stream of items.")
    galleries: list[GalleryLoss]
    unsearched: dict[str, str] = Field(description="By place that may name more, the cause.")

    def sentences(self) -> Iterator[str]:
        if not self.has_text:
            yield "holue has found no text under this id or author. Check it, or give the text."
        if self.posts:
            yield f"Posts by the author that holue knows: {self.posts:,}."
        if self.waiting_posts:
            yield f"Waiting posts that will be closed unreviewed: {self.waiting_posts:,}."
        if self.appeals:
            yield f"Appeals that will be closed unanswered: {self.appeals:,}."
        if self.replies:
            yield f"Replies that quote an erased text, and cannot be replayed: {self.replies:,}."
        for loss in self.galleries:
            of_class = f", in the class {loss.label}" if loss.label else ""
            lost = ROLES[loss.role] + of_class
            yield f"The gallery {loss.gallery} will lose {lost}: {loss.texts:,}."
        if self.has_text and not (self.waiting_posts or self.appeals or self.galleries):
            yield "No waiting post, appeal or gallery was found to be affected."
        for place, why in self.unsearched.items():
            yield f"More may go, since the {place} could not be searched in full: {why}."
