"""How galleries and edits look in a terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.table import Column, Table

from holue.cli.session import console
from holue_gallery.errors import HolueError
from holue_gallery.report import ClassReport, advice, figure
from holue_gallery.storage.gallery import Gallery

if TYPE_CHECKING:
    from holue_gallery.editing.editor import Edit

MAX_ROWS = 200


def print_rows(rows: Sequence[Mapping[str, Any]]) -> None:
    table = Table(*(Column(name, overflow="fold") for name in rows[0]), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row.values()))
    console().print(table)


def print_gallery(gallery: dict[str, Any]) -> None:
    print(
        "{name}: {kind} gallery, version {version}\n"
        "Settings: fpir {fpir:g}, unknown share {unknown_share:g} ({unknown_share_source}), "
        "review on {review_on} from p_error {review_above:g}, unknown action {unknown_action}\n"
        "Background: {background} texts. Corrections: {corrections}.".format(**gallery)
    )
    if gallery["classes"]:
        recipe = "{pooling} pooling, {head} head, {fuser} fuser".format(**gallery)
        strangers = figure(gallery["stranger_fpir"], ".2%")
        print(
            f"Backbone: {gallery['backbone']}; {recipe}\n"
            f"Expected false alarms: {gallery['estimated_fpir']:.2%} of texts like the background"
        )
        if not gallery["starter"]:
            print(f"On strangers unlike it, judged by leaving classes out: {strangers}")
        print()
        print_rows([_class_row(each) for each in gallery["classes"]])
    if "per_day" in gallery:
        print(
            "\nOf {items:,} items a day, expect about {blocks:,} blocks, {flags:,} flags and "
            "{reviews:,} reviews.\nAbout {false_alarms:,} matches will be false alarms, "
            "{false_blocks:,} of them blocked unreviewed.".format(**gallery["per_day"])
        )
        if not gallery["estimated_fpir"]:
            print("No background text matches, so this presumes a rate too low for it to show.")
        if over := gallery["per_day"].get("over_budget"):
            print(
                f"The review budget leaves out {over:,} more reviews, but none that cannot be "
                "avoided. Other galleries share it."
            )
    _print_advice(gallery["advice"])


def print_edit(gallery: Gallery, edit: "Edit", dry_run: bool) -> None:
    """Raises if the edit was refused."""
    before, after = (report.classes if report else {} for report in (edit.before, edit.after))
    if names := edit.most_changed(MAX_ROWS):
        print_rows([_change_row(name, before.get(name), after.get(name)) for name in names])
    if len(names) < len(before.keys() | after.keys()):
        print(f"These are the {MAX_ROWS} classes that changed most; `show` lists all.")
    for line in edit.consequences:
        print(f"{line}.")
    if edit.erased:
        print(f"{edit.erased} texts were left out, since they have been erased.")
    for cost in edit.costs:
        print(f"Warning: {cost}.")
    if edit.harms and not edit.published and not dry_run:
        raise HolueError(f"nothing was changed. {'. '.join(edit.harms)}. --force publishes anyway")
    for harm in edit.harms:
        print(f"Warning: {harm}.")
    if not edit.published:
        print("Dry run: nothing was changed.")
    else:
        print(f"Published {gallery.name} version {edit.published.version}.")
        for fingerprint, version in gallery.current().items():
            served = gallery.manifest(version)
            if served.is_of_earlier_format:
                print(
                    f"Any workers of the earlier release stay on version {version}. Once there "
                    "are none, run `holue migrate --retire`."
                )
            elif fingerprint != edit.published.fingerprint:
                print(
                    f"Workers on the encoder {fingerprint} ({served.backbone}) "
                    f"stay on version {version} until `holue gallery fit` is run with it."
                )
        if before and not edit.policy.live:
            print("No class acts now, so nothing matches this gallery.")
    _print_advice(advice(edit.policy, edit.after))


def print_history(versions: list[dict[str, Any]]) -> None:
    rows = []
    for each in versions:
        undo = "possible" if each["undoable"] else ""
        undo = f"done by {each['undone_by']}" if each["undone_by"] else undo
        rows.append({key: each[key] for key in ("version", "at", "note")} | {"undo": undo})
    print_rows(rows)


def _class_row(each: dict[str, Any]) -> dict[str, Any]:
    notes = [key for key in ("shadow", "always_review", "campaign", "thin") if each[key]]
    block = f" / {each['block_threshold']:.2f}" if each["action"] == "block" else ""
    return {
        "class": each["name"],
        "action": each["action"],
        "examples": each["examples"],
        "distinct": each["distinct"],
        "threshold": f"{each['threshold']:.2f}{block}" if each["threshold"] else "n/a",
        "recall": figure(each["recall"], ".2f"),
        "false alarms": figure(each["false_alarms"], ".2%"),
        "evidence": ", ".join(each["evidence"]),
        "notes": ", ".join(notes),
    }


def _change_row(name: str, old: ClassReport | None, new: ClassReport | None) -> dict[str, str]:
    def change(field: str, style: str) -> str:
        return " -> ".join(figure(getattr(each, field, None), style) for each in (old, new))

    return {
        "class": name,
        "distinct examples": change("distinct", "d"),
        "recall": change("recall", ".2f"),
        "false alarms": change("false_alarms", ".2%"),
    }


def _print_advice(lines: list[str]) -> None:
    if lines:
        print("", *(f"* {line}" for line in lines), sep="\n")
