"""Lists the public interface, a line for each thing that a user's program can depend on.

After adding to it, append what is new: `python tests/interface.py >> tests/interface.txt`.
"""

import inspect
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer
from fastapi.openapi.utils import get_openapi
from prometheus_client import Counter, Gauge, Histogram

import holue
import holue_kernels
from holue.cli import app
from holue.messages import Decision, ItemMessage, ReviewRecord
from holue.settings import Settings
from holue.telemetry.metrics import Metrics, RecordMetrics, ServiceMetrics, SnapshotMetrics
from holue.web import app as web
from holue.web.pages import access, galleries, overview, review, trying

RELEASED = Path(__file__).with_suffix(".txt")


def choices(annotation):
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return [choice for each in get_args(annotation) for choice in choices(each)]


def commands(command, name):
    yield f"command {name}"
    declared = inspect.signature(command.callback).parameters if command.callback else {}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        positional = [f"<{arguments.index(each) + 1}>"] if each in arguments else []
        allowed = choices(declared[each.name].annotation) if each.name in declared else []
        for flag in positional or [*each.opts, *each.secondary_opts]:
            yield f"flag {name} {flag}{' (required)' * each.required}"
            yield from (f"flag {name} {flag} {choice}" for choice in allowed)
    for word, each in getattr(command, "commands", {}).items():
        yield from commands(each, f"{name} {word}")


def fields(kind, name, schema):
    for field, described in schema.get("properties", {}).items():
        yield f"{kind} {name}.{field}"
        for option in described.get("anyOf", [described]):
            yield from (f"{kind} {name}.{field} {value}" for value in option.get("enum", []))


def routes():
    described = web.openapi()
    schemas = described["components"]["schemas"]
    pages = [
        route
        for each in (access, galleries, overview, review, trying)
        for route in each.router.routes
    ]
    paths = described["paths"] | get_openapi(title="pages", version="1", routes=pages)["paths"]

    def bodies(route, place, value, seen=()):
        """By their place in the route, since the names of schemas are no part of the contract."""
        for name in {*re.findall(r"#/components/schemas/(\w+)", str(value))} & schemas.keys():
            yield from fields("route", f"{route} {place}", schemas[name])
            for field, inner in schemas[name].get("properties", {}).items():
                if name not in ("Decision", "ReviewRecord", *seen):  # `messages` lists those
                    yield from bodies(route, f"{place}.{field}", inner, (*seen, name))

    for path, methods in paths.items():
        for method, operation in methods.items():
            yield f"route {(route := f'{method.upper()} {path}')}"
            yield from (f"route {route} ?{p['name']}" for p in operation.get("parameters", []))
            yield from bodies(route, "body", operation.get("requestBody"))
            for status, answer in operation["responses"].items():
                if status != "422" and path.startswith("/v1"):
                    yield f"route {route} {status}"
                    yield from bodies(route, status, answer)


def metrics():
    for each in vars(Metrics()).values():
        if isinstance(each, Counter | Gauge | Histogram):
            yield f"metric {each._name} {each._type} {' '.join(each._labelnames)}".strip()
    service = ServiceMetrics(bool, lambda: (0, 0), int)
    for collector in SnapshotMetrics(list), service, RecordMetrics(int):
        yield from (f"metric {each.name} {each.type}" for each in collector.collect())


def python():
    public = {f"{m.__name__}.{n}": getattr(m, n) for m in (holue, holue_kernels) for n in m.__all__}
    public |= {f"holue.Holue.{n}": each for n, each in vars(holue.Holue).items() if n[0] != "_"}
    for name, each in public.items():
        yield f"python {name}"
        parameters = inspect.signature(each).parameters if inspect.isfunction(each) else {}
        for place, parameter in enumerate(parameters.values()):
            where = place if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else "keyword"
            yield f"python {name} {where} {parameter.replace(annotation=parameter.empty)}"


def messages():
    for model in ItemMessage, Decision, ReviewRecord, Settings:
        kind, schema = "setting" if model is Settings else "message", model.model_json_schema()
        for name, each in {model.__name__: schema, **schema.get("$defs", {})}.items():
            yield from fields(kind, name, each)


def interface():
    root = typer.main.get_command(app)
    return {*commands(root, "holue"), *routes(), *metrics(), *python(), *messages()}


if __name__ == "__main__":
    print(*sorted(interface() - {*RELEASED.read_text().splitlines()}), sep="\n")
