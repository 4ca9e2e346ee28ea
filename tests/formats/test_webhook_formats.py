"""Stored webhooks of every format must open. Never write these files again.

rules-1.rdb has a webhook in format 1. webhooks-2.rdb has a disabled one in format 2, with an old
secret, and a retry for each transport.
"""

from dumps import restored
from holue.consumers.webhooks.endpoints import Endpoints
from holue.settings import Settings
from holue.transport.contract import Place


def test_a_webhook_of_format_1_is_enabled_and_can_be_rotated(tmp_path, monkeypatch):
    with restored("rules-1.rdb", tmp_path, monkeypatch) as redis:
        endpoints = Endpoints(redis, Settings())
        (old,) = endpoints.all()
        secret = endpoints.rotate(old.name, 60)
        (new,) = endpoints.all()
    assert (old.format, new.format, new.disabled) == (1, 2, False)
    assert (new.url, new.since, new.secrets_at(0)) == (old.url, old.since, [secret, old.secret])


def test_a_webhook_of_format_2_keeps_its_state_and_its_retries(tmp_path, monkeypatch):
    with restored("webhooks-2.rdb", tmp_path, monkeypatch) as redis:
        endpoints = Endpoints(redis, Settings())
        (shop,) = endpoints.all()
        assert endpoints.retries("shop").take(10) == [Place(3, 41), Place(0, "1700000000000-0")]
    assert shop.disabled and shop.url == "https://shop.example/holue"
    assert len(shop.secrets_at(shop.since / 1000)) == 2
