"""A gallery as a folder of text files, which docs/galleries.md describes.

The same contents always give the same bytes. What a gallery learned from verdicts is left out.
"""

import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import tomli_w

from holue.files.examples import class_name, read_examples
from holue.files.rows import OWN_FORM, Format
from holue.files.toml import reading_toml
from holue_gallery.contents import Contents, Entry, Row, loose_spelling, spelling, text_id
from holue_gallery.errors import HolueError
from holue_gallery.policy import Policy

FORMAT = 1
SETTINGS, EXAMPLES = "gallery.toml", "examples"
OTHERS = "starter", "background", "training", "corrections"
KINDS: dict[str, Format] = {".txt": "text", ".jsonl": "jsonl"}
_PLAIN_NAME = re.compile(r"[A-Za-z0-9]([\w -]{0,98}\w)?", re.ASCII)
_CONFLICT = re.compile("<{7} ")  # git's. A text that begins so is written as JSON


def as_files(contents: Contents, texts: Mapping[str, str]) -> dict[str, str]:
    """By path. `texts` is by id."""
    rows = defaultdict[str, list[Row]](list)
    for key, entry in contents.entries.items():
        for stem, label in _places(entry):
            rows[stem].append(Row(texts[key], label))
    lines = defaultdict[str, list[str]](list)
    for stem, some in rows.items():
        # An author's posts keep their order, which calibration reads.
        in_order = contents.policy.kind == "author" and stem == "background"
        for text, label in sorted(some, key=lambda r: (r.label or "", "" if in_order else r.text)):
            if label is None and text.isprintable() and not _CONFLICT.match(text):
                lines[f"{stem}.txt"].append(text)
            else:
                row = {"label": label, "text": text} if label else {"text": text}
                lines[f"{stem}.jsonl"].append(json.dumps(row, ensure_ascii=False))
    settings = contents.policy.model_dump(by_alias=True)
    settings["classes"] = dict(sorted(settings["classes"].items()))
    files = {path: "".join(f"{line}\n" for line in some) for path, some in sorted(lines.items())}
    return {SETTINGS: tomli_w.dumps({"format": FORMAT} | settings)} | files


def write_folder(folder: Path, files: Mapping[str, str]) -> None:
    """It deletes the gallery's files that are no longer needed, and no others."""
    ours = [*_text_files(folder)]
    if ours and not (folder / SETTINGS).exists():
        raise HolueError(f"{folder} has {ours[0].name} and no {SETTINGS}; choose another folder")
    (folder / EXAMPLES).mkdir(parents=True, exist_ok=True)
    (folder / SETTINGS).touch()
    for path in ours:
        path.unlink()
    for name, content in files.items():
        (folder / name).write_bytes(content.encode())


def read_folder(folder: Path) -> Contents:
    """A file in `examples` that is named for no class of the settings makes a class."""
    policy, rows = _read_settings(folder / SETTINGS), defaultdict[str, list[Row]](list)
    classes = {spelling(_stem(name)): name for name in policy.classes}
    _refuse_strays(folder)
    for path in _text_files(folder):
        with path.open("rb") as stream:
            found = [*read_examples(stream, str(path), KINDS[path.suffix.lower()], OWN_FORM)]
        lines = found if path.suffix.lower() == ".txt" else []
        if marker := next((each for each in lines if _CONFLICT.match(each.text)), None):
            raise HolueError(f"{marker.where} is a conflict marker; finish the merge first")
        if path.parent == folder:
            rows[path.stem.lower()] += (Row(each.text, each.label) for each in found)
        elif (label := classes.get(spelling(path.stem), class_name(path.stem))) not in (
            policy.classes
        ) and loose_spelling(label) in ("none", *map(loose_spelling, policy.classes)):
            raise HolueError(f"{path} is named for no class of {SETTINGS}; check its spelling")
        elif other := next((each for each in found if each.label not in (None, label)), None):
            raise HolueError(f"{other.where} has the label {other.label!r}, in the file of {label}")
        else:
            rows[EXAMPLES] += (Row(each.text, label) for each in found)
    if any(not row.label for row in rows["training"]):
        raise HolueError(f"in {folder}, every text for training needs a label")
    contents = Contents(policy).start_from(rows["starter"]).add(rows[EXAMPLES])
    # A class goes with its last example, and one may have nothing but corrections and verdicts.
    every = contents.policy.classes | policy.classes
    contents = contents.background(rows["background"]).train(rows["training"])
    contents = contents.set(classes=every).correct(rows["corrections"])
    return replace(contents, policy=contents.set(classes=every).policy)


def _places(entry: Entry) -> Iterator[tuple[str, str | None]]:
    """The files that hold it, each with the label that it has there."""
    if entry.learned:
        yield from _places(entry.under_verdict) if entry.under_verdict else ()
        return
    if entry.corrected:
        yield "corrections", entry.label
    if entry.training:
        yield "training", entry.source
    elif entry.packaged:
        yield "starter", entry.label
    elif entry.typical and entry.label:
        yield f"{EXAMPLES}/{_stem(entry.label)}", None
    elif entry.typical:
        yield "background", entry.source or None


def _stem(label: str) -> str:
    """A name that every file system takes, and keeps apart from the others."""
    if _PLAIN_NAME.fullmatch(label):
        return label
    return "-".join([*re.findall("[A-Za-z0-9]+", label[:60]), text_id(label)[:8]])


def _text_files(folder: Path) -> Iterator[Path]:
    for path in sorted([*folder.glob("*"), *folder.glob(f"{EXAMPLES}/[!.]*")]):
        if path.suffix.lower() in KINDS and (path.parent != folder or path.stem.lower() in OTHERS):
            yield path


def _refuse_strays(folder: Path) -> None:
    """A mistyped name would otherwise remove all of that file's texts from the gallery."""
    meant = [
        path for path in folder.glob("*") if get_close_matches(path.stem.lower(), OTHERS, 1, 0.8)
    ]
    if strays := {*meant, *folder.glob(f"{EXAMPLES}/[!.]*")} - {*_text_files(folder)}:
        raise HolueError(
            f"{min(strays)} would not be read. A folder has .txt or .jsonl files, which are in "
            f"{EXAMPLES} or are named {', '.join(OTHERS)}"
        )


def _read_settings(path: Path) -> Policy:
    try:
        file = path.open(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError) as error:
        raise HolueError(
            f"there is no {path}; `holue gallery pull` writes such a folder"
        ) from error
    with file, reading_toml(str(path)):
        if not (written := tomllib.loads(file.read())):
            raise HolueError(f"{path} is empty, which would undo every setting; pull it again")
        if (found := written.pop("format", FORMAT)) != FORMAT:
            raise HolueError(f"{path} has the format {found!r}, and this holue reads {FORMAT}")
        policy = Policy(**{"style": written.get("kind") == "author"} | written | {"classes": {}})
        classes = written.get("classes", {})
        if isinstance(classes, dict):
            classes = {
                name: dict(policy.new_class(name)) | own if isinstance(own, dict) else own
                for name, own in classes.items()
            }
        return Contents(policy).set(classes=classes).policy
