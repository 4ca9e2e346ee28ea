# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="holue-worker"}', values: 1x10 0x10}
      - {series: holue_lost_items_total, values: 0x10 4x10}
      - {series: holue_lag, values: 5000x30}
      - {series: holue_decisions_total, values: 0+6000x10 60060+60x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 10m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 28m
        exp_samples:
          - {labels: '{alertname="HolueNoWorker"}', value: 1}
          - {labels: '{alertname="HolueItemsLost"}', value: 1}
          - {labels: '{alertname="HolueFallingBehind"}', value: 1}
