"""An admin's figures in words and tables, for the terminal and the report alike."""

from statistics import fmean
from typing import Any, NamedTuple

from holue_gallery.report import figure

TERMS_SHOWN = 10


class Section(NamedTuple):
    words: str
    rows: list[dict[str, str]]


def sections(impact: dict[str, Any]) -> list[Section]:
    shares = "precision", "precision_in_file", "recall", "recall_with_review"
    written = {name: figure(impact[name], ".1%") for name in shares}
    written |= {name: figure(impact[name], ".2%") for name in ("fpir", "target_fpir")}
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
                    "precision": figure(each["precision"], ".1%"),
                    "recall": figure(each["recall"], ".1%"),
                    "caught by any class": figure(each["caught"], ".1%"),
                    "false alarms": figure(each["fpir"], ".2%"),
                }
                for each in impact["classes"]
            ],
        ),
        Section(
            "What would happen to that traffic, before any review budget:",
            [
                {
                    "outcome": name,
                    "of all traffic": figure(each["of_traffic"], ".2%"),
                    "of that, truly in a class": figure(each["in_a_class"], ".1%"),
                    "of the texts in a class": figure(each["of_the_classes"], ".1%"),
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
                        "false alarms": figure(each["fpir"], ".2%"),
                    }
                    | {name: figure(each[name], ".1%") for name in ("precision", "recall")}
                    | {
                        name: figure(each["split"][name]["of_traffic"], ".2%")
                        for name in ("blocked", "flagged", "reviewed")
                    }
                    for each in impact["targets"]
                ],
            )
        )
    if terms := impact["identities"]:
        flagged = fmean(each["flagged"] for each in terms)
        reviewed = fmean(each["reviewed"] for each in terms)
        found.append(
            Section(
                f"Of {sum(each['texts'] for each in terms)} harmless, model-written sentences that "
                f"name one of {len(terms)} identities, {flagged:.1%} are flagged or blocked, "
                f"and {reviewed:.1%} go to review.",
                [
                    {
                        "term": each["term"],
                        "flagged": figure(each["flagged"], ".0%"),
                        "reviewed": figure(each["reviewed"], ".0%"),
                    }
                    for each in terms[:TERMS_SHOWN]
                    if each["flagged"]
                ],
            )
        )
    return found
