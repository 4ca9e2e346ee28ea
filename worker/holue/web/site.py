"""What a running service shares among its requests, and how a route hands its work to a job."""

from asyncio import wrap_future
from collections.abc import Callable
from functools import partial, wraps
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request
from redis import Redis

from holue.admin.embedder import TextEmbedder
from holue.admin.erasing import Eraser
from holue.admin.jobs import FitJobs
from holue.review.jobs import ReviewJobs
from holue.review.learning import learn
from holue.review.policies import Policies
from holue.review.service import ReviewService
from holue.review.storage.queue import Queue
from holue.scoring.scorer import Scorer
from holue.settings import Settings
from holue.stream.budget import ReviewBudget
from holue.stream.traffic import Traffic
from holue.web.accounts import Accounts
from holue.web.nearest import NearestExamples
from holue_gallery.storage.store import Store

Route = TypeVar("Route", bound=Callable[..., Any])


class Components:
    def __init__(self, settings: Settings, redis: Redis) -> None:
        self.settings, self.redis, self.store = settings, redis, Store(redis)
        self.accounts, self.fits = Accounts(redis), FitJobs()
        self.scorer = Scorer(settings, self.store)
        self.embedder = TextEmbedder(settings, self.scorer.encoder)
        self.queue, self.policies = Queue(redis, settings), Policies(self.store)
        self.reviews = ReviewService(self.queue, self.policies, settings)
        self.traffic = Traffic(redis, settings.topic_prefix)
        self.budget = ReviewBudget(redis, settings.topic_prefix)
        self.examples = NearestExamples(self.store, self.embedder)
        self.eraser = Eraser(settings, redis, lambda: self.embedder)
        self.learn = partial(learn, self.queue, self.store, self.embedder)
        self.jobs = ReviewJobs(settings, redis, self.learn)


async def _components(request: Request) -> Components:
    return request.app.state.components


Site = Annotated[Components, Depends(_components)]


def as_fit_job(register: Callable[[Any], object]) -> Callable[[Route], Route]:
    """For a route with the parameters `site` and `name` that may fit that gallery."""

    def decorate(route: Route) -> Route:
        @wraps(route)
        async def queued(**given: Any) -> Any:
            fits, job = given["site"].fits, partial(route, **given)
            return await wrap_future(fits.submit(given.get("name", ""), route.__name__, job))

        register(queued)
        return route  # as it is, for the pages that call it from their own job

    return decorate
