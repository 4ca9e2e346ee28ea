"""The commands for rules."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from holue.cli import tables
from holue.cli.flags import FormatFlag, JsonFlag, shared_flags
from holue.cli.inputs import FileItems, input_name, open_input
from holue.cli.session import session
from holue.messages import AppliedRule
from holue.settings import Settings
from holue.standing import bounded
from holue_gallery.errors import HolueError
from holue_gallery.storage.store import Store

if TYPE_CHECKING:
    from holue.rules.ruleset import RuleSet

app = typer.Typer(
    help="Your policy: exemptions, limits on actions, and lists.", no_args_is_help=True
)
NONE_YET = "there are no rules yet; `holue rules apply FILE` makes them"


@app.command()
def apply(
    file: Annotated[Path, typer.Argument(help="The rules, as TOML; - is standard input.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check them, and no more.")] = False,
) -> None:
    """Put this file's rules and lists in place of the present ones. Workers follow at once."""
    from holue.rules.sources import without_files
    from holue.rules.store import RuleStore

    with session() as (_, redis, store):
        rules, typed = _proposed(file, store)
        definitions = rules.definitions
        entries = sum(len(each.entries) for each in definitions.lists.values())
        size = f"rules: {len(definitions.rules):,}; entries in lists: {entries:,}"
        if dry_run:
            print(f"The file is sound, and nothing was changed ({size}).")
        else:
            source = without_files(typed, definitions)
            version = RuleStore(redis).publish(definitions, source=source)
            print(f"Published version {version} ({size}).")


@app.command()
def show(
    version: Annotated[int | None, typer.Option(help="An earlier one.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print the rules as they were typed, with every list's entries, as TOML that `apply` takes."""
    from holue.rules.sources import as_file
    from holue.rules.store import RuleStore

    with session() as (_, redis, _):
        rules = RuleStore(redis)
        if not (head := rules.head()[0]):
            raise HolueError(NONE_YET)
        stored = rules.load(version := head if version is None else version)
    if as_json:
        written = stored.definitions.model_dump(exclude_defaults=True)
        print(json.dumps({"version": version, "at": stored.at.isoformat()} | written))
    else:
        heading = f"Version {version} of {head}, applied {stored.at:%Y-%m-%d %H:%M} UTC."
        print(heading, file=sys.stderr)
        sys.stdout.buffer.write(as_file(stored.definitions, stored.source).encode())


@app.command()
@shared_flags(settings="text_field")
def test(
    file: Annotated[Path, typer.Argument(help="A file of items; - is standard input.")],
    settings: Settings,
    rules: Annotated[
        Path | None, typer.Option(help="A file of rules, in place of the live ones.")
    ] = None,
    kind: FormatFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Say which rules act on each item of a file. Nothing is scored or changed."""
    from holue.rules.ruleset import RuleSet
    from holue.rules.store import RuleStore
    from holue.text.posts import read_post

    with session(settings) as (_, redis, store):
        if not rules and not (version := RuleStore(redis).head()[0]):
            raise HolueError(NONE_YET)
        tried = (
            _proposed(rules, store)[0]
            if rules
            else RuleSet(RuleStore(redis).load(version).definitions, version)
        )
    counts = Counter[tuple[str, bool]]()
    with open_input(file) as stream:
        for item in (items := FileItems(stream, input_name(file), kind, settings.fields)):
            found = list(tried.explain(item, read_post(item, settings.markup)))
            applied = [rule for rule, _ in found]
            counts.update((rule.name, rule.failed) for rule in applied)
            if as_json:
                listed = [r.model_dump() | ({"cause": why} if why else {}) for r, why in found]
                print(json.dumps({"id": item.id, "rules": listed}))
            elif found:
                names = ", ".join(r.name + (f" failed ({why})" if why else "") for r, why in found)
                print(f"{json.dumps(item.id, ensure_ascii=False)}: {names}; {_limits(applied)}")
    if not as_json and tried.definitions.rules:
        names_ = (rule.name for rule in tried.definitions.rules)
        tables.print_rows(
            [{"rule": n, "items": counts[n, False], "failed": counts[n, True]} for n in names_]
        )
    items.finish()


def _limits(applied: list[AppliedRule]) -> str:
    """What the rules ask for, which is not always the action: no rule blocks self-harm."""
    least, most = bounded("allow", applied), bounded("block", applied)
    return f"the rules ask for {least}" + ("" if least == most else f" to {most}")


def _proposed(path: Path, store: Store) -> tuple["RuleSet", str]:
    """The file's rules, and its text. Their warnings are printed."""
    from holue.rules.definitions import MAX_FILE, read_definitions
    from holue.rules.ruleset import RuleSet, warnings_about

    with open_input(path) as stream:
        content = stream.read(MAX_FILE + 1)
    definitions = read_definitions(content, input_name(path), path.parent)
    rules = RuleSet.proposed(definitions, store.names())
    for warning in warnings_about(definitions):
        print(warning, file=sys.stderr)
    return rules, content.decode("utf-8-sig")
