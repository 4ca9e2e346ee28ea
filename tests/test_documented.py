"""The first promise: what the user docs name exists. test_manual.py runs their examples."""

import ast
import inspect
import re
from functools import cache

import pytest
import typer

import holue
from holue.cli import app
from holue.messages import Decision, ItemMessage, ReviewRecord
from holue.rules.definitions import Definitions
from holue.settings import Settings
from holue.telemetry import metrics
from holue.web.app import openapi
from holue_gallery.policy import Policy
from servers import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted({*DOCS.glob("*.md")} - {DOCS / "architecture.md"})]
# These pages name data sets and the flags of scripts.
MEASUREMENTS = {"accuracy.md", "performance.md", "starter.md", "training.md"}
# Names that belong to other programs, or to an example.
FOREIGN = {
    "--items", "--scale", "bootstrap_servers", "delivery_scam", "max_poll_interval_ms",
    "miracle_cures", "sasl_oauth_token_provider",
}  # fmt: skip


def spans(text):
    """Its inline code."""
    return re.findall(r"`([^`\n]+)`", re.sub(r"```.*?```", "", text, flags=re.S))


def first_column(page, heading=None):
    text = (DOCS / page).read_text()
    if heading:
        text = re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", text, re.M | re.S)[1]
    found = spans("\n".join(re.findall(r"^\| ([^|]*)", text, re.M)))
    assert found, (page, heading)
    return found


def flags_of(command):
    return {"--help"} | {flag for p in command.params for flag in [*p.opts, *p.secondary_opts]}


def all_flags(command):
    inner = map(all_flags, getattr(command, "commands", {}).values())
    return flags_of(command).union(*inner)


@cache
def root():
    return typer.main.get_command(app)


def is_command(span):
    command, words = root(), span.split()[1:]
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        if not (command := command.commands.get(words.pop(0))):
            return False
    return {word for word in words if word.startswith("--")} <= flags_of(command)


@cache
def api():
    return openapi()


def is_route(method, path):
    def shape(path):
        return re.sub(r"\{\w+\}|\b[A-Z_]{2,}\b", "*", path)

    return any(shape(path) == shape(p) and method.lower() in m for p, m in api()["paths"].items())


@cache
def metric_names():
    registry = metrics.Metrics().registry
    registry.register(metrics.SnapshotMetrics(list))
    registry.register(metrics.ServiceMetrics(bool, lambda: (0, 0), int, int))
    registry.register(metrics.RecordMetrics(int))
    metrics.WebhookMetrics(registry)
    return {each.name + "_total" * (each.type == "counter") for each in registry.collect()}


def fields(schema):
    """The properties and parameters anywhere in a JSON Schema or an OpenAPI description."""
    if isinstance(schema, list):
        return set().union(*map(fields, schema))
    if not isinstance(schema, dict):
        return set()
    parameters = [each["name"] for each in schema.get("parameters", [])]
    return {*schema.get("properties", ()), *parameters} | fields([*schema.values()])


@cache
def names():
    """Settings, fields and metrics, and the strings in the source, such as reasons and keys."""
    models = Settings, Policy, Definitions, ItemMessage, Decision, ReviewRecord
    declared = fields([api(), *(model.model_json_schema() for model in models)])
    sources = [*ROOT.glob("worker/**/*.py"), *ROOT.glob("gallery/**/*.py")]
    nodes = (node for path in sources for node in ast.walk(ast.parse(path.read_text())))
    strings = {node.value for node in nodes if isinstance(node, ast.Constant)}
    return declared | strings | {name.removeprefix("holue_") for name in metric_names()}


def exists(span):
    """True also for what is no command, flag, route, variable, metric or name of several words."""
    if span.startswith("holue "):
        return is_command(span)
    if found := re.match(r"--[a-z][\w-]*", span):
        return found[0] in all_flags(root()) | FOREIGN
    if found := re.match(r"(GET|POST|PUT|PATCH|DELETE) (/[^ ?]*)", span):
        return is_route(*found.groups())
    if found := re.match(r"HOLUE_([A-Z_]+)", span):
        return found[1].lower().partition("__")[0] in Settings.model_fields
    if re.fullmatch(r"holue_\w+", span):
        return span in metric_names()
    if found := re.match(r"([a-z]+(?:_[a-z]+)+)( ?=|$)", span):
        return found[1] in names() | FOREIGN
    return True


@pytest.mark.parametrize(
    "wrong",
    [
        "holue rnu", "holue gallery fix NAME", "holue run --force", "--forced", "GET /v1/score",
        "POST /v1/galleries/NAME/nothing", "HOLUE_BATCH=1", "holue_items_total", "batch_sise = 1",
    ],
)  # fmt: skip
def test_a_wrong_name_would_be_noticed(wrong):
    assert not exists(wrong)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_names_exists(page):
    text = page.read_text()
    named = spans(text) + re.findall(r"\bHOLUE_[A-Z_]+", text)
    if page.name in MEASUREMENTS:
        named = [span for span in named if not re.fullmatch(r"--.*|[a-z_]+", span)]
    assert [span for span in named if not exists(span)] == []
    for path in re.findall(r"http://[\w.:]+(/v1[^\s'\"?]+)", text):
        assert any(re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", each), path) for each in api()["paths"])


def test_the_tables_of_commands_and_settings_list_what_exists():
    listed = first_column("galleries.md", "Commands")
    assert [each for each in listed if not is_command(f"holue gallery {each}")] == []
    assert {*first_column("configuration.md")} <= Settings.model_fields.keys()


def test_the_tables_of_messages_list_fields_and_reasons_that_exist():
    for heading, model in ("Item", ItemMessage), ("Decision", Decision), ("Match", Decision):
        assert {*first_column("messages.md", heading)} <= fields(model.model_json_schema())
    assert {*first_column("messages.md", "Reasons")} <= names()
    headers = first_column("messages.md", "Dead letter")
    assert all(each in names() or each.removeprefix("holue.") in names() for each in headers)


def test_the_tables_of_metrics_list_what_exists():
    listed = [each for each in first_column("operations.md", "Watching it") if each[0] != "/"]
    assert {f"holue_{each}" for each in listed} <= metric_names()


def test_the_python_calls_have_the_documented_parameters():
    assert set(holue.__all__) == {"Holue", "Decision", "HolueError"}
    for call in first_column("python.md"):
        name, _, written = call.partition("(")
        _, *parameters = inspect.signature(getattr(holue.Holue, name)).parameters.values()
        bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        assert str(bare).replace("'", '"') == f"({written}"
