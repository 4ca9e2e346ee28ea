"""The manual's commands, examples, schemas and links, and the files in deploy/."""

import importlib.util
import itertools
import json
import re
import shlex
import shutil
import sqlite3
from contextlib import suppress

import jsonschema
import pytest
import typer
import yaml
from prometheus_client import generate_latest
from pydantic import ValidationError

from galleries import SCAM
from holue import Holue, HolueError
from holue.cli import app
from holue.cli.gallery import POLICY
from holue.cli.serving import _milliseconds_ago
from holue.cli.session import load_settings
from holue.demo import sample_posts
from holue.messages import ReviewRecord
from holue.pipeline.scorer import Scorer
from holue.settings import Settings
from holue.starter import default_background
from holue.telemetry.metrics import RecordMetrics, ServiceMetrics, WebhookMetrics
from holue_gallery.policy import Policy
from reviews import Office
from servers import ROOT

PAGES = [ROOT / f"{name}.md" for name in ("README", "CONTRIBUTING", "CHANGELOG")]
PAGES += sorted(ROOT.glob("docs/*.md"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def commands(page):
    """The arguments of each `holue`, at the start of a line or after a pipe."""
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    found = re.findall(r"(?:^|\| |\$\()holue ((?:'[^']*'|\"[^\"]*\"|[^\n|&)<>#])*)", script, re.M)
    return [shlex.split(arguments.removesuffix(" 2")) for arguments in found]


def parse(arguments):
    """As the command does, with every value converted and checked, but without running it."""
    command = typer.main.get_command(app)
    while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    with suppress(typer.Exit):  # after --help or --version
        given = {
            k: v
            for k, v in command.make_context("holue", arguments).params.items()
            if v not in (None, (), [])
        }
        load_settings(**{name: given[name] for name in given.keys() & Settings.model_fields.keys()})
        if command.name != "evaluate":  # whose --fpir is a list
            Policy(**{name: given[name] for name in given.keys() & POLICY.split()})
        _milliseconds_ago(given.get("since", "1s"))


@pytest.mark.parametrize(
    "wrong",
    [
        "rnu", "gallery add a", "gallery add a b.txt --action ban", "gallery set a --fpir 2",
        "run --batch-size many", "run --batch-size 0", "run --since soon", "run --kafka acks",
    ],
)  # fmt: skip
def test_a_wrong_command_in_the_manual_would_be_noticed(wrong):
    with pytest.raises((typer.BadParameter, KeyError, ValidationError, HolueError)):
        parse(wrong.split())


def test_the_readmes_commands_build_a_gallery_that_decides(holue, write):
    posts = ROOT / "worker/holue/demo/posts"
    shutil.copy(posts / "delivery_scam.txt", "scams.txt")
    write("traffic.csv", ["text", *default_background()])
    write("posts.csv", ["text", sample_posts("delivery_scam")[0]])
    ran = {c[0]: holue(*c) for c in commands(PAGES[0]) if c[0] in ("gallery", "score")}
    assert json.loads(ran["score"].stdout)["action"] == "block"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for command in commands(page):
        parse(command)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
        ]


def test_the_manuals_rules_and_field_settings_are_taken(holue, write, tmp_path):
    holue("rules", "apply", write("rules.toml", blocks(ROOT / "docs/rules.md", "toml")))
    write("holue.toml", blocks(ROOT / "docs/reading.md", "toml"))
    link = '<a href="https://prize-desk.example">hi</a>'
    status = {"id": "1", "account": {"acct": "ash", "account_days": 1}, "content": link}
    tried = holue("rules", "test", write("posts.jsonl", [status])).stdout
    assert '"1": banned site, link from a new account; the rules ask for block' in tried


def test_every_setting_is_in_the_manual():
    manual = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in manual] == [
        "process_number"
    ]


def test_the_python_example_runs_and_mistakes_are_explained(redis, capsys):
    exec(blocks(ROOT / "docs/python.md", "python")[0])
    assert capsys.readouterr().out == "flag pending parcel_scam\n"
    with Holue() as holue:
        holue.background("shop", default_background())
        assert holue.correct("shop", "parcel_scam", [SCAM]) == holue.show("shop")["version"] == 4
        assert holue.score([SCAM, ["a\ud800", "b"]])[0].reasons == ["corrected"]
        with pytest.raises(HolueError, match="a list of texts"):
            holue.score("one text")
        with pytest.raises(HolueError, match="fpir"):
            holue.create("other", fpir=2)


def test_the_schemas_are_current_and_the_example_consumer_keeps_the_latest(
    holue, abuse, redis_stream
):
    schemas = {
        name: json.loads(holue("schema", name).stdout) for name in ("item", "decision", "review")
    }
    for name, schema in schemas.items():
        assert schema == json.loads((ROOT / f"docs/schemas/{name}.json").read_text())
    assert not jsonschema.Draft202012Validator(schemas["item"]).is_valid({"id": 1})
    abuse.edit(lambda old: old.set_classes(["crypto_scam"], always_review=True))
    with redis_stream.worker():
        for count, text in enumerate([SCAM, "Sorry, wrong chat"], 1):  # a post, and its edit
            jsonschema.validate(item := {"id": 1, "text": text}, schemas["item"])
            redis_stream.send(item)
            first, *edited = (each.json for each in redis_stream.expect("decisions", count))
    jsonschema.validate(record := redis_stream.read("review")[0].json, schemas["review"])
    office = Office(redis_stream.redis)
    office.receive(ReviewRecord(**record))
    office.settle("ana", "crypto_scam")
    jsonschema.validate(verdict := office.outbox[0], schemas["decision"])

    spec = importlib.util.spec_from_file_location("consumer", ROOT / "examples/consumer.py")
    spec.loader.exec_module(consumer := importlib.util.module_from_spec(spec))
    replayed = first | {"decided_at": "2999" + first["decided_at"][4:]}
    for decisions, action in (
        ([first, verdict, replayed], "block"),
        ([first, verdict, *edited], "allow"),
    ):
        for order in itertools.permutations(decisions):
            (database := sqlite3.connect(":memory:")).execute(consumer.TABLE)
            assert not any([consumer.apply(database, each) for each in order * 2][3:])
            assert database.execute("select action from items").fetchall() == [(action,)]


def test_deploy_names_only_metrics_and_settings_that_exist(abuse, redis, store):
    metrics = Scorer(Settings(), store).metrics
    metrics.registry.register(ServiceMetrics(lambda: True, lambda: (0, 0), int, int))
    metrics.registry.register(RecordMetrics(int))
    WebhookMetrics(metrics.registry)
    exposed = generate_latest(metrics.registry).decode()
    for path in (path for path in ROOT.glob("deploy/**/*") if path.is_file()):
        content = path.read_text()
        for name in re.findall(r"\bholue_[a-z_]+", content):
            family = re.sub("_(bucket|sum|count)$", "", name).replace("_created", "_total")
            assert f"# TYPE {family} " in exposed, name
        for name in re.findall(r"\bHOLUE_([A-Z_]+)", content):
            assert name.lower() in Settings.model_fields
        if path.suffix in (".yaml", ".yml", ".json"):
            assert all(yaml.safe_load_all(content))


def test_doctor_names_each_problem_and_its_remedy(holue, kafka, admin):
    flags = "--brokers", kafka.defaults["brokers"], "--topic-prefix", kafka.prefix
    kafka.create("decisions", cleanup_policy="compact")
    said = holue("doctor", *flags, status=1).stdout
    for words in "`holue gallery create NAME`", f"no topic {kafka.prefix}.items", "is compacted":
        assert words in said
    admin.standard("abuse")
    assert "ok       Galleries: abuse, version 2" in holue("doctor").stdout
    kafka.redis.config_set("maxmemory-policy", "allkeys-lru")
    try:
        assert "Set maxmemory-policy noeviction" in holue("doctor", status=1).stdout
    finally:
        kafka.redis.config_set("maxmemory-policy", "noeviction")


def test_doctor_accepts_a_managed_redis_and_tries_the_queues_script(
    holue, redis, abuse, monkeypatch
):
    url = f"unix://managed:secret@{redis.get_connection_kwargs()['path']}"
    monkeypatch.setenv("HOLUE_REDIS_URL", url)
    redis.execute_command("ACL SETUSER managed reset on >secret ~* +@all -config")
    redis.config_set("appendonly", "no")
    try:
        assert "does not tell how it saves" in holue("doctor").stdout
        redis.execute_command("ACL SETUSER managed -@scripting")
        assert "runs Lua scripts" in holue("doctor", status=1).stdout
    finally:
        redis.config_set("appendonly", "yes")
