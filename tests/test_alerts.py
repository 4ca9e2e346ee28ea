"""Each alert fires for what it is about, and none for a healthy installation. Run by promtool."""

import os
import shutil
import subprocess

import pytest
import yaml

from holue.telemetry.metrics import Metrics
from servers import ROOT

ALERTS = ROOT / "deploy/monitoring/alerts.yml"
WORKER, SERVICE = 'job="holue-worker",instance="w"', 'job="holue-console",instance="s"'
SHOP = f'{SERVICE},webhook="shop"'
# A sample a minute, for an hour. Trouble is looked for at the end.
HEALTHY = {
    f"up{{{WORKER}}}": "1x60",
    f"up{{{SERVICE}}}": "1x60",
    f"holue_transport_up{{{WORKER}}}": "1x60",
    "holue_lag": "5000x60",
    "holue_decisions_total": "0+6000x60",
    "holue_batch_size_sum": "0+6000x60",
    "holue_dead_letters_total": "0+1x60",
    "holue_snapshot_unconfirmed_seconds": "1x60",
    "holue_review_queue_age_seconds": "600x60",
    f"holue_review_outbox{{{SERVICE}}}": "0x60",
    "holue_records_up": "1x60",
    f'holue_webhook_tries_total{{{SHOP},outcome="failed"}}': "0x10 3x50",
    f"holue_webhook_up{{{SHOP}}}": "1x60",
    f"holue_webhook_disabled{{{SHOP}}}": "0x60",
}
STOPS, VANISHES, STARTS = "1x30 0x30", "1x30 stale", "0x30 1x30"
TROUBLES = [
    ("HolueNoWorker", {f"up{{{WORKER}}}": STOPS}),
    ("HolueNoService", {f"up{{{SERVICE}}}": STOPS}),
    ("HolueNoService", {f"up{{{SERVICE}}}": VANISHES}),
    ("HolueServiceWithoutRedis", {f"holue_review_outbox{{{SERVICE}}}": "0x30 stale"}),
    ("HolueTransportDown", {f"holue_transport_up{{{WORKER}}}": STOPS}),
    ("HolueFallingBehind", {"holue_decisions_total": "0x60"}),
    ("HolueSnapshotUnconfirmed", {"holue_snapshot_unconfirmed_seconds": "0+60x60"}),
    ("HolueDeadLetters", {"holue_dead_letters_total": "0+600x60"}),
    ("HolueReviewBacklog", {"holue_review_queue_age_seconds": "43000+60x60"}),
    ("HolueVerdictsUnpublished", {f"holue_review_outbox{{{SERVICE}}}": STARTS}),
    ("HolueRecordsNotKept", {"holue_records_up": STOPS}),
    ("HolueWebhookFails", {f'holue_webhook_tries_total{{{SHOP},outcome="failed"}}': "0+2x60"}),
    ("HolueWebhookStalled", {f"holue_webhook_up{{{SHOP}}}": STOPS}),
    (
        "HolueWebhookDisabled",
        {f"holue_webhook_up{{{SHOP}}}": STOPS, f"holue_webhook_disabled{{{SHOP}}}": STARTS},
    ),
]
# These fire for a single event. `#` stands for `total` or `created`.
COUNTERS = {
    "HolueItemsLost": "holue_lost_items_#",
    "HolueScoringFails": "holue_failed_items_#",
    "HolueItemsRequeued": "holue_review_requeued_#",
    "HoluePostsUntracked": "holue_catch_up_lost_#",
    "HolueRuleFails": 'holue_rule_failures_#{rule="links"}',
    "HolueNewWave": 'holue_waves_#{kind="surge"}',
    "HolueWebhookDropped": f'holue_webhook_tries_#{{{SHOP},outcome="dropped"}}',
}


def cases():
    """The alert that should be firing, if any, and the series that differ from healthy ones."""
    yield None, {}
    yield from TROUBLES
    for alert, counter in COUNTERS.items():
        total, created = counter.replace("#", "total"), counter.replace("#", "created")
        yield alert, {total: "0x55 1x5", created: "0x60"}
        yield alert, {total: "_x55 1x5", created: "_x55 3290x5"}  # before its first scrape
        yield None, {total: "0x5 1x55", created: "0x60"}  # long ago


def as_test(alert, changes):
    series = [{"series": name, "values": values} for name, values in (HEALTHY | changes).items()]
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "60m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
    }
    name = f"{alert}: {changes}"
    return {"name": name, "interval": "1m", "input_series": series, "promql_expr_test": [firing]}


def test_each_alert_fires_for_its_own_trouble_alone(tmp_path):
    if not shutil.which("promtool"):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("the alerts' test needs promtool: apt-get install prometheus")
    tests = {"rule_files": [str(ALERTS)], "tests": [as_test(*each) for each in cases()]}
    (path := tmp_path / "tests.yml").write_text(yaml.safe_dump(tests))
    run = subprocess.run(["promtool", "test", "rules", path], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_every_alert_has_a_case():
    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    assert {rule["alert"] for rule in group["rules"]} == {alert for alert, _ in cases() if alert}


def test_a_worker_that_has_decided_nothing_says_so():
    """Or the alert on falling behind would have no rate to compare with."""
    labels = {"action": "allow", "status": "final"}
    assert Metrics().registry.get_sample_value("holue_decisions_total", labels) == 0
