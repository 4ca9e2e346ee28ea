"""The one edit layer, through each of its front ends."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event, current_thread

from consoles import console
from galleries import HARMLESS
from holue import Holue
from holue.demo import sample_posts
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


def test_edits_wait_their_turn_and_hold_up_nobody_else(redis_stream, abuse, admin, monkeypatch):
    """More of them wait than the server has threads, and more than could survive a race."""
    admin.create("other")
    begun, release, threads = Event(), Event(), set()
    with console(redis_stream) as site, ThreadPoolExecutor(45) as clients:
        embed, api = site.components.embedder.embed, site.api()

        def slow(texts, view):
            if HARMLESS in texts:
                threads.add(current_thread().name)
                begun.set()
                assert release.wait(60)
            return embed(texts, view)

        monkeypatch.setattr(site.components.embedder, "embed", slow)
        submit, queued = site.components.fits.submit, []
        monkeypatch.setattr(
            site.components.fits, "submit", lambda *a: queued.append(a) or submit(*a)
        )
        body = {"texts": [{"text": HARMLESS}]}
        first = clients.submit(api.post, "/v1/galleries/abuse/background", json=body)
        assert begun.wait(60)
        path = "/v1/galleries/abuse/rollback"
        rest = [clients.submit(api.post, path, json={"version": 2}) for _ in range(44)]
        try:
            until(lambda: len(queued) == 45)
            assert api.post("/v1/review/next").status_code == 200
            assert api.patch("/v1/galleries/other", json={"fpir": 0.1}).json()["version"] == 2
            assert abuse.gallery.head() == 2
        finally:
            release.set()
        answers = [each.result() for each in [first, *rest]]
    assert answers[0].json()["version"] == 3 and threads == {"fit_0"}
    # Version 2 leaves the history after thirty more.
    assert sorted(each.status_code for each in answers) == [200] * 30 + [404] * 15
