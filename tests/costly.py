"""Files and conditions that were made to be costly. benchmarks/limits.py uses them too."""

import gzip
import io
import random
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet

LONG = "a" * 3_000_000
MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
HEADER = '<row r="1"><c t="inlineStr"><is><t>text</t></is></c></row>'
SHARED = '<Override PartName="/xl/shared.xml" ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"/>'  # noqa: E501


def parquet(column, **options):
    options = {"compression": "zstd", "store_schema": False} | options
    pyarrow.parquet.write_table(pyarrow.table({"text": column}), file := io.BytesIO(), **options)
    return file.getvalue()


def repeated(value, times):
    return pyarrow.DictionaryArray.from_arrays(pyarrow.array([0] * times, "int32"), [value])


def in_one_row(values):
    return pyarrow.ListArray.from_arrays([0, len(values)], values)


def workbook(rows, strings="", styles=None, padding=b""):
    """With these as the XML of its sheet's rows, of its shared strings and of its cells' styles."""
    openpyxl.Workbook().save(empty := io.BytesIO())
    with zipfile.ZipFile(empty) as old:
        parts = {name: old.read(name).decode() for name in old.namelist()}
    parts["xl/worksheets/sheet1.xml"] = (
        f'<worksheet {MAIN}><dimension ref="A1"/><sheetData>{HEADER}{rows}</sheetData></worksheet>'
    )
    parts["xl/shared.xml"] = f"<sst {MAIN}>{strings}</sst>"
    types = parts["[Content_Types].xml"]
    parts["[Content_Types].xml"] = types.replace("<Override", SHARED + "<Override", 1)
    if styles:
        parts["xl/styles.xml"] = f"<styleSheet {MAIN}><cellXfs>{styles}</cellXfs></styleSheet>"
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
        for name, content in (parts | {"xl/media/image.png": padding}).items():
            new.writestr(name, content)
    return file.getvalue()


_PICTURE = random.Random(0).randbytes(1_000_000)
_SHARED_CELL, _LONG_STRING = '<c t="s"><v>0</v></c>', f"<si><t>{LONG}</t></si>"
# By name: what makes the file, and the words of its refusal.
FILES = {
    "one long value.parquet": (lambda: parquet(repeated(LONG * 8, 64)), "unpacks to more"),
    "one value over the limit.parquet": (
        lambda: parquet(repeated(LONG * 3, 64)),
        "row 1 has over 4,000,000",
    ),
    "one value in every row.parquet": (lambda: parquet(repeated(LONG, 500)), "unpacks to more"),
    "one value all through a list.parquet": (
        lambda: parquet(in_one_row(repeated(LONG, 200))),
        "row 1 has over 4,000,000",
    ),
    "values that share their start.parquet": (
        lambda: parquet([LONG] * 30, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"),
        "unpacks to more",
    ),
    "such values in a list.parquet": (
        lambda: parquet(
            in_one_row(pyarrow.array([LONG] * 30)),
            use_dictionary=False,
            column_encoding="DELTA_BYTE_ARRAY",
        ),
        "unpacks to more",
    ),
    "a list of nulls.parquet": (
        lambda: parquet(in_one_row(pyarrow.nulls(20_000_000, "int8"))),
        "unpacks to more",
    ),
    "empty rows.parquet": (lambda: parquet(pyarrow.nulls(5_000_000, "string")), "blank rows"),
    "a row of empty cells.xlsx": (
        lambda: workbook(f"<row>{'<c/>' * 1_000_000}</row>"),
        "a row of over 16,384 cells",
    ),
    "that row and a picture.xlsx": (
        lambda: workbook(f"<row>{'<c/>' * 1_000_000}</row>", padding=_PICTURE),
        "a row of over 16,384 cells",
    ),
    "many rows of empty cells.xlsx": (
        lambda: workbook(f"<row>{'<c/>' * 1000}</row>" * 2000, padding=_PICTURE),
        "unpacks to more",
    ),
    "cells far to the right.xlsx": (
        lambda: workbook('<row><c r="XFD2"/></row>' * 4000),
        "blank rows",
    ),
    "a row far down.xlsx": (lambda: workbook('<row r="2000000000"/>'), "blank rows"),
    "one string in every row.xlsx": (
        lambda: workbook(f"<row>{_SHARED_CELL}</row>" * 1000, _LONG_STRING),
        "unpacks to more",
    ),
    "empty strings.xlsx": (lambda: workbook("", "<si/>" * 1_500_000), "unpacks to more"),
    "empty styles.xlsx": (lambda: workbook("", styles="<xf/>" * 1_000_000), "unpacks to more"),
    "a header of commas.csv.gz": (
        lambda: gzip.compress(b"text" + b"," * 3_000_000 + b"\n" + b"a\n" * 1000),
        "over 16,384 columns",
    ),
}
# By condition: the words of its refusal.
REFUSED = {
    r'text.split(" ").exists(w, w.matches("^\\pL{30,}$"))': "could loop over 10,000 times",
    'text.split(" ").all(w, w != "x")': "could loop over",
    'text.split("").exists_one(c, c == "x")': "could loop over",
    'text.split(" ").filter(w, w == w.upperAscii()).size() > 5': "could loop over",
    "links.all(a, links.all(b, links.all(c, a + b != c)))": "could loop over",
    "[1].all(a, [1].all(b, [1].all(c, [1].all(d, true))))": "nest over 3 loops",
    'text.replace("", text) == ""': "too costly",
    'text.split(" ").join(text) == ""': "too costly",
    "[text]" + ".map(a, a + a)" * 20 + '[0] == ""': "could loop over",
    "optional.of(text)" + ".optMap(a, a + a + a + a)" * 7 + '.value() == ""': "too costly",
    '"aa"' + '.replace("a", "aaaaaaaaaa")' * 9 + " == text": "too costly",
    'links.exists(a, links.exists(b, text.upperAscii() == ""))': "too costly",
    'text.matches("a[ab]{900}c")': "regular expression of the rule",
    r'text.matches(r"\pL{900}")': "pattern too large",
    " || ".join(rf'text.matches(r"\pL{{40}}{n}")' for n in range(60)): "too many or too large",
}
ACCEPTED = [
    r'text.matches(r"\pL{30,}$")',
    'text.matches("a[ab]{100}c")',
    'text.matches("(?i)' + "|".join(f"word{n:x}z" for n in range(300)) + '")',
    "text.matches(context.pattern)",
    " || ".join(f'text.lowerAscii().contains("w{n}")' for n in range(50)),
    'size(text.split("")) < 0',
    'text.replace("a", "bb") == ""',
    r'links.exists(link, link.matches(r"\pL{30,}x"))',
    'links.filter(link, !link.contains("shop")).size() < 0',
    "links.exists(link, context.hosts.exists(host, link.contains(host)))",
    'links.exists(link, text.contains(link + "!"))',
]
