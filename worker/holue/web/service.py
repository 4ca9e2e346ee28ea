"""The parts that a running service shares among its requests."""

from typing import Annotated

from fastapi import Depends, Request
from redis import Redis

from holue.embedder import TextEmbedder
from holue.review.chores import Chores
from holue.review.desk import Desk
from holue.review.policies import Policies
from holue.review.queue import Queue
from holue.review.traffic import Traffic
from holue.scorer import Scorer
from holue.settings import Settings
from holue.web.accounts import Accounts
from holue.web.evidence import Evidence
from holue_gallery.editing.editor import Editor
from holue_gallery.storage.store import Store


class Service:
    def __init__(self, settings: Settings, redis: Redis) -> None:
        self.settings, self.store = settings, Store(redis)
        self.accounts = Accounts(redis)
        self.scorer = Scorer(settings, self.store)
        self.embedder = TextEmbedder(settings, self.scorer.encoder)
        self.policies = Policies(self.store)
        self.queue = Queue(redis, settings)
        self.desk = Desk(self.queue, self.policies)
        self.traffic = Traffic(redis, settings.topic_prefix)
        self.evidence = Evidence(self.store, self.embedder)
        self.chores = Chores(self.desk, self.store, self.embedder, self.traffic)

    def editor(self, name: str) -> Editor:
        return Editor(self.store.open(name), self.embedder)


async def _service(request: Request) -> Service:
    return request.app.state.service


Site = Annotated[Service, Depends(_service)]
