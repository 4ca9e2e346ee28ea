"""Review records without a worker, and a clock that tests turn."""

import hashlib
import json
from datetime import UTC, datetime

from holue.messages import Candidate, Match, ReviewRecord
from holue.review.arrivals import Delivery, arrivals
from holue.review.desk import Desk
from holue.review.policies import Policies
from holue.review.queue import Queue
from holue.settings import Settings
from holue_gallery.storage.store import Store


def words(seed):
    """No two are near-copies."""
    digest = hashlib.sha256(str(seed).encode()).digest()
    return " ".join("".join(chr(97 + b % 26) for b in digest[n : n + 4]) for n in range(0, 32, 4))


def record(id_, text=None, label="crypto_scam", action="block", p_error=0.4, at=None, **fields):
    at = datetime.fromtimestamp(at, UTC) if at else datetime.now(UTC)
    reasons = fields.pop("reasons", ["uncertain"])
    best = Candidate(label=label or "crypto_scam", score=0.3, threshold=0.29, log_likelihood=1)
    match = Match(
        gallery="abuse", version=2, label=label, action=action if label else "allow", score=0.3,
        threshold=0.29, kappa=400, kl1=1, kl2=9, p_error=p_error, reasons=reasons,
        candidates=[best],
    )  # fmt: skip
    defaults = {
        "decision_id": hashlib.sha256(str(id_).encode()).hexdigest()[:32],
        "status": "pending" if reasons else "final",
        "action": "flag" if label else "allow",
        "context": None,
        "matches": [match],
    }
    return ReviewRecord(
        id=str(id_), decided_at=at, item_at=at, p_error=p_error, reasons=reasons,
        text=text or words(id_), **defaults | fields,
    )  # fmt: skip


class Office(Desk):
    def __init__(self, redis, **settings):
        self.now = datetime.now(UTC).timestamp()
        super().__init__(
            Queue(redis, Settings(**settings), lambda: self.now), Policies(Store(redis))
        )

    def receive(self, *records, key=None):
        return self.queue.enqueue(
            arrivals(self.queue, "review", [Delivery(r, key) for r in records])
        )

    def settle(self, user, label):
        """A verdict on the next case."""
        case = self.next(user)
        ids = [each.decision_id for each in [case, *case.near_copies]]
        return self.decide(user, ids, {"abuse": label})

    def stream(self, name, field):
        entries = self.queue.redis.xrange(self.queue.key(name))
        return [json.loads(fields[field]) for _, fields in entries]

    @property
    def outbox(self):
        return self.stream("outbox", b"value")
