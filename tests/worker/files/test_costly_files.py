import io

import pyarrow
import pytest

import costly
from holue.files.rows import read_rows
from holue.text.markup import render
from holue_gallery.errors import HolueError


def rows(name, content):
    return list(read_rows(io.BytesIO(content), name))


@pytest.mark.parametrize("name", costly.FILES)
def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(name):
    make, cause = costly.FILES[name]
    with pytest.raises(HolueError, match=cause):
        rows(name, make())


def test_long_repeated_and_nested_values_of_parquet_are_read_whole():
    texts = ["a" * 3_000_000, None, *["spam"] * 200]
    found = rows("a.parquet", costly.parquet(texts, row_group_size=70))
    assert [row.fields["text"] for row in found] == [texts[0], *texts[2:]]
    assert [row.where for row in (found[1], found[-1])] == [
        "a.parquet, row 3",
        "a.parquet, row 202",
    ]

    kind = pyarrow.struct({"tags": pyarrow.list_(pyarrow.string())})
    nested = pyarrow.array(
        [[("post", {"tags": ["x", None, "x"]})], []], pyarrow.map_("string", kind)
    )
    assert [row.fields["text"] for row in rows("a.parquet", costly.parquet(nested))] == [
        [["post", {"tags": ["x", None, "x"]}]],
        [],
    ]


def test_a_workbook_may_repeat_a_text_in_every_row():
    sheet = "".join(f'<row r="{n}"><c t="s"><v>0</v></c></row>' for n in range(2, 5002))
    content = costly.workbook(sheet, "<si><t>spam</t></si>")
    assert [row.fields["text"] for row in rows("a.xlsx", content)] == ["spam"] * 5000


def test_a_spoiler_is_unwrapped_after_one_that_is_never_closed():
    assert render("a >!b <i>c</i> >!d!< e", "markdown").text.strip() == "a >!b c d e"
