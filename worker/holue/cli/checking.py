"""The commands that help to set holue up."""

import json
import logging
import sys
from typing import Annotated, Literal

import typer

from holue.cli.flags import shared_flags
from holue.messages import Decision, ItemMessage, ReviewRecord
from holue.settings import Settings

app = typer.Typer()


@app.command()
@shared_flags(settings="brokers galleries topic_prefix kafka device backbone")
def doctor(settings: Settings) -> None:
    """Check the model, the GPU, Redis, the galleries and Kafka. Exits with 1 on a problem."""
    from holue.admin.doctor import examine

    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    problems = 0
    for part, (level, what, remedy) in examine(settings):
        print(f"{level:8} {part}: {what}" + f"\n{'':8} {remedy}" * bool(remedy), flush=True)
        problems += level == "problem"
    sys.exit(min(problems, 1))


@app.command()
def schema(
    message: Annotated[
        Literal["item", "decision", "review"], typer.Argument(help="A sample is a review.")
    ],
) -> None:
    """Print a message's JSON Schema."""
    if message == "item":
        found = ItemMessage.model_json_schema()
    else:
        model = Decision if message == "decision" else ReviewRecord
        found = model.model_json_schema(mode="serialization")
    print(json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | found, indent=1))
