"""Runs the service: its server in one thread, its jobs in others."""

import logging
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from threading import Event, Thread

import uvicorn
from prometheus_client import CollectorRegistry, ProcessCollector

from holue.admin.migrating import migrate
from holue.consumers.runner import running
from holue.consumers.webhooks.couriers import Couriers
from holue.records.database import NO_DATABASE
from holue.telemetry.health import monitoring
from holue.telemetry.metrics import RecordMetrics, ServiceMetrics, WebhookMetrics
from holue.web.api.health import unready
from holue.web.app import create_app
from holue.web.connections import TimedConnection
from holue.web.site import Components
from holue_gallery.errors import HolueError
from holue_gallery.memory import keep_large_blocks_apart

log = logging.getLogger(__name__)


def migrate_galleries(components: Components, stop: Event) -> None:
    """Before the service starts. Meanwhile it is alive but not ready, on its metrics port."""
    settings = components.settings
    probes = lambda: None, lambda: "waiting for a migration"
    with monitoring(settings.host, settings.metrics_port, *probes, CollectorRegistry()):
        migrate(components.store, components.embedder, stop=stop)


@contextmanager
def serving(components: Components) -> Iterator[str]:
    """Gives its address. Port 0 is any free one."""
    keep_large_blocks_apart()
    host, port = components.settings.host, components.settings.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise HolueError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        create_app(components),
        http=TimedConnection,
        ws="none",
        log_config=None,
        lifespan="off",
        server_header=False,
        timeout_graceful_shutdown=10,
    )
    server = uvicorn.Server(config)
    thread = Thread(target=server.run, args=[[listener]], daemon=True)
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    queue, jobs = components.queue, components.jobs
    registry.register(
        ServiceMetrics(
            lambda: jobs.connected, queue.depth, queue.outbox.size, lambda: jobs.requeued
        )
    )
    if components.database.url:
        registry.register(RecordMetrics(lambda: components.recorder.lag))
    else:
        log.warning("%s", NO_DATABASE)
    probes = components.settings.metrics_port, lambda: None, partial(unready, components)
    couriers = Couriers(components.settings, components.redis, WebhookMetrics(registry))
    registry.register(components.scorer.metrics.failed_rules)
    with (
        listener,
        closing(components.database),
        jobs.running(),
        components.recorder.running(),
        running([*components.other_jobs, couriers]),
        closing(components.sender),
        monitoring(host, *probes, registry),
    ):
        thread.start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(15)
