"""The texts that an admin pastes or uploads for a gallery."""

import io
import json

from starlette.datastructures import FormData, UploadFile

from holue.files import tables
from holue.files.examples import class_name, overridden, read_examples
from holue.files.rows import JSON_STARTS, Format
from holue.text.fields import Fields
from holue.web.pages.edits import PastedTexts
from holue_gallery.errors import HolueError


def texts_in(form: FormData, fields: Fields) -> PastedTexts:
    """Pasted, uploaded, or carried over from a preview."""
    if carried := form.get("carried"):
        try:
            return PastedTexts(json.loads(str(carried)))
        except ValueError as error:
            raise HolueError("the form is damaged") from error
    pasted = str(form.get("pasted", ""))
    kind = _format_of(pasted, fields)
    found = list(read_examples(io.BytesIO(pasted.encode()), "the pasted text", kind, fields))
    if isinstance(upload := form.get("file"), UploadFile) and upload.filename:
        found += read_examples(upload.file, upload.filename, None, fields)
    if not found:
        raise HolueError("paste some texts, one on each line, or choose a file")
    label = class_name(str(form.get("label", "")))
    rows = [{"text": each.text, "label": label or each.label} for each in found]
    return PastedTexts(rows, overridden(found, label))


def _format_of(pasted: str, fields: Fields) -> Format:
    """The box asks for one text on each line, so only a header or JSON makes it anything else."""
    first = pasted.lstrip().partition("\n")[0].strip()
    if first.startswith(JSON_STARTS):
        return "jsonl"
    names = tables.USUAL_COLUMNS | {name.casefold() for name in ("text", *fields.names)}
    for separator in tables.SEPARATORS:
        cells = {cell.strip(' "').casefold() for cell in first.split(separator)}
        if len(cells & names) > 1:
            return "csv"
    found = tables.find_header([first], fields, "")
    return "csv" if found and ", " not in first else "text"
