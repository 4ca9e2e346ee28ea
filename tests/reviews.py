"""Review records without a worker."""

import hashlib
import json
from datetime import UTC, datetime

import numpy as np

from holue.messages import Candidate, Item, Match, ReviewRecord
from holue.pipeline.deciding import Decisions
from holue.pipeline.matches import Matches
from holue.pipeline.reasons import named
from holue.pipeline.writing import as_objects
from holue.review.expiry import Expiry
from holue.review.items import Delivery
from holue.review.policies import Policies
from holue.review.service import ReviewService
from holue.review.storage.queue import Queue
from holue.settings import Settings
from holue_gallery.policy import SEVERITY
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


def as_columns(decisions):
    """Decisions of the same galleries, as a worker has them before it writes them."""
    matches = [Matches.of(each) for each in zip(*(d.matches for d in decisions), strict=True)]
    return Decisions(
        items=[
            Item(d.decision_id, d.id, d.item_at, [""], context=d.context, author=d.author)
            for d in decisions
        ],
        decided_at=decisions[0].decided_at,
        revision=np.array([each.revision for each in decisions]),
        pending=np.array([each.status == "pending" for each in decisions]),
        severity=np.array([SEVERITY[each.action] for each in decisions]),
        p_error=np.array([each.p_error for each in decisions]),
        reasons=np.array([named(each.reasons).value for each in decisions]),
        matches=matches,
        asked=np.ones((len(matches), len(decisions)), bool),
        languages=[each.language for each in decisions],
        rules=[each.rules for each in decisions],
    )


def within(budget, decisions):
    return as_objects(budget.apply(as_columns(decisions)))


def two_galleries(id_, text=None, doubted=None, at=None):
    """Both `abuse` and `other` would block it, and the one that is not `doubted` is sure."""
    matches = [
        record(id_, reasons=["uncertain"] * (name == doubted))
        .matches[0]
        .model_copy(update={"gallery": name})
        for name in ("abuse", "other")
    ]
    return record(id_, text, at=at, matches=matches).model_copy(update={"action": "block"})


class Office(ReviewService):
    """The review service on a clock that tests turn, and what it leaves in Redis."""

    def __init__(self, redis, **settings):
        self.now, self.redis = datetime.now(UTC).timestamp(), redis
        self.settings = Settings(**settings)
        self.queue = Queue(redis, self.settings, lambda: self.now)
        self.expire = Expiry(self.queue, self.settings).close_overdue
        super().__init__(self.queue, Policies(Store(redis)), self.settings)

    def key(self, *parts):
        """As released: docs/architecture.md lists them."""
        return ":".join(["holue:review", self.settings.topic_prefix, *parts])

    def receive(self, *records, key=None):
        return self.queue.enqueue("review", [Delivery(each, key) for each in records])

    def settle(self, user, label):
        """A verdict on the next case."""
        case = self.next(user)
        ids = [each.decision_id for each in [case, *case.near_copies]]
        return self.decide(user, ids, {"abuse": label})

    def stream(self, name, field):
        return [json.loads(fields[field]) for _, fields in self.redis.xrange(self.key(name))]

    @property
    def outbox(self):
        return self.stream("outbox", b"value")
