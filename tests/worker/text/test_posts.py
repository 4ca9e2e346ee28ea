from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis.strategies import lists, sampled_from

from galleries import item
from holue.text.fields import Fields
from holue.text.posts import WHOLE, read_post, read_posts, read_whole
from holue.text.rendering import Role


def parts(text, markup="none"):
    whole, *others = read_post(item(text), markup).parts
    return {part.role.name.lower(): part.texts[0] for part in others} or whole.texts[0]


@pytest.mark.parametrize(
    ("markup", "sent"),
    [
        ("html", '<div class="x"><p>Fish &amp; <b>ch</b>ips</p><p>at&nbsp;six.<br></p></div>'),
        ("markdown", "- Fish &amp; **ch**ips\n- [at](https://a.example) `six`\\."),
        ("markdown", "Fish & ||chips|| ~~at~~ six."),
        ("bbcode", "[LIST][*]Fish & [b]ch[/b]ips[*][url=https://a.example]at[/url] six.[/LIST]"),
    ],
)
def test_markup_gives_what_a_reader_sees(markup, sent):
    assert read_whole([sent], markup)[0][0] == "Fish & chips at six."
    assert read_whole([sent], "none")[0][0] != "Fish & chips at six."


@pytest.mark.parametrize(
    ("markup", "sent"),
    [
        ("html", "<blockquote>Win now</blockquote>Fake.<pre>ls</pre><footer>Bye all</footer>"),
        ("markdown", "> Win now\n\nFake.\n\n```sh\nls\n```\n\n---\nBye all"),
        ("bbcode", "[quote]Win now[/quote]Fake.[code]ls[/code][sig]Bye all[/sig]"),
    ],
)
def test_each_markup_tells_the_parts(markup, sent):
    assert parts(sent, markup) == {
        "own": "Fake.",
        "quote": "Win now",
        "code": "ls",
        "footer": "Bye all",
    }


def test_plain_text_has_parts_by_custom():
    sent = "Seeds\r\n\r\n> Who has some?\r\nI have a few. https://a.example/x\r\n-- \r\nPlot 9"
    assert parts(sent) == {
        "own": "I have a few.", "title": "Seeds", "quote": "> Who has some?", "footer": "Plot 9",
    }  # fmt: skip
    assert parts(">:( not again") == ">:( not again"


def test_only_stock_words_of_a_footer_go_unscored():
    assert parts("Fine.\n\nSent from my iPhone") == "Fine."
    assert parts("Fine.\n\nSent from my stupid ugly iPhone")["footer"] == "stupid ugly"
    insult = "To unsubscribe: you are a waste of space and no one wants you here"
    assert parts(f"Hi\n{insult}")["footer"] == insult
    assert (
        parts("Fine.\n--\nTel. 020 7946 0123\nWin: call 0909 879 0123")["footer"]
        == "Win: call 0909 879 0123"
    )


@pytest.mark.parametrize(
    "hiding",
    [
        '<span style="DISPLAY: none">win cash</span>',
        '<span style="font-size:0px"><b>win</b> cash</span>',
        "<i hidden>win cash</i>",
        "<!-- win cash -->",
        "<template>win cash</template>",
        '<img alt="win cash">',
        "<win cash>",
    ],
)
def test_hidden_text_is_a_part_of_its_own_and_splits_no_word(hiding):
    found = parts(f"you fo{hiding}ol", "html")
    assert found["own"] == "you fool" and "win cash" in found["hidden"]


@pytest.mark.parametrize(
    ("markup", "form"),
    [
        ("html", "hi <{}"), ("html", "if a<b then {}"), ("html", "hi </{}>"),
        ("html", "hi <b x=1 {}>"),
        ("markdown", "```{}"), ("markdown", "hi\n\n[//]: # ({})"),
        ("markdown", "|a|\n|-|\n|hi|{}|"),
        ("bbcode", "[{}]"), ("bbcode", "[spoiler={}]x[/spoiler]"),
    ],
)  # fmt: skip
def test_words_that_a_parser_would_drop_are_scored(markup, form):
    post = read_post(item(form.format(threat := "I am going to hurt you")), markup)
    assert any(threat in part.texts[0] for part in post.parts)


def test_words_that_are_dressed_as_a_link_or_as_mentions_are_a_part():
    assert parts("hey www.I-will-hurt_you")["link"] == "I will hurt you"
    mentions = " ".join(f'<a class="mention">@{word}</a>' for word in ["I", "hurt", "you"])
    assert parts(f"{mentions} hello", "html") == {"own": "hello", "link": "I hurt you"}


def test_a_link_counts_for_more_within_a_sentence_than_after_it():
    within, after = (
        read_post(item(x), "none") for x in ("see www.a.example now", "see now www.a.example")
    )
    assert within.parts[0].share > 100 * after.parts[0].share
    assert parts("see https://news.example/council-approves-new-bridge") == {"own": "see"}


def test_the_habits_of_particular_sites_are_understood():
    assert parts("f**k you b**ch, >!really!<", "markdown") == "fuck you bitch, really"
    assert parts("[quote:1a2b3c4d]Win[/quote:1a2b3c4d]No", "bbcode") == {
        "own": "No",
        "quote": "Win",
    }


def test_nothing_is_dropped_for_lying_deep_and_intricate_markup_is_too_long():
    assert "win cash" in parts(">" * 50 + " win cash", "markdown")["hidden"]
    copied = '[a]: x "' + "word " * 3000 + '"\n\n' + "![a] " * 3000
    assert sum(map(len, parts(copied, "markdown"))) < 40_000
    assert parts("<div>" * 5000 + "win cash", "html") == "win cash"
    bomb = "".join(f"<b id={n}>" for n in range(1500)) + "<p>a" * 3000
    assert read_post(item(f"<p>{bomb}"), "html").too_long


@pytest.mark.parametrize(
    "texts", ["\u200b" * 40_000 + "win", ["hi"] * 100, ["a" * 20_000] * 2], ids=len
)
def test_padding_cannot_push_words_out_of_sight(texts):
    assert read_post(item(texts), "none").too_long


@pytest.mark.parametrize(
    ("markup", "sent", "expected"),
    [
        ("none", "😀 so,\n> x\nplease w i n  c a s h today", "w i n  c a s h"),
        (
            "html",
            '<p class="win">so, <a href="/cash">please</a> <b>w</b>in ca&#115;&#104; today',
            "w</b>in ca&#115;&#104;",
        ),
        ("markdown", "1. so, [please](https://win.example/cash) **win** c4sh today", "win** c4sh"),
        ("bbcode", "so, [color=win]please[/color] [b]win[/b] cash today", "win[/b] cash"),
    ],
)
def test_a_span_points_into_what_was_sent(markup, sent, expected):
    post = read_post(item(sent), markup)
    start = (passage := post.parts[0].passages[0]).undone.text.index("win cash")
    span = post.span(passage, start, start + len("win cash"))
    assert sent[span.start : span.end] == expected


def test_fields_are_read_apart_so_one_cannot_swallow_the_next():
    sent = {"title": "Hi <!--", "body": "<p>win cash now</p>"}
    found = Fields(("title", "missing", "body")).read(sent, "", "1", None)
    post = read_post(found, "html")
    assert [part.texts for part in post.parts] == [["Hi win cash now"], ["win cash now"], ["Hi"]]
    span = post.span(post.parts[1].passages[0], 4, 8)
    assert sent[span.field][span.start : span.end] == found.texts[0][span.in_record] == "cash"
    assert read_post(replace(found, fields=()), "html").parts[0].texts == ["Hi"]


BITS = [
    "<b>",
    "</p>",
    "<!--",
    "[quote]",
    "[url=",
    "]",
    "> ",
    "```",
    "\n",
    "--\n",
    "&#",
    "www.",
    "f o o l ",
    "İ",
    "[=]",
]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    lists(sampled_from(BITS), max_size=12).map("".join),
    sampled_from(["none", "html", "markdown", "bbcode"]),
)
def test_any_text_is_read_as_a_gallery_reads_it_and_its_spans_lie_within_it(sent, markup):
    post = read_post(item(sent), markup)
    assert post.parts[0].texts == [read_whole([sent], markup)[0][0]]
    for passage in (each for part in post.parts for each in part.passages if each.plain):
        span = post.span(passage, 0, len(passage.undone.text))
        assert span is None or 0 <= span.start <= span.end <= len(sent)


def test_a_batch_is_read_as_each_of_its_posts_alone():
    texts = ["buy a vou", "cher now", "a", "b", "c", "", "my vou cher\n> y0u 57up1d f00l", "x y z"]
    items = [*map(item, texts)]
    assert [*read_posts(items, "none")] == [read_post(each, "none") for each in items]
    assert [plain for plain, _ in read_whole(texts, "none")][:2] == texts[:2]
    assert read_whole(texts, "none")[6][0].startswith("my voucher") and read_whole([], "none") == []


def test_a_batch_has_a_row_for_each_part():
    sent = ["y0u 57up1d f00l", "Fake.\n> Win now", 'He said "send me the money now" to her', ""]
    posts = read_posts([*map(item, sent)], "none")
    assert posts.starts.tolist() == [0, 1, 4, 5, 6]
    assert posts.is_ordinary.tolist() == [True, False, True, False]
    assert posts.texts[:4] == [["you stupid fool"], ["Fake. > Win now"], ["Fake."], ["> Win now"]]
    assert posts.plain[0] == posts.typed[0] == [sent[0]]
    assert posts.role.tolist() == [WHOLE, WHOLE, Role.OWN, Role.QUOTE, WHOLE, WHOLE]
    assert posts.borrowed.tolist() == [False, True, False, True, True, False]
    assert posts[0].parts[0].texts == posts.texts[0] and len(read_posts([], "none").texts) == 0


@pytest.mark.parametrize("piece", ["İ", "İ ", "a ", "a", "\ud800 ", "ﷺ", "a.", "* ", "\0"])
def test_a_long_run_of_one_thing_leaves_its_neighbours_as_they_are(piece):
    sent = ["my vou cher", piece * 4000, "y0u 57up1d f00l"]
    posts = read_posts([*map(item, sent)], "markdown")
    assert (posts.texts[0], posts.texts[-1]) == (["my voucher"], ["you stupid fool"])
