"""The flags that several gallery commands take."""

from typing import Annotated

import typer

from holue_gallery.policy import Action, FuserKind, Head, Pooling, ReviewOn

Force = Annotated[bool, typer.Option("--force", help="Publish even if it harms another class.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the effect and change nothing.")]
Classes = Annotated[list[str] | None, typer.Option("--class", help="A class; can be repeated.")]
ActionFlag = Annotated[Action | None, typer.Option(help="What a match leads to (at first: flag).")]
AlwaysReview = Annotated[bool | None, typer.Option(help="Send every match to review.")]
Shadow = Annotated[bool | None, typer.Option(help="Report matches, and act on none.")]
Fpir = Annotated[
    float | None, typer.Option(help="The share of ordinary texts that may match (at first: 0.01).")
]
UnknownShare = Annotated[
    float | None, typer.Option(help="The share of traffic that is in no class (at first: 0.95).")
]
ReviewOnFlag = Annotated[
    ReviewOn | None, typer.Option(help="What counts as an error when wrong (at first: action).")
]
ReviewAbove = Annotated[
    float | None, typer.Option(help="The p_error from which items go to review (at first: 0.3).")
]
UnknownAction = Annotated[
    Action | None, typer.Option(help="For texts that match no class (at first: allow).")
]
PoolingFlag = Annotated[
    Pooling | None, typer.Option(help="The backbone's vector: mean (at first) or the paper's cls.")
]
HeadFlag = Annotated[
    Head | None, typer.Option(help="The projection: whitening (at first) or the paper's arcface.")
]
FuserFlag = Annotated[
    FuserKind | None, typer.Option(help="What p_error is from: full (at first) or the paper's kl.")
]
LabelFlag = Annotated[
    str | None, typer.Option("--class", help="The class of every text, over any label column.")
]
