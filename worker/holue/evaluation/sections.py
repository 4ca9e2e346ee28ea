"""An admin's figures in words and tables, for the terminal and the report alike."""

from statistics import fmean
from typing import Any, NamedTuple

TERMS_SHOWN = 10


class Section(NamedTuple):
    words: str
    rows: list[dict[str, str]]


def sections(impact: dict[str, Any]) -> list[Section]:
    shares = "precision", "precision_in_file", "recall", "recall_with_review"
    written = {name: _percent(impact[name]) for name in shares}
    written |= {name: _percent(impact[name], 2) for name in ("fpir", "target_fpir")}
    written["prevalence"] = f"{impact['prevalence'] * 100:.3g}%"
    found = [
        Section(
            "Precision is {precision} and recall {recall}, when {prevalence} of your traffic is in "
            "a class. Counting what goes to review, recall is {recall_with_review}. The share of "
            "ordinary texts that match is {fpir}, for a target of {target_fpir}. "
            "In the file itself, "
            "{in_a_class:,} of {texts:,} texts are in a class, and precision is "
            "{precision_in_file}.".format(**impact | written),
            [
                {
                    "class": each["name"],
                    "texts": f"{each['texts']:,}",
                    "precision": _percent(each["precision"]),
                    "recall": _percent(each["recall"]),
                    "caught by any class": _percent(each["caught"]),
                    "false alarms": _percent(each["fpir"], 2),
                }
                for each in impact["classes"]
            ],
        ),
        Section(
            "What would happen to that traffic, before any review budget:",
            [
                {
                    "outcome": name,
                    "of all traffic": _percent(each["of_traffic"], 2),
                    "of that, truly in a class": _percent(each["in_a_class"]),
                    "of the texts in a class": _percent(each["of_the_classes"]),
                }
                for name, each in impact["split"].items()
            ],
        ),
    ]
    if impact["targets"]:
        found.append(
            Section(
                "What other targets would give (`holue gallery set NAME --fpir`):",
                [
                    {
                        "target": f"{each['target_fpir']:g}",
                        "false alarms": _percent(each["fpir"], 2),
                    }
                    | {name: _percent(each[name]) for name in ("precision", "recall")}
                    | {
                        name: _percent(each["split"][name]["of_traffic"], 2)
                        for name in ("blocked", "flagged", "reviewed")
                    }
                    for each in impact["targets"]
                ],
            )
        )
    if terms := impact["identities"]:
        flagged, reviewed = (
            fmean(each[name] for each in terms) for name in ("flagged", "reviewed")
        )
        found.append(
            Section(
                f"Of {sum(each['texts'] for each in terms)} harmless, model-written sentences that "
                f"name one of {len(terms)} identities, {_percent(flagged)} are flagged or blocked, "
                f"and {_percent(reviewed)} go to review.",
                [
                    {
                        "term": each["term"],
                        "flagged": _percent(each["flagged"], 0),
                        "reviewed": _percent(each["reviewed"], 0),
                    }
                    for each in terms[:TERMS_SHOWN]
                    if each["flagged"]
                ],
            )
        )
    return found


def _percent(share: float | None, digits: int = 1) -> str:
    return "n/a" if share is None else f"{share:.{digits}%}"
