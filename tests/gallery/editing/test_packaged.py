"""A starter gets today's packaged texts, and keeps what its admins have done."""

import pytest

from holue_gallery.contents import Entry, Row, text_id
from holue_gallery.editing import packaged
from holue_gallery.editing.editor import Editor
from holue_gallery.policy import Policy
from worlds import Synthetic, rows, texts

FIRST = [*rows(["spam", "threat", "sexual"], 8), *map(Row, texts("", 60))]
TODAY = [
    *rows(["spam", "threat", "sexual"], 8, first=2),
    *rows(["illicit", "profanity"], 8),
    *map(Row, texts("", 60, 5)),
]


class Release(Synthetic):
    def __init__(self, fingerprint, written):
        super().__init__()
        self.fingerprint, self._written = fingerprint, written

    def fill_starter(self, contents):
        filled = contents.start_from(self._written)
        return filled.set_classes({"profanity"} & filled.policy.classes.keys(), action="allow")


@pytest.fixture(autouse=True)
def _first_release(monkeypatch, tmp_path):
    (tmp_path / "first_starter.txt").write_text(" ".join(text_id(t)[:12] for t, _ in FIRST))
    monkeypatch.setattr(packaged, "files", lambda _: tmp_path)
    # What a fit makes of the texts is not on trial.
    monkeypatch.setattr("holue_gallery.editing.editor.build_parts", lambda *_: {})


@pytest.fixture
def gallery(store):
    return store.create("posts", Policy(starter=True))


def contents(gallery):
    return gallery.contents(gallery.manifest())


def edit(gallery, release, change=lambda old: old):
    Editor(gallery, release).edit(change, "test", force=True)
    return contents(gallery)


@pytest.fixture
def upgraded(gallery, redis):
    """Gives the contents after an admin's change in the first release, and a migration."""

    def upgrade(change):
        first = Release("first", FIRST)
        edit(gallery, first, lambda old: change(first.fill_starter(old)))
        aged = gallery.manifest().model_copy(update={"format": 5})
        redis.hset(gallery.key("manifests"), aged.version, aged.model_dump_json())
        Editor(gallery, Release("today", TODAY)).migrate()
        return contents(gallery)

    return upgrade


def test_the_texts_are_todays_and_the_settings_the_admins(upgraded, gallery):
    new = upgraded(lambda old: old.set(fpir=0.1).set_classes(["spam"], action="block"))
    assert new.entries == {text_id(text): Entry(label, packaged=True) for text, label in TODAY}
    assert set(gallery.texts([*new.entries]).values()) == {text for text, _ in TODAY}
    actions = [new.policy.action(name) for name in ("spam", "threat", "illicit", "profanity")]
    assert (new.policy.fpir, actions) == (0.1, ["block", "flag", "flag", "allow"])


def test_what_an_admin_removed_moved_or_confirmed_stays_so(upgraded, gallery):
    confirmed, _, removed, moved, *_ = texts("spam", 8)

    def change(old):
        old = old.remove_classes(["sexual"]).remove_texts([removed])
        return old.move([text_id(moved)], None).correct([Row(confirmed, "spam")])

    migrated = upgraded(change)
    again = edit(gallery, Release("another backbone", [*FIRST, *TODAY]))
    for new in migrated, again:
        assert "sexual" not in new.policy.classes and text_id(removed) not in new.entries
        assert new.entries[text_id(moved)] == Entry(None)
        assert new.entries[text_id(confirmed)].corrected
    assert len(again.entries) > len(migrated.entries)


@pytest.mark.parametrize("name", ["illicit", "Illicit.", "threat"])
def test_an_admins_own_class_gets_no_packaged_texts_whatever_its_name(upgraded, gallery, name):
    own = [Row(text, name) for text in texts("own", 3)]
    migrated = upgraded(lambda old: old.remove_classes(["threat"]).add(own, action="block"))
    for new in migrated, edit(gallery, Release("another backbone", TODAY)):
        assert [each for each in new.entries.values() if each.label == name] == [Entry(name)] * 3
        assert new.policy.action(name) == "block" and "profanity" in new.policy.classes
        assert ("illicit" in new.policy.classes) == (name != "Illicit.")


def test_a_class_that_would_get_nothing_keeps_what_it_has(upgraded, gallery):
    upgraded(lambda old: old.set_classes(["spam"], action="block"))
    new = edit(gallery, Release("another backbone", [r for r in TODAY if r.label != "spam"]))
    assert sum(entry.label == "spam" for entry in new.entries.values()) == 8
    assert new.policy.action("spam") == "block"


def test_later_removals_outlast_a_change_of_backbone_and_a_rollback_undoes_them(upgraded, gallery):
    whole, today, gone = upgraded(lambda old: old), Release("today", TODAY), texts("spam", 1, 9)
    cut = edit(gallery, today, lambda old: old.remove_classes(["illicit"]).remove_texts(gone))
    edit(gallery, Release("another backbone", FIRST))
    assert edit(gallery, today).entries == cut.entries
    Editor(gallery, today).rollback(2)  # to the first release's version
    assert contents(gallery) == whole


def test_a_class_removed_in_the_first_release_returns_with_todays_texts(gallery):
    first, today = Release("first", FIRST), Release("today", TODAY)
    edit(gallery, first, lambda old: first.fill_starter(old).set_classes(["spam"], action="block"))
    edit(gallery, first, lambda old: old.remove_classes(["spam"]))
    Editor(gallery, today).migrate()
    Editor(gallery, today).rollback(2)
    spam = {key for key, entry in contents(gallery).entries.items() if entry.label == "spam"}
    assert spam == {text_id(text) for text, label in TODAY if label == "spam"}
    assert contents(gallery).policy.action("spam") == "block"
