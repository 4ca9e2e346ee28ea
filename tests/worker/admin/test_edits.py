"""The one edit layer, through each of its front ends."""

import math
from concurrent.futures import ThreadPoolExecutor
from threading import Event, current_thread

import pytest

from consoles import console
from galleries import HARMLESS
from holue import Holue
from holue.demo import sample_posts
from holue.encoder.backbone import Backbone
from holue_gallery.contents import Row
from holue_gallery.errors import HolueError
from servers import until

POSTS = sample_posts("delivery_scam")[:10]


def test_the_command_python_and_http_make_the_same_edit(redis_stream, abuse, holue, write):
    def result():
        found = abuse.gallery.manifest()
        abuse.editor.rollback(2)
        return found.note, found.parts["entries"], found.parts["policy"]

    holue(
        "gallery", "add", "abuse", write("a.txt", POSTS), "--class", "parcel", "--action", "block"
    )
    note, *stored = result()
    assert note == "add: 10 examples of parcel"
    with Holue() as python:
        python.add("abuse", "parcel", [f" {text}\r\n" for text in POSTS], action="block")
    assert result() == (note, *stored)
    with console(redis_stream) as site:
        body = {"texts": [{"text": text, "label": "parcel"} for text in POSTS], "action": "block"}
        site.api().post("/v1/galleries/abuse/examples", json=body).raise_for_status()
    assert result() == (f"{note}, by admin", *stored)


def test_labels_are_never_overridden_or_misread_unseen(abuse, holue, write):
    file = write("a.jsonl", [{"text": text, "label": "None"} for text in POSTS])
    assert "none means no class" in holue("gallery", "add", "abuse", file, status=1).stderr
    said = holue("gallery", "add", "abuse", file, "--class", "harassment", "--shadow", "--dry-run")
    assert "10 of the rows have another label, but all go to harassment" in said.stdout
    assert (
        "Matches of harassment are only reported (a shadow does not act), in place of flagged"
        in said.stdout
    )


def test_vectors_that_are_not_finite_are_refused_before_they_are_stored(abuse, monkeypatch):
    rows, means = [Row("A text that no other test encodes", "parcel")], Backbone.means
    with monkeypatch.context() as patch, pytest.raises(HolueError, match="not finite"):
        patch.setattr(Backbone, "means", lambda *arguments: means(*arguments) * math.nan)
        abuse.add(rows)
    assert abuse.add(rows).published.version == 3


def test_edits_that_wait_hold_up_neither_moderators_nor_a_new_class(
    redis_stream, abuse, monkeypatch
):
    """More of them wait than the server has threads."""
    release, threads, queued = Event(), set(), []
    with console(redis_stream) as site, ThreadPoolExecutor(45) as clients:
        embed, submit, api = site.components.embedder.embed, site.components.fits.submit, site.api()

        def slow(texts, view):
            if HARMLESS in texts:
                threads.add(current_thread().name)
                assert release.wait(120)
            return embed(texts, view)

        def background(text):
            return api.post("/v1/galleries/abuse/background", json={"texts": [{"text": text}]})

        monkeypatch.setattr(site.components.embedder, "embed", slow)
        monkeypatch.setattr(
            site.components.fits, "submit", lambda *a: queued.append(a) or submit(*a)
        )
        first = clients.submit(background, HARMLESS)
        until(lambda: threads)
        rest = [clients.submit(background, "") for _ in range(44)]
        try:
            until(lambda: len(queued) == 45)
            assert api.post("/v1/review/next").status_code == 200
            urgent = {"texts": [{"text": text, "label": "parcel"} for text in POSTS]}
            assert api.post("/v1/galleries/abuse/examples", json=urgent).json()["version"] == 3
            assert not any(each.done() for each in rest)
        finally:
            release.set()
        assert first.result().json()["version"] == 4 and threads == {"fit_0"}
        assert {each.result().status_code for each in rest} == {422}
    assert "parcel" in abuse.contents.policy.classes
