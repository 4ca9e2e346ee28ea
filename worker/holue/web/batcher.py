"""Scores concurrent calls in shared batches, and refuses those that it has no room for."""

import asyncio
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from holue.messages import Item
from holue.pipeline.scorer import Scorer
from holue.pipeline.writing import as_json
from holue.web.threads import Busy

SHORT_BYTES = 4096  # of a call that does not wait behind long ones
# What a lane holds. On a CPU, the bytes are half a minute's work or so.
MAX_CALLS = 256
MAX_BYTES = {"cpu": 512 << 10, "cuda": 16 << 20}


class Lane:
    """First come, first served, on a thread of its own. Only the event loop calls it."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._thread = scorer, ThreadPoolExecutor(1, "score")
        self._scoring: asyncio.Task[None] | None = None
        self.waiting: dict[asyncio.Future[bytes], Item] = {}
        self._calls = self._bytes = 0

    def check_room(self) -> None:
        """The last call may pass the bound, so that none is too large ever to be taken."""
        if self._calls >= MAX_CALLS or self._bytes >= MAX_BYTES[self._scorer.device]:
            raise Busy("texts to score")

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """A place for a call of so many bytes."""
        self.check_room()
        self._calls, self._bytes = self._calls + 1, self._bytes + size
        try:
            yield
        finally:
            self._calls, self._bytes = self._calls - 1, self._bytes - size

    async def decide(self, items: Sequence[Item]) -> list[bytes]:
        """Each decision as JSON.

        If it is cancelled, its items that are not yet in a batch are never scored.
        """
        ours = {asyncio.Future[bytes](): item for item in items}
        self.waiting |= ours
        if not self._scoring or self._scoring.done():
            self._scoring = asyncio.create_task(self._score_waiting())
        try:
            return await asyncio.gather(*ours)
        finally:
            for future in ours:
                self.waiting.pop(future, None)

    async def _score_waiting(self) -> None:
        """No call waits for company: those that arrive during one batch make the next."""
        while batch := next(self._scorer.batches(self.waiting.values()), None):
            futures = [*self.waiting][: len(batch)]
            for future in futures:
                del self.waiting[future]
            try:
                decisions = await asyncio.wrap_future(self._thread.submit(self._decide, batch))
            except Exception as error:
                for future in futures:
                    if not future.done():
                        future.set_exception(error)
            else:
                for future, decision in zip(futures, decisions, strict=True):
                    if not future.done():
                        future.set_result(decision)

    def _decide(self, batch: Sequence[Item]) -> list[bytes]:
        return [each for piece in self._scorer.score(batch) for each in as_json(piece.decisions)]


class Batcher:
    """Short and long calls have a lane each, so that neither kind can fill the other's."""

    def __init__(self, scorer: Scorer) -> None:
        self.short, self.long = Lane(scorer), Lane(scorer)
        self.arriving = 0  # bytes, of bodies that are not whole yet

    def lane(self, size: int) -> Lane:
        return self.short if size <= SHORT_BYTES else self.long
