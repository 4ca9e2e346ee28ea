import shutil
from pathlib import Path

import pytest

from galleries import DELIVERY, HARMLESS, INSULT, SCAM, Handle, examples
from holue.admin.folders import as_files, read_folder, write_folder
from holue.starter import default_background
from holue_gallery.contents import Contents, Row, text_id
from holue_gallery.policy import Policy

ODD = ["two\nlines", '{"text": "looks like JSON"}', "text,label", "\ufeffa mark", "a\u2028b", "=1"]
ODD += ["<<<<<<< HEAD"]


def files_in(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def append(path, line):
    with Path(path).open("a") as file:
        print(line, file=file)


def test_every_kind_of_entry_and_name_comes_back_as_it_was(tmp_path):
    names = ["../up", "a/b", "a b", "Мошенничество", "骗" * 200, ".hidden", "x.txt"]
    contents = (
        Contents(Policy(fpir=0.03, starter=True))
        .start_from([Row("packaged", "spam"), Row("packaged and harmless")])
        .add([Row(f"of {name}", name) for name in names], action="block", policy_text='No "x"\n!')
        .add([Row(text, "odd") for text in ODD] + [Row("only corrected", "pinned")])
        .background([Row("plain"), Row("by someone", "ash"), Row("confirmed")])
        .train([Row("for training", "weather")])
        .correct([Row("confirmed"), Row("a mistake"), Row("packaged", "spam"), Row("p", "pinned")])
        .without([text_id("only corrected")])
    )
    write_folder(tmp_path / "g", as_files(contents, contents.new_texts))
    assert read_folder(tmp_path / "g") == contents and [*tmp_path.iterdir()] == [tmp_path / "g"]


def test_promoting_from_staging_keeps_what_production_learned(holue, abuse, admin):
    holue("gallery", "pull", "abuse", "g")
    pulled = files_in("g")
    holue("gallery", "apply", "staging", "g")
    staging = Handle(admin, admin.store.open("staging"))
    assert (staging.contents, staging.gallery.head()) == (abuse.contents, 2)

    taught = [Row(HARMLESS, "crypto_scam"), Row(default_background()[0]), Row(INSULT, "harassment")]
    abuse.edit(lambda old: old.learn(taught), force=True)
    holue("gallery", "pull", "abuse", "g")
    assert files_in("g") == pulled
    assert "nothing was changed" in holue("gallery", "apply", "abuse", "g").stdout

    staging.edit(lambda old: old.remove_classes(["harassment"]).add(examples("delivery_scam")))
    append("g/README.md", "Ours.")
    holue("gallery", "pull", "staging", "g")
    assert {*files_in("g")} ^ {*pulled} == {
        "README.md", "examples/harassment.txt", "examples/delivery_scam.txt",
    }  # fmt: skip
    append("g/examples/crypto_scam.txt", SCAM)
    said = holue("gallery", "diff", "abuse", "g").stdout
    for line in (
        f"examples/crypto_scam.txt\n+ {SCAM}\n", '- harassment: action = "flag"',
        "that are kept: 2.", "whose class it lacks: 1.",
    ):  # fmt: skip
        assert line in said
    holue("gallery", "apply", "abuse", "g", "--dry-run")
    assert abuse.gallery.head() == 3
    holue("gallery", "apply", "abuse", "g")
    assert abuse.gallery.head() == 4
    assert abuse.labels(HARMLESS, DELIVERY, INSULT) == ["crypto_scam", "delivery_scam", None]
    assert "is as g has it" in holue("gallery", "diff", "abuse", "g").stdout
    abuse.edit(lambda old: old.unlearn([default_background()[0]]))
    assert abuse.contents.entries[text_id(default_background()[0])].is_plain_background


def test_an_erased_text_stays_out(holue, abuse):
    holue("gallery", "pull", "abuse", "g")
    holue("erase", "--text", default_background()[0])
    said = holue("gallery", "apply", "abuse", "g").stdout
    assert "nothing was changed" in said and "1 texts of the folder have been erased" in said


def test_files_as_windows_saves_them_are_the_same(holue, abuse):
    holue("gallery", "pull", "abuse", "g")
    for name, content in files_in("g").items():
        Path("g", name).write_bytes(b"\xef\xbb\xbf" + content.replace(b"\n", b" \r\n\r\n"))
    Path("g/examples/harassment.txt").rename("g/examples/Harassment.TXT")
    assert "is as g has it" in holue("gallery", "diff", "abuse", "g").stdout


@pytest.mark.parametrize(
    ("path", "line", "cause"),
    [
        ("gallery.toml", "[classes.parcel]", "'parcel' has no example"),
        ("gallery.toml", "acton = 1", "acton"),
        ("gallery.toml", "= =", "is not TOML"),
        ("examples/crypto-scam.txt", SCAM, "check its spelling"),
        ("examples/more.csv", SCAM, "would not be read"),
        ("examples/harassment.txt", examples("crypto_scam")[0].text, "labelled both"),
        ("corrections.jsonl", '{"text": "a", "label": "typo"}', "no class 'typo'"),
        ("corrections.jsonl", "{bad", "corrections.jsonl, line 1"),
        ("examples/harassment.txt", "<<<<<<< HEAD", "line 21 is a conflict marker"),
        ("examples/harassment.jsonl", '{"text": "a", "label": "b"}', "has the label 'b'"),
        ("backgrond.txt", HARMLESS, "would not be read"),
    ],
)
def test_a_mistake_in_a_folder_is_named_and_changes_nothing(holue, abuse, path, line, cause):
    holue("gallery", "pull", "abuse", "g")
    append(f"g/{path}", line)
    for name in "abuse", "new":
        assert cause in holue("gallery", "apply", name, "g", status=1).stderr
    assert (abuse.gallery.head(), abuse.admin.store.names()) == (2, ["abuse"])


def test_what_a_class_has_learned_does_not_hide_the_loss_of_its_file(holue, abuse):
    abuse.edit(lambda old: old.learn([Row(INSULT, "harassment")]), force=True)
    holue("gallery", "pull", "abuse", "g")
    Path("g/examples/harassment.txt").unlink()
    assert "has no example" in holue("gallery", "apply", "abuse", "g", status=1).stderr


def test_empty_settings_are_not_taken_for_the_defaults(holue, abuse):
    holue("gallery", "pull", "abuse", "g")
    Path("g/gallery.toml").write_text("")
    assert "is empty" in holue("gallery", "apply", "abuse", "g", status=1).stderr


def test_pull_overwrites_only_a_folder_that_it_wrote(holue, abuse, write):
    write("background.txt", ["mine"])
    assert "choose another folder" in holue("gallery", "pull", "abuse", ".", status=1).stderr
    assert Path("background.txt").read_text() == "mine\n"


def test_a_folder_of_the_first_format_is_applied_and_pulled_the_same(holue):
    shutil.copytree(Path(__file__).parents[2] / "formats/folder-1", "g")
    holue("gallery", "apply", "shop", "g")
    holue("gallery", "pull", "shop", "again")
    assert read_folder(Path("again")) == read_folder(Path("g"))
    assert holue.json("gallery", "show", "shop")["classes"][0]["policy_text"] == "No scams."
