"""A form acts once, and only on what its page showed."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from browsers import click
from consoles import PASSWORD, console
from crowds import PARCEL, campaign
from galleries import DELIVERY, HARMLESS, SCAM
from holue.demo import sample_posts
from holue_gallery.contents import Row, text_id
from pages import tabs_of
from reviews import Office, record
from servers import until

HERE = "/galleries/abuse"


@pytest.fixture
def site(redis_stream, abuse):
    with console(redis_stream, audits_per_hour=0) as running:
        yield running


@pytest.fixture
def open_(site):
    return tabs_of(site)


def test_an_old_page_does_nothing_to_a_wave_that_has_been_dealt_with(redis_stream, unaware):
    redis_stream.send(*campaign(PARCEL, 12))
    with redis_stream.worker(track_waves=True), console(redis_stream) as site:
        waves, open_ = site.components.waves, tabs_of(site)
        (wave,) = until(waves.listing)
        form, dismiss, reopen = (f"/waves/{wave.id}/{x}" for x in ("examples", "dismiss", "reopen"))
        old = open_("/waves")
        preview = old.send(form, gallery="abuse", label="other", dry_run="true")
        dismissed = open_("/waves").send(form, dismiss)
        assert preview.publish().is_stale

        again = open_("/waves").send(reopen)
        again.send(form, gallery="abuse", label="parcel", dry_run="true").publish()
        assert old.send(form, dismiss).is_stale and dismissed.send(reopen).is_stale
        assert waves.get(wave.id).handling.enrolled_as == "abuse/parcel"


def test_an_old_audit_brings_back_no_text_and_overwrites_no_label(open_, abuse):
    abuse.edit(lambda old: old.background([Row(SCAM)]), force=True)
    audit, id_ = open_(f"{HERE}/audit"), text_id(SCAM)
    abuse.edit(lambda old: old.move([id_], "harassment"), force=True)
    assert audit.send(f"{HERE}/audit", **{id_: "="}).is_stale
    abuse.edit(lambda old: old.without([id_]), force=True)
    assert "no longer in the gallery" in audit.send(f"{HERE}/audit", **{id_: "="}).text
    assert id_ not in abuse.contents.entries


def test_a_gallerys_forms_are_refused_after_an_edit_but_not_after_learning(open_, abuse):
    page, texts = open_(HERE), open_(f"{HERE}/texts")
    abuse.editor.edit(lambda old: old.learn([Row(HARMLESS)]), "learn: 1 verdicts")
    preview = page.send(HERE, action="flag", dry_run="true")
    assert preview.answer.is_success

    abuse.edit(lambda old: old.set(fpir=0.03))
    chosen = text_id(sample_posts("harassment")[0])
    assert preview.publish().is_stale and page.send(HERE, remove="true").is_stale
    assert texts.send(f"{HERE}/texts", ids=chosen, to="nowhere").is_stale
    assert page.send(f"{HERE}/delete", gallery="abuse").is_stale
    assert page.send(
        f"{HERE}/background", pasted=DELIVERY
    ).answer.is_success  # it overwrites nothing


def test_a_page_of_a_deleted_gallery_does_nothing_to_its_namesake(open_, abuse, admin):
    page = open_(HERE)
    abuse.gallery.delete()
    admin.standard("abuse")
    assert page.send(HERE, remove="true").is_stale


def test_a_form_that_is_sent_twice_at_once_is_carried_out_once(open_, abuse):
    page, version = open_(HERE), abuse.gallery.head()
    with ThreadPoolExecutor(2) as threads:
        both = threads.map(lambda _: page.send(f"{HERE}/background", pasted=HARMLESS), range(2))
        assert sorted(each.is_repeated for each in both) == [False, True]
    assert abuse.gallery.head() == version + 1
    assert page.send(f"{HERE}/background", pasted=DELIVERY).answer.is_success


def test_a_refused_form_can_be_sent_again(site, open_):
    page, typed = open_("/users"), {"what": "add", "name": "ben", "password": PASSWORD}
    site.components.accounts.add_token("ben", "scorer")
    new = {"seen": []} | typed
    assert "already a user or token" in page.send("/users", **new).text
    site.components.accounts.remove("ben", "token")
    assert "You added the user ben" in page.send("/users", **new).text


def test_an_old_page_overwrites_no_budget_and_no_role(site, open_):
    accounts, budget = site.components.accounts, site.components.budget
    accounts.add_user("abe", "admin", PASSWORD)
    overview, users = open_("/overview"), open_("/users")
    budget.set(50)
    accounts.set_role("abe", "user", "scorer")
    assert overview.send("/overview/budget", per_hour="900").is_stale
    assert users.send("/users", what="role", role="admin").is_stale
    assert (budget.per_hour, accounts.find("abe").role) == (50, "scorer")


def test_discarding_spares_the_verdicts_that_came_after_the_page(site, open_, redis_stream):
    office = Office(redis_stream.redis, topic_prefix=redis_stream.prefix)
    office.receive(record(1), record(2))
    office.settle("ben", None)
    page = open_(HERE)
    office.now += 600
    (later,) = office.settle("ben", None)
    waiting = []
    site.components.learn = lambda name, force: waiting.extend(office.queue.lessons.of(name))
    page.send(f"{HERE}/learn", discard="true")
    assert [each.id for each in waiting] == [later.decision_id]


def test_every_form_that_changes_something_at_once_has_a_ticket(open_):
    for address in "/overview", "/galleries", HERE, f"{HERE}/texts", f"{HERE}/audit", "/users":
        forms = re.findall(r'<form[^>]*method="post".*?</form>', open_(address).text, re.S)
        unguarded = [each for each in forms if 'name="ticket"' not in each]
        assert all("/sign-out" in each or ">Preview<" in each for each in unguarded), address


def test_going_back_from_a_preview_keeps_the_choices_and_shows_no_erased_text(
    redis_stream, unaware, enter
):
    redis_stream.send(*campaign(PARCEL, 12))
    with redis_stream.worker(track_waves=True), console(redis_stream) as site:
        (wave,) = until(site.components.waves.listing)
        page = enter(site)
        page.goto("/waves")
        unticked = page.locator(f"[value='{wave.example_ids[1]}']")
        unticked.uncheck()
        page.fill("[name=label]", "parcel")
        click(page, "text=Enroll…")
        site.api("admin", "program").post(
            "/v1/erase", json={"texts": wave.examples[:1]}
        ).raise_for_status()
        click(page, "text=Go back and change it")
        expect(page.locator("[name=example_ids]")).to_have_count(11)
        expect(page.locator("[name=label]")).to_have_value("parcel")
        expect(unticked).not_to_be_checked()
