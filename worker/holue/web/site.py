"""What a running service shares among its requests, and how a route hands on heavy work."""

import time
from asyncio import wrap_future
from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Depends, Request
from redis import Redis

from holue.accounts.store import AccountStore
from holue.admin.embedder import TextEmbedder
from holue.admin.erasing import Eraser
from holue.admin.fits import FitJobs
from holue.consumers.runner import Job
from holue.pipeline.scorer import Scorer
from holue.pipeline.worker.budget import ReviewBudget
from holue.pipeline.worker.traffic import Traffic
from holue.records.database import Database
from holue.records.recorder import Recorder
from holue.review.background import ReviewJobs
from holue.review.completing import Completing
from holue.review.learning import learn
from holue.review.policies import Policies
from holue.review.redeciding import Redeciding
from holue.review.service import ReviewService
from holue.review.storage.queue import Queue
from holue.settings import Settings
from holue.waves.store import WaveStore
from holue.web.accounts import Accounts
from holue.web.batcher import Batcher
from holue.web.nearest import NearestExamples
from holue.web.sender import Sender
from holue.web.threads import OwnThreads
from holue_gallery.storage.store import Store

Route = TypeVar("Route", bound=Callable[..., Any])
Work = Literal[
    "sign-ins",
    "searches for examples",
    "reports",
    "items to send",
    "searches of records",
    "reports of records",
    "explanations",
]
# For each, its threads, and how many requests it takes at once.
THREADS: dict[Work, tuple[int, int]] = {
    "sign-ins": (1, 32),
    "searches for examples": (4, 128),
    "reports": (2, 128),
    "items to send": (1, 64),
    "searches of records": (4, 128),
    "reports of records": (2, 32),
    "explanations": (1, 32),
}


class Components:
    def __init__(
        self, settings: Settings, redis: Redis, clock: Callable[[], float] = time.time
    ) -> None:
        self.settings, self.redis, self.store = settings, redis, Store(redis)
        self.accounts, self.fits = Accounts(redis), FitJobs()
        self.scorer = Scorer(settings, self.store)
        self.batcher = Batcher(self.scorer)
        self.threads = {work: OwnThreads(work, *sizes) for work, sizes in THREADS.items()}
        self.embedder = TextEmbedder(settings, self.scorer.encoder)
        self.queue, self.policies = Queue(redis, settings, clock), Policies(self.store)
        self.reviews = ReviewService(self.queue, self.policies, settings)
        self.traffic = Traffic(redis, settings.topic_prefix, clock)
        self.budget = ReviewBudget(redis, settings.topic_prefix, clock)
        self.examples = NearestExamples(self.store, self.embedder)
        self.database = Database(settings)
        self.recorder = Recorder(settings, redis, self.database, clock)
        self.eraser = Eraser(settings, redis, lambda: self.embedder, self.database)
        self.learn = partial(learn, self.queue, self.store, self.embedder)
        self.waves, self.tracked = WaveStore(redis, settings), AccountStore(redis, settings)
        redeciding = Redeciding(settings, redis, self.scorer)
        completing = Completing(self.queue, self.store, self.embedder)
        self.jobs = ReviewJobs(settings, redis, self.learn, clock)
        self.other_jobs = [
            Job("watching waves for edits", redeciding.watch_for_edits),
            Job("redeciding", redeciding.those_due),
            Job("completing", completing.those_due),
            Job("resuming erasures", self.eraser.resume_due),
        ]
        self.sender = Sender(settings, redis)


async def _components(request: Request) -> Components:
    return request.app.state.components


Site = Annotated[Components, Depends(_components)]


def as_fit_job(register: Callable[[Any], object]) -> Callable[[Route], Route]:
    """For a route with the parameters `site` and `name` that may fit that gallery."""

    def run(job: partial[Any]) -> Awaitable[Any]:
        site, name = job.keywords["site"], job.keywords.get("name", "")
        by = job.keywords["user"].name if "user" in job.keywords else ""
        return wrap_future(site.fits.submit(name, job.func.__name__, job, by))

    return _handing_on(register, run)


def on_own_threads(work: Work, register: Callable[[Any], object]) -> Callable[[Route], Route]:
    """For a route with the parameter `site` that is too heavy for the threads that all share."""
    return _handing_on(register, lambda job: job.keywords["site"].threads[work].run(job))


def _handing_on(
    register: Callable[[Any], object], run: Callable[[partial[Any]], Awaitable[Any]]
) -> Callable[[Route], Route]:
    def decorate(route: Route) -> Route:
        @wraps(route)
        async def queued(**given: Any) -> Any:
            return await run(partial(route, **given))

        register(queued)
        return route  # as it is, for the pages that call it from their own job

    return decorate
