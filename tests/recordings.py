"""Records without a worker or a running service."""

from sqlalchemy import select

from holue.records import tables
from holue.records.database import Database
from holue.records.recorder import Recorder
from holue.records.search import Search, search
from holue.transport.contract import Record
from reviews import Office


class Archive(Office):
    """The review service with its records, on a clock that tests turn."""

    def __init__(self, redis, **settings):
        super().__init__(redis, **settings)
        self.database = Database(self.settings)
        self.recorder = Recorder(self.settings, redis, self.database, lambda: self.now)

    def read(self, *decisions):
        """As from the decisions topic."""
        values = (each.model_dump_json().encode() for each in decisions)
        self.recorder.take([Record("", 0, 0, 0, b"key", each) for each in values])

    def sent(self, *records):
        """A worker has published these, and the queue has the texts of those that are pending."""
        for each in records:
            if each.status == "pending":
                self.receive(each)
        self.read(*(each.decision() for each in records))

    def catch_up(self):
        self.queue.outbox.relay(lambda some: self.read(*(decision for _, decision, _ in some)))
        while self.recorder.follow_log():
            pass

    def find(self, **wanted):
        return [each.decision.id for each in search(self.database, Search(**wanted)).records]

    def everything(self):
        with self.database.reading() as connection:
            return {
                name: sorted(connection.execute(select(table)).all(), key=repr)
                for name, table in tables.metadata.tables.items()
                if name != "progress"
            }
