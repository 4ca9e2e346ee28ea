"""Each key of the review page does one thing, and only to what its page showed."""

from playwright.sync_api import expect

from browsers import inspect, press
from consoles import console
from galleries import DELIVERY
from holue.messages import AppliedRule
from holue.review.items import Delivery
from reviews import Office, record

# Presses N, and again as soon as the next case is there.
TWICE = """async () => {
    const shown = () => document.querySelector("[name=ids]").value, first = shown();
    const n = () => document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "n", bubbles: true}));
    await new Promise((resolve) => {
        new MutationObserver(() => shown() !== first && resolve()).observe(document.documentElement, {childList: true});
        n();
    });
    n();
}"""  # noqa: E501


def office_of(stream):
    return Office(stream.redis, topic_prefix=stream.prefix)


def verdicts(office):
    entries = office.stream("log", b"entry")
    return [(each["id"], each["event"], each["action"]) for each in entries if each["by"] != "p"]


def test_a_second_press_and_another_tab_decide_nothing_unseen(redis_stream, abuse, enter):
    office = office_of(redis_stream)
    office.receive(*(record(n, at=office.now - 9 + n) for n in range(3)))
    with console(redis_stream) as site:
        page = enter(site, "moderator")
        page.evaluate(TWICE)
        expect(page.locator("[inert]")).to_have_count(0)
        assert verdicts(office) == [("0", "verdict", "allow")]
        form = {"choice": "confirm", "ids": record(1).decision_id}
        form |= {
            name: page.input_value(f"#verdict [name={name}]") for name in ("csrf", "suggested")
        }
        assert page.request.post("/review", form=form).ok  # in another tab
        press(page, "u")
        expect(page.locator(".problem")).to_contain_text("no longer your last verdict")
        assert verdicts(office) == [("0", "verdict", "allow"), ("1", "verdict", "block")]
        press(page, "u")
        assert verdicts(office)[-1] == ("1", "undo", "flag")


def test_the_first_item_can_be_left_out_and_a_digit_keeps_its_class(redis_stream, abuse, enter):
    office = office_of(redis_stream)
    office.receive(*(record(n, f"{DELIVERY} {n}", at=office.now - 9) for n in range(3)))
    office.receive(record("insult", label="harassment", action="flag", p_error=0))
    with console(redis_stream) as site:
        page = enter(site, "moderator")
        page.keyboard.press("l")
        inspect(page, "left-out")
        press(page, "1")
        press(page, "n")
        expect(page.locator("article .id")).to_have_text("insult")
        press(page, "1")  # though its best candidate is the other class
    assert verdicts(office) == [
        ("1", "verdict", "block"),
        ("2", "verdict", "block"),
        ("0", "verdict", "allow"),
        ("insult", "verdict", "block"),
    ]


def test_buttons_uphold_or_overrule_a_rule_with_or_without_a_gallery(redis_stream, abuse, enter):
    office, rule = office_of(redis_stream), AppliedRule(name="site", version=1, at_least="block")
    for number in range(4):
        item = record(number, label=None, reasons=[], rules=[rule])
        item.action, item.matches = "block", item.matches[: number // 2]
        office.appeal("p", item.decision_id, Delivery(item), None)
        office.now += 1
    with console(redis_stream) as site:
        page = enter(site, "moderator")
        for key in "cncn":
            expect(page.locator("[value=confirm]")).to_contain_text("and the ruleblock")
            expect(page.locator("[value=none]")).to_contain_text("overrule the ruleallow")
            press(page, key)
    assert [action for *_, action in verdicts(office)] == ["block", "allow"] * 2


def test_one_key_clears_an_account_and_an_appeal_compares_it(redis_stream, abuse, evaders, enter):
    office = office_of(redis_stream)
    for name in "cleared", "banned":
        post = record(name, label="harassment", action="flag", reasons=["account"], author=name)
        account = record(name, label="shouter", action="flag", reasons=["account"]).matches[0]
        post.matches[0].reasons, account.gallery = [], "evaders"
        post.matches.append(account)
        office.receive(post)
    with console(redis_stream) as site:
        page = enter(site, "moderator")
        inspect(page, "account-keys")
        press(page, "d")
        press(page, "c")
        cleared, banned = office.stream("log", b"entry")
        assert cleared["labels"] == {"abuse": "harassment", "evaders": None}
        assert (cleared["action"], banned["action"]) == ("flag", "block")

        api = site.api()
        api.post("/v1/appeals", json={"decision_id": banned["decision_id"]})
        case = api.post("/v1/review/next").json()
        (beside,) = api.get(f"/v1/review/{case['decision_id']}/account").json()
        assert (beside["label"], len(beside["examples"])) == ("shouter", 12)
        verdict = {"decision_id": case["decision_id"], "labels": {"evaders": "shouter"}}
        assert api.post("/v1/verdicts", json=verdict).is_success
        assert api.post("/v1/galleries/evaders/learn", json={}).json() == {"version": None}
