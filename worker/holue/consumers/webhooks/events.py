"""Which decisions a webhook is told of, and in what form."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from standardwebhooks import Webhook

from holue.transport.contract import Place, Record
from holue.transport.decisions import decision_of, outline_of

TYPES = {"allow": "decision.allowed", "flag": "decision.flagged", "block": "decision.blocked"}


class WebhookEvent(NamedTuple):
    id: str  # the same at every try
    body: bytes
    place: Place  # of its decision, in the topic
    published: float  # seconds since the epoch

    def headers(self, secrets: Sequence[str], now: datetime) -> dict[str, str]:
        """As Standard Webhooks has them, with a signature for each secret."""
        signatures = [Webhook(each).sign(self.id, now, self.body.decode()) for each in secrets]
        return {
            "content-type": "application/json",
            "webhook-id": self.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(signatures),
        }


def event_of(record: Record) -> WebhookEvent | None:
    """None for a plain allow. Any decision that can take back a flag or a block is a kept one."""
    outline = outline_of(record)
    decision = decision_of(record) if outline and outline.is_kept else None
    if decision is None:
        return None
    kind = "decision.revised" if decision.revision else TYPES[decision.action]
    head = json.dumps({"type": kind, "timestamp": decision.decided_at.isoformat()})
    return WebhookEvent(
        id=f"{decision.decision_id}_{decision.revision}_{decision.decided_at:%Y%m%d%H%M%S%f}",
        body=head.encode()[:-1] + b', "data": ' + (record.value or b"") + b"}",
        place=Place(record.partition, record.offset),
        published=record.timestamp / 1000,
    )
