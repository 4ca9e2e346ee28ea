# A counter can rise before its first scrape, which increase() does not see. So an alert on a single
# event also fires for a counter that is above 0 and was created within the alert's window.
groups:
  - name: holue
    rules:
      - alert: HolueNoWorker
        expr: absent(up{job="holue-worker"} == 1)
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No worker is running. Its last log line says why."}
      - alert: HolueNoService
        expr: absent(up{job="holue-console"} == 1)
        for: 2m
        labels: {severity: page}
        annotations: {summary: "The review service is not running, so nothing is reviewed, recorded or sent to webhooks."}
      - alert: HolueServiceWithoutRedis
        expr: up{job="holue-console"} == 1 unless on (job, instance) holue_review_outbox
        for: 2m
        labels: {severity: page}
        annotations: {summary: "The review service cannot read its queue in Redis."}
      - alert: HolueItemsLost
        expr: >-
          increase(holue_lost_items_total[30m]) > 0
          or (holue_lost_items_total > 0 and time() - holue_lost_items_created < 30 * 60)
        labels: {severity: page}
        annotations: {summary: "Retention deleted items before they were decided. Add workers, or raise it."}
      - alert: HolueTransportDown
        expr: holue_transport_up == 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.job }} cannot use the broker, its topic or a gallery. Its log says why."}
      - alert: HolueFallingBehind
        expr: sum(holue_lag) > 300 * sum(rate(holue_decisions_total[5m])) and sum(holue_lag) > 1000
        for: 10m
        labels: {severity: page}
        annotations: {summary: "More than five minutes of items are waiting. Add workers."}
      - alert: HolueSnapshotUnconfirmed
        expr: holue_snapshot_unconfirmed_seconds > 300
        labels: {severity: ticket}
        annotations: {summary: "Workers keep an old snapshot of {{ $labels.gallery }}: Redis is away, emptied or damaged."}
      - alert: HolueDeadLetters
        expr: sum(rate(holue_dead_letters_total[10m])) > 0.01 * sum(rate(holue_batch_size_sum[10m]))
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Over 1% of records cannot be read. Their holue.cause header says why."}
      - alert: HolueScoringFails
        expr: >-
          increase(holue_failed_items_total[30m]) > 0
          or (holue_failed_items_total > 0 and time() - holue_failed_items_created < 30 * 60)
        labels: {severity: ticket}
        annotations: {summary: "An item crashed scoring, and went to review."}
      - alert: HolueReviewBacklog
        expr: max(holue_review_queue_age_seconds) > 12 * 3600
        labels: {severity: ticket}
        annotations: {summary: "Items will soon expire unreviewed. Lower the review budget, or add moderators."}
      - alert: HolueVerdictsUnpublished
        expr: max(holue_review_outbox) > 0 and min(min_over_time(holue_review_outbox[5m])) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Verdicts are not reaching the decisions topic."}
      - alert: HolueItemsRequeued
        expr: >-
          increase(holue_review_requeued_total[30m]) > 0
          or (holue_review_requeued_total > 0 and time() - holue_review_requeued_created < 30 * 60)
        labels: {severity: ticket}
        annotations: {summary: "Redis had lost pending items, which were queued again. It may have lost other writes too."}
      - alert: HolueRecordsNotKept
        expr: max(holue_records_up) == 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Decisions are not reaching the records. The review service's log says why."}
      - alert: HoluePostsUntracked
        expr: >-
          increase(holue_catch_up_lost_total[30m]) > 0
          or (holue_catch_up_lost_total > 0 and time() - holue_catch_up_lost_created < 30 * 60)
        labels: {severity: ticket}
        annotations: {summary: "Posts will never reach their accounts or the search for waves. The worker's log says why."}
      - alert: HolueRuleFails
        expr: >-
          sum by (rule) (
            increase(holue_rule_failures_total[30m]) > 0
            or (holue_rule_failures_total > 0 and time() - holue_rule_failures_created < 30 * 60)
          )
        labels: {severity: ticket}
        annotations: {summary: "The rule {{ $labels.rule }} fails on some items. `holue rules test` says why."}
      - alert: HolueWebhookFails
        expr: sum by (webhook) (increase(holue_webhook_tries_total{outcome="failed"}[15m])) > 0
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "The webhook {{ $labels.webhook }} is not taking its decisions."}
      - alert: HolueWebhookDropped
        expr: >-
          sum by (webhook) (
            increase(holue_webhook_tries_total{outcome="dropped"}[30m]) > 0
            or (holue_webhook_tries_total{outcome="dropped"} > 0
              and time() - holue_webhook_tries_created < 30 * 60)
          )
        labels: {severity: page}
        annotations: {summary: "Decisions were deleted before the webhook {{ $labels.webhook }} had them."}
      - alert: HolueWebhookDisabled
        expr: max by (webhook) (holue_webhook_disabled) == 1
        labels: {severity: ticket}
        annotations: {summary: "The webhook {{ $labels.webhook }} answered 410. Enable, move or remove it."}
      - alert: HolueWebhookStalled
        expr: holue_webhook_up == 0 unless holue_webhook_disabled == 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The service cannot read the decisions for the webhook {{ $labels.webhook }}. Its log says why."}
      - alert: HolueNewWave
        expr: >-
          sum by (kind) (
            increase(holue_waves_total[15m]) > 0
            or (holue_waves_total > 0 and time() - holue_waves_created < 15 * 60)
          )
        labels: {severity: ticket}
        annotations: {summary: "A new {{ $labels.kind }}: many accounts suddenly post much the same. See the console's Waves page."}
