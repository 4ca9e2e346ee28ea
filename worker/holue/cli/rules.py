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
from holue.messages import bounded
from holue.settings import Settings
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
    from holue.rules.store import RuleStore

    with session() as (_, redis, store):
        definitions = _checked(file, store).definitions
        entries = sum(len(each.entries) for each in definitions.lists.values())
        size = f"rules: {len(definitions.rules):,}; entries in lists: {entries:,}"
        if dry_run:
            print(f"The file is sound, and nothing was changed ({size}).")
        else:
            print(f"Published version {RuleStore(redis).publish(definitions)} ({size}).")


@app.command()
def show(
    version: Annotated[int | None, typer.Option(help="An earlier one.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print the rules as TOML that `apply` takes, with every list's entries."""
    import tomli_w

    from holue.rules.store import RuleStore

    with session() as (_, redis, _):
        rules = RuleStore(redis)
        if not (head := rules.head()[0]):
            raise HolueError(NONE_YET)
        stored = rules.load(version := head if version is None else version)
    written = stored.definitions.model_dump(exclude_defaults=True)
    if as_json:
        print(json.dumps({"version": version, "at": stored.at.isoformat()} | written))
    else:
        print(f"# Version {version} of {head}, applied {stored.at:%Y-%m-%d %H:%M} UTC.")
        sys.stdout.flush()
        sys.stdout.buffer.write(tomli_w.dumps(written).encode())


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
            _checked(rules, store)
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
                least, most = bounded("allow", applied), bounded("block", applied)
                action = least if least == most else f"{least} to {most}"
                print(f"{json.dumps(item.id, ensure_ascii=False)}: {names}; the action is {action}")
    if not as_json and tried.definitions.rules:
        names_ = (rule.name for rule in tried.definitions.rules)
        tables.print_rows(
            [{"rule": n, "items": counts[n, False], "failed": counts[n, True]} for n in names_]
        )
    items.finish()


def _checked(path: Path, store: Store) -> "RuleSet":
    from holue.rules.definitions import MAX_FILE, read_definitions
    from holue.rules.ruleset import RuleSet

    with open_input(path) as stream:
        definitions = read_definitions(stream.read(MAX_FILE + 1), input_name(path), path.parent)
    definitions.require_galleries(store.names())
    return RuleSet(definitions, 0)
