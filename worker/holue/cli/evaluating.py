"""`holue evaluate`."""

import json
import textwrap
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

from holue.cli import tables
from holue.cli.flags import FormatFlag, Given, JsonFlag, shared_flags
from holue.cli.inputs import read_inputs
from holue.cli.session import session
from holue.evaluation import protocols
from holue.evaluation.sections import sections
from holue.extras import require_extra
from holue.files.rows import SUFFIXES, Format
from holue.settings import Settings
from holue_gallery.contents import Row
from holue_gallery.errors import HolueError
from holue_gallery.policy import Policy

if TYPE_CHECKING:
    from holue.evaluation.findings import Summary

app = typer.Typer()

TARGETS = [0.1, 0.2, 0.3, 0.4, 0.5]
ADMINS_TARGETS = [0.002, 0.005, 0.01, 0.02, 0.05, 0.1]
POOLS = {"intents": [1], "topics": [1, 5], "authors": [1, 64]}  # as in the paper


@app.command()
@shared_flags(recipe="pooling head", settings="backbone device")
def evaluate(
    settings: Settings,
    recipe: Given,
    path: Annotated[Path, typer.Argument(help="A labelled file; for a protocol, also a folder.")],
    gallery: Annotated[str | None, typer.Option(help="Try this gallery on the file.")] = None,
    protocol: Annotated[
        protocols.Protocol | None, typer.Option(help="Build a gallery from the files, and try it.")
    ] = None,
    fpir: Annotated[
        list[float] | None,
        typer.Option(
            help="Can be repeated. Default: 0.002 to 0.1, and 0.1 to 0.5 for the paper's figures."
        ),
    ] = None,
    prevalence: Annotated[
        float | None,
        typer.Option(help="The share of your traffic that is in a class. Default: the gallery's."),
    ] = None,
    pool: Annotated[
        list[int] | None,
        typer.Option(min=1, max=64, help="The most texts in a protocol's probe; can be repeated."),
    ] = None,
    examples: Annotated[
        int, typer.Option(min=1, help="The most texts that the authors protocol enrolls for each.")
    ] = protocols.AUTHOR_EXAMPLES,
    unknown: Annotated[str, typer.Option(help="The label of out-of-scope intents.")] = "oos",
    seed: Annotated[int, typer.Option(help="Of a protocol's split.")] = 0,
    html: Annotated[Path | None, typer.Option(help="Also write a report, with plots.")] = None,
    as_json: JsonFlag = False,
    kind: FormatFlag = None,
) -> None:
    """Measure a gallery on labelled texts: what it catches, and how well it knows its errors."""
    if bool(gallery) == bool(protocol):
        raise HolueError("give either --gallery NAME or --protocol intents|topics|authors")
    if gallery and (pool or recipe):
        raise HolueError("--pool, --pooling and --head go with --protocol; a gallery has its own")
    if prevalence is not None and not (gallery and 0 < prevalence < 1):
        raise HolueError("--prevalence goes with --gallery, and is a share such as 0.02")
    if html and (html.is_dir() or not html.parent.is_dir()):
        raise HolueError(f"cannot write the report to {html}")
    if html:
        require_extra("reports", "--html")
    targets = [Policy(fpir=each).fpir for each in fpir or TARGETS]
    notes, impact = list[str](), None
    described: dict[str, Any] = {"backbone": settings.backbone}
    with ExitStack() as stack:
        if gallery:
            rows = [Row(each.text, each.label) for each in read_inputs([path], kind)]
            from holue.evaluation.served import ServedGallery

            *_, store = stack.enter_context(session(settings))
            served = ServedGallery(gallery, rows, settings, store)
            notes, runs = served.notes, served.runs(targets)
            impact = served.impact(prevalence, fpir or ADMINS_TARGETS)
        else:
            files = _read_folder(path, kind)
            split = (
                protocols.intents(files, unknown)
                if protocol == "intents"
                else protocols.topics(files, seed)
                if protocol == "topics"
                else protocols.authors(files, seed, examples)
            )
            author = {"kind": "author", "style": True} if protocol == "authors" else {}
            policy = Policy(**recipe, **author)
            described |= policy.model_dump(include={"pooling", "head"}) | {"seed": seed}
            described |= {name: len(rows) for name, rows in split._asdict().items()}
            from holue.evaluation.runs import run_protocol

            runs = run_protocol(split, policy, pool or POOLS[str(protocol)], settings, targets)
        subject = f"{gallery or protocol} on {path.absolute().name}"
        evaluation = {"subject": subject, "settings": described, "notes": notes, "impact": impact}
        _present(evaluation, _with_progress(runs), html, as_json)


def _read_folder(path: Path, kind: Format | None) -> dict[str, list[Row]]:
    found = sorted(path.iterdir()) if path.is_dir() else [path]
    files = {}
    for file in found:
        if file == path or Path(file.name.lower().removesuffix(".gz")).suffix in SUFFIXES:
            inputs = read_inputs([file], kind)
            if unlabelled := next((each for each in inputs if not each.label), None):
                raise HolueError(f"{unlabelled.where} has no label")
            files[file.name] = [Row(each.text, each.label) for each in inputs]
    if not files:
        raise HolueError(f"{path} holds no .jsonl, .csv or .tsv file")
    return files


def _with_progress(runs: Iterable["Summary"]) -> list["Summary"]:
    from holue.evaluation.findings import heading

    done, console = [], Console(stderr=True)
    for run in runs:
        done.append(run)
        if console.is_terminal:
            console.print(f"{heading(run)}, FPIR {run['target_fpir']:g}: done", style="dim")
    return done


def _present(
    evaluation: dict[str, Any], runs: list["Summary"], html: Path | None, as_json: bool
) -> None:
    from holue.evaluation.findings import heading, written

    groups: dict[str, list[Summary]] = {}
    for run in runs:
        groups.setdefault(heading(run), []).append(run)
    leading = sections(evaluation["impact"]) if evaluation["impact"] else []
    if html:
        from holue.evaluation.report import render

        html.write_text(
            render(evaluation | {"groups": groups.items(), "sections": leading}), encoding="utf-8"
        )
    if as_json:
        print(json.dumps(evaluation | {"runs": runs}))
        return
    print(evaluation["subject"], *evaluation["notes"], sep="\n")
    for words, table in leading:
        print("", textwrap.fill(words, 100), sep="\n")
        if table:
            tables.print_rows(table)
    if leading:
        print("\nThe paper's figures follow: how well each measure of doubt finds the errors.")
    for title, group in groups.items():
        print(f"\n{title}: {group[0]['probes']:,} probes. Brackets hold 95% intervals.")
        rows = [
            {"target": f"{run['target_fpir']:g}"}
            | {name.upper(): written(run[name], False) for name in ("fpir", "fnir", "f1")}
            | {f"PRR {name}": written(each, name == "holue") for name, each in run["prr"].items()}
            | {"ECE": written(run["ece"]["holue"])}
            | {
                f"caught at {float(budget):.1%}": written(share, False)
                for budget, share in run["caught"]["holue"].items()
            }
            for run in group
        ]
        tables.print_rows(rows)
