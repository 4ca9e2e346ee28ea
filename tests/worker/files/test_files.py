import gzip
import io

import openpyxl
import pyarrow.parquet
import pytest

from holue.cli.inputs import FileItems
from holue.files.rows import read_rows
from holue.text.fields import Fields
from holue_gallery.errors import HolueError

ROWS = [("Win £5, now", "spam"), ('He said "hi"; ok', "ham")]
CSV = 'text,label\n"Win £5, now",spam\n"He said ""hi""; ok",ham\n'
TSV = 'text\tlabel\nWin £5, now\tspam\nHe said "hi"; ok\tham\n'
JSONL = (
    '{"text": "Win £5, now", "label": "spam"}\n\n{"Text": "He said \\"hi\\"; ok", "LABEL": "ham"}'
)


def read(name, content, **fields):
    content = content.encode() if isinstance(content, str) else content
    return list(read_rows(io.BytesIO(content), name, None, Fields(**fields)))


def workbook(*sheets):
    book = openpyxl.Workbook(write_only=True)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("A.CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("a.csv", CSV.replace("\n", "\r")),
        ("a.csv", "Removed posts, May,\n,,\n" + CSV.replace("\n", "\n,\n\n")),
        ("a.csv", CSV.replace("text,label", '"Text", Label ,')),
        ("a.csv", 'sep=;\nlabel;text\nspam;Win £5, now\nham;"He said ""hi""; ok"\n'),
        ("a.csv", TSV),
        ("a.tsv", TSV),
        ("a.txt", TSV),
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)),
        ("a.jsonl", "\ufeff" + JSONL),
        ("standard input", JSONL),
        ("standard input", CSV),
        pytest.param(
            "a.xlsx", workbook([["Notes"]], [["May"], [], ["Text", "LABEL"], *ROWS]), id="xlsx"
        ),
        pytest.param(
            "a.parquet", parquet([{"text": t, "Label": x} for t, x in ROWS]), id="parquet"
        ),
    ],
)
def test_files_as_people_save_them(name, content):
    assert [(row.fields["text"], row.fields["label"]) for row in read(name, content)] == ROWS


def test_one_text_a_line_is_taken_as_it_is():
    rows = read("a.txt", 'text me\n\n"a", b\u2028c\n  \n{sic}\n')
    assert [row.fields["text"] for row in rows] == ["text me", '"a", b\u2028c', "{sic}"]


@pytest.mark.parametrize(
    "lines", ["Hi, all\nNo, thanks\nYes, please\n", "Win 1,000 now\nWin 2,000 now\nWin 5,000 now\n"]
)
def test_piped_sentences_with_commas_are_no_table(lines):
    assert [row.fields["text"] for row in read("standard input", lines)] == lines.splitlines()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'Room,CONTENT,Who\nhelp,"Ok\nsee you",7\n'),
        ("standard input", 'Room,CONTENT,Who\nhelp,"Ok\nsee you",7\n'),
        ("a.xlsx", workbook([["Room", "CONTENT", "Who"], ["help", "Ok\nsee you", 7.0]])),
        ("a.parquet", parquet([{"Room": "help", "CONTENT": "Ok\nsee you", "Who": 7}])),
    ],
    ids=["csv", "piped", "xlsx", "parquet"],
)
def test_a_table_obeys_the_field_settings_and_its_other_columns_are_the_context(name, content):
    (row,) = read(name, content, **(names := {"texts": ("Content",), "author": "who"}))
    item = Fields(**names).read(row.fields, "", "1", None)
    assert (item.texts, item.author, item.context) == (["Ok\nsee you"], "7", {"Room": "help"})


def test_a_path_leads_into_a_parquet_column_and_a_context_column_stays_the_context():
    fields, rows = Fields(("post.body",)), [{"post": {"body": "hi"}, "context": [1], "n": 2}]
    (row,) = read("a.parquet", parquet(rows), texts=fields.texts)
    item = fields.read(row.fields, "", "1", None)
    assert (item.texts, item.context) == (["hi"], [1])


def test_parquets_bytes_and_nanoseconds_are_read_as_text():
    table = pyarrow.table({"text": [b"hi"], "at": pyarrow.array([1], pyarrow.timestamp("ns"))})
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    (row,) = read("a.parquet", file.getvalue())
    assert (row.fields["text"], row.fields["at"]) == ("hi", "1970-01-01 00:00:00.000000001")


def test_a_workbook_with_texts_on_two_sheets_is_ambiguous():
    with pytest.raises(HolueError, match="texts on 2 sheets"):
        read("a.xlsx", workbook([["text"], ["a"]], [["text"], ["b"]]))


def test_a_single_column_keeps_its_commas():
    rows = read("a.csv", 'text\nyes, please\n"two\nlines"\n')
    assert [row.fields["text"] for row in rows] == ["yes, please", "two\nlines"]


def test_a_bad_row_names_its_line_and_spares_the_rest():
    bad, good = read("a.csv", "Title\ntext,label\nyes, please,ham\nno,ham\n")
    assert (bad.where, good.fields["text"]) == ("a.csv, line 3", "no")
    assert "more cells than the header" in bad.problem


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "body,label\nhi,ham\n", "no header row with a column named text"),
        ("a.csv", "text,text\na,b\n", "two columns named text"),
        ("a.csv", 'text,label\n"open,ham\nnext,ham\n', "line 2: a quote is not closed"),
        ("a.csv", CSV.encode("cp1252"), "save it as UTF-8"),
        ("a.csv", CSV.encode("utf-16"), "save it as UTF-8"),
        ("a.txt", "plain words\n".encode("utf-16-le"), "save it as UTF-8"),
        ("a.json", '[\n  {"text": "hi"}\n]', "one object on each line"),
        ("a.ods", b"PK", "save it as .xlsx or CSV"),
        ("a.xlsx", b"PK", "not an Excel workbook"),
        ("standard input", "user, message\nash, hello, all\nelm, no\n", "looks like a table"),
        ("standard input", '[\n  {"text": "hi"}\n]', "one object on each line"),
        ("a.parquet", b"PAR1", "not a Parquet file"),
        ("standard input", "Author,Content\nash,hi\n", "looks like a table"),
        (
            "standard input",
            'Export\nWho;Said\nash;"hi\nall"\nelm;no, thanks\n',
            "looks like a table",
        ),
        ("standard input", '1,"hi, all",ham\n2,no,ham\n3,win,spam\n', "looks like a table"),
        ("a.txt.gz", b"not gzip", "cannot read a.txt.gz"),
        pytest.param("a.txt", "x" * 4_000_001, "over 4,000,000 characters", id="long line"),
    ],
)
def test_what_cannot_be_read_is_named(name, content, cause):
    with pytest.raises(HolueError, match=cause):
        read(name, content)


@pytest.mark.parametrize(
    ("start", "repeated", "cause"),
    [
        (b"text\n", b"\n", "blank lines"),
        (b"text,id\n", b" " * 10_000 + b",\n", "blank lines"),
        (b"text,id\n", b'"' + b"a" * 1000 + b'\n",', "line 2 has over 4,000,000 characters"),
    ],
    ids=["empty lines", "long blank lines", "one row"],
)
def test_an_endless_file_with_no_rows_is_refused(start, repeated, cause):
    class Endless(io.RawIOBase):
        left = start

        def readable(self):
            return True

        def readinto(self, buffer):
            self.left += (
                repeated * (len(buffer) // len(repeated) + 1) * (len(self.left) < len(buffer))
            )
            buffer[:], self.left = self.left[: len(buffer)], self.left[len(buffer) :]
            return len(buffer)

    with pytest.raises(HolueError, match=cause):
        list(read_rows(io.BufferedReader(Endless()), "a.csv"))


@pytest.mark.parametrize(
    "content", [b'{"id": "p-1", "author": "a", "text": "hello"}', b"id,author,text\np-1,a,hello"]
)
def test_the_own_form_keeps_its_id_and_author_whatever_the_stream_calls_them(content):
    fields = Fields(id="post", author="user.name")
    (item,) = FileItems(io.BytesIO(content), "posts", None, fields)
    assert (item.id, item.author, item.context) == ("p-1", "a", None)


def test_only_a_column_that_must_be_one_cannot_come_twice():
    (item,) = FileItems(io.BytesIO(b"author,text,author\na,hello,a"), "t.csv", None, Fields())
    assert (item.texts, item.author) == (["hello"], "a")
