import gzip
import io

import pytest

from holue.text.files import read_rows
from holue_gallery.errors import HolueError

ROWS = [("Win £5, now", "spam"), ('He said "hi"; ok', "ham")]
CSV = 'text,label\n"Win £5, now",spam\n"He said ""hi""; ok",ham\n'
TSV = 'text\tlabel\nWin £5, now\tspam\nHe said "hi"; ok\tham\n'
JSONL = (
    '{"text": "Win £5, now", "label": "spam"}\n\n{"Text": "He said \\"hi\\"; ok", "LABEL": "ham"}'
)


def read(name, content):
    content = content.encode() if isinstance(content, str) else content
    return list(read_rows(io.BytesIO(content), name))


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
    ],
)
def test_files_as_people_save_them(name, content):
    assert [(row.fields["text"], row.fields["label"]) for row in read(name, content)] == ROWS


def test_one_text_a_line_is_taken_as_it_is():
    rows = read("a.txt", 'text me\n\n"a", b\u2028c\n  \n{sic}\n')
    assert [row.fields["text"] for row in rows] == ["text me", '"a", b\u2028c', "{sic}"]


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
        ("a.xlsx", b"PK", "save it as CSV"),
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
