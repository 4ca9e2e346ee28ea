"""Ends the decisions on a post's earlier versions, so that only its latest version stands.

If the text has not changed, what a person has decided or appealed stands for the new version too.
"""

from collections.abc import Sequence
from functools import partial

from redis import Redis

from holue.consumers.consumer import Consumer
from holue.review.items import Ending, QueueChange, QueuedItem
from holue.review.revising import later, revised, superseded
from holue.review.storage.queue import Queue
from holue.review.storage.versions import EarlierVersions, PostVersion
from holue.settings import Settings
from holue.transport.contract import Record
from holue.transport.decisions import Keyed, outlines_in, whole_decisions
from holue.transport.opening import open_transport
from holue_gallery.policy import SEVERITY

SENT_AGAIN = "sent again unchanged"  # its event in the log


class Superseding(Consumer):
    def __init__(self, queue: Queue, settings: Settings, redis: Redis) -> None:
        opener = partial(open_transport, settings.in_group("versions"), redis, source="decisions")
        super().__init__("superseding", opener)
        self._queue = queue

    def take(self, records: Sequence[Record]) -> None:
        """Every decision is noted by its outline. Only those on edited posts are parsed whole."""
        found = [(each, record) for each, record in outlines_in(records) if not each.superseded_by]
        outlines = [outline for outline, _ in found]
        edited = {outlines[each.found_by].id for each in self._queue.versions.note(outlines)}
        of_edited = [record for outline, record in found if outline.id in edited]
        supersede_earlier(self._queue, [*whole_decisions(of_edited)])


def supersede_earlier(queue: Queue, found: Sequence[Keyed], *, waiting: bool = False) -> None:
    """With `waiting` they go to the queue, though they may be plain allows, as spot checks are."""
    found = [(each, key) for each, key in found if not each.superseded_by]
    while found:
        noted = queue.versions.note([each for each, _ in found], waiting=waiting)
        unsettled = []
        for outdated in noted:
            of_post = found[outdated.found_by]
            if not _settle(queue, outdated, of_post):
                unsettled.append(of_post)
        found = unsettled


def _settle(queue: Queue, outdated: EarlierVersions, of_post: Keyed) -> bool:
    """False if the post must be looked at again, since an item has changed."""
    newest, ids = outdated.newest, [each.decision_id for each in outdated.versions]
    items = {item.id: item for item in queue.items([*ids, newest.decision_id])}
    versions = (_as_renewed(each, items.get(each.decision_id)) for each in outdated.versions)
    earlier = sorted((x for x in versions if x.item_at < newest.item_at), key=lambda x: x.item_at)

    repeat = items.get(newest.decision_id)
    lasting = [x for x in earlier if _outlasts(items.get(x.decision_id), newest)]
    if lasting and not _is_a_persons(repeat):
        _renew(queue, items[lasting[-1].decision_id], repeat, newest, of_post)
        return False

    for version in earlier:
        ending = _ending(queue, items.get(version.decision_id), version, newest, of_post)
        if not queue.supersede(ending):
            return False
        queue.versions.forget(ending.decision)
    return True


def _as_renewed(version: PostVersion, item: QueuedItem | None) -> PostVersion:
    return version._replace(item_at=item.renewed_at) if item and item.renewed_at else version


def _is_a_persons(item: QueuedItem | None) -> bool:
    if item is None:
        return False
    return item.status == "reviewed" or (item.status, item.kind) == ("pending", "appeal")


def _outlasts(item: QueuedItem | None, newest: PostVersion) -> bool:
    """An appeal does not keep up a restriction that holue itself no longer makes."""
    if not (item and item.decision and _is_a_persons(item)):
        return False
    queued = item.decision
    is_automatic = "reviewed" not in (item.status, queued.status)
    is_eased = is_automatic and SEVERITY[newest.action] < SEVERITY[queued.action]
    return queued.text_hash is not None and queued.text_hash == newest.text_hash and not is_eased


def _ending(
    queue: Queue, item: QueuedItem | None, ended: PostVersion, by: PostVersion, of_post: Keyed
) -> Ending:
    decision, key = of_post
    last, now = item.revision if item else 0, queue.clock()
    revision = superseded(
        decision, ended.decision_id, ended.item_at, by.decision_id, by.action, later(last, now), now
    )
    return Ending(revision, last, key)


def _renew(
    queue: Queue, item: QueuedItem, repeat: QueuedItem | None, newest: PostVersion, of_post: Keyed
) -> None:
    """The item's decision takes the newest version's time, and the place of that one's decision."""
    verdict = queue.standing(item.id) if item.status == "reviewed" else None
    if not (standing := verdict or item.decision):
        return
    ending, now = _ending(queue, repeat, newest, PostVersion.of(standing), of_post), queue.clock()
    revision = later(max(item.revision, ending.decision.revision), now)
    renewed = revised(standing, revision, now, item_at=newest.item_at)
    if queue.renew(QueueChange(item, SENT_AGAIN, renewed), ending):
        queue.versions.note([renewed])
