"""The arguments and flags that commands share. A flag for a setting has its name and its type."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from holue.cli.session import load_settings
from holue.files.rows import Format
from holue.settings import Settings
from holue_gallery.policy import ClassPolicy, Policy

Given = dict[str, Any]
Command = Callable[..., None]

Name = Annotated[str, Argument(metavar="NAME", help="The gallery.")]
FILES = "JSON Lines, CSV, TSV, .xlsx, Parquet or one text a line; - is standard input."
Files = Annotated[list[Path], Argument(metavar="FILE...", help=FILES)]
FormatFlag = Annotated[
    Format | None, Option("--format", help="The format, if the file's name does not give it.")
]
JsonFlag = Annotated[bool, Option("--json", help="Print JSON.")]
STREAM = "brokers group topic_prefix kafka"  # the flags that say where the topics are
UNKNOWN_SHARE = "The share of traffic that is in no class (at first: auto, which estimates it)."

HELP = {
    # Of Settings.
    "backbone": "A Hugging Face encoder: name or folder.",
    "device": "Where the model runs.",
    "kernel": "auto is Triton on CUDA, and torch on a CPU.",
    "text_field": "The field or column with the text; several, with commas (default: text).",
    "brokers": "Kafka's HOST:PORT[,...]. Without it, Redis Streams.",
    "group": "The consumer group (default: holue).",
    "topic_prefix": "Of the five topics' names (default: holue).",
    "items_topic": "In place of PREFIX.items.",
    "track_waves": "Look for groups of posts that are suddenly common.",
    "track_authors": "Author galleries score each account's recent posts together.",
    "batch_size": "The most items in a batch.",
    "exactly_once": "A batch's outputs and offsets in one Kafka transaction.",
    "processes": "Workers that share this machine.",
    "max_dead_share": "Stop if more records are unreadable (default: 0.5).",
    "metrics_port": "Serve /metrics, /healthz and /readyz.",
    "host": "To listen on (default: 127.0.0.1).",
    "port": "The console's (default: 8080).",
    # Of a gallery's Policy.
    "kind": "What its classes are (default: topic).",
    "fpir": "The share of ordinary texts that may match (at first: 0.01).",
    "review_on": "What counts as an error when wrong (at first: action).",
    "review_above": "The p_error from which items go to review (at first: 0.3).",
    "unknown_action": "For texts that match no class (at first: allow).",
    "pooling": "The backbone's vector: mean (at first) or the paper's cls.",
    "head": "The projection: whitening (at first) or the paper's arcface.",
    "fuser": "What p_error is from: full (at first) or the paper's kl.",
    # Of a ClassPolicy.
    "action": "What a match leads to (at first: flag).",
    "always_review": "Send every match to review.",
    "shadow": "Report matches, and act on none.",
    "policy_text": "What your terms say of this class. Statements of reasons quote it.",
    "legal_ground": "The law that makes such content illegal, if one does.",
}
_FIELDS: Any = Settings.model_fields | Policy.model_fields | ClassPolicy.model_fields
FLAGS = {name: (_FIELDS[name].annotation, Option(help=text)) for name, text in HELP.items()} | {
    "galleries": (list[str], Option("--gallery", help="Can be repeated. Default: every gallery.")),
    "unknown_share": (str, Option(metavar="SHARE|auto", help=UNKNOWN_SHARE)),
    "kafka": (list[str], Option(metavar="KEY=VALUE", help="A kafka-python option; repeatable.")),
    "force": (bool, Option("--force", help="Publish even if it harms another class.")),
    "dry_run": (bool, Option("--dry-run", help="Print the effect and change nothing.")),
}


def shared_flags(**groups: str) -> Callable[[Command], Command]:
    """Adds flags to a command. Each keyword is one of its parameters, and names some of FLAGS.

    The parameter gets those that were given, as a dict. `settings` gets the whole `Settings`.
    """

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**values: Any) -> None:
            for group, names in groups.items():
                given = {n: v for n in names.split() if (v := values.pop(n)) not in (None, [])}
                values[group] = load_settings(**given) if group == "settings" else given
            command(**values)

        parameters = [p for p in signature(command).parameters.values() if p.name not in groups]
        for name in " ".join(groups.values()).split():
            flag = Annotated[FLAGS[name][0] | None, FLAGS[name][1]]  # type: ignore[valid-type]
            parameters += [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=flag)]
        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        return run

    return decorate
