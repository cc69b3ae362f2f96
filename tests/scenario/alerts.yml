# For `promtool test rules`: which of the example alerts fire on these samples.
rule_files: [../../config/prometheus-alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy suite, whose gap is long past
    interval: 1m
    input_series:
      - {series: 'up{job="webr", instance="a"}', values: 1x120}
      - {series: 'webr_gerrit_gaps_total{instance="a", gerrit="review"}', values: 1x120}
      - {series: 'webr_gerrit_up{instance="a", gerrit="review"}', values: 0x120}
      - {series: 'webr_gerrit_up{instance="b", gerrit="review"}', values: 1x120}
      - {series: 'webr_subscriber_stuck{subscriber="ci"}', values: 0x116 1x3}
      - {series: 'webr_outbox_bytes{instance="a", outbox="http"}', values: 10x120}
      - {series: 'webr_outbox_max_bytes{instance="a"}', values: 100x120}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 2h, exp_samples: []}

  - name: troubles
    interval: 1m
    input_series:
      - {series: 'up{job="webr", instance="worker"}', values: 1x110 0x10}
      - {series: 'webr_gerrit_gaps_total{instance="a", gerrit="live"}', values: 0x110 1x10}
      - {series: 'webr_dispatch_gerrit_gaps_total{instance="b", gerrit="restarted"}', values: 0x110 1x10}
      - {series: 'webr_gerrit_up{instance="a", gerrit="live"}', values: 1x110 0x10}
      - {series: 'webr_subscriber_stuck{subscriber="ci"}', values: 0x100 1x20}
      - {series: webr_dead_letters, values: 0x110 2x10}
      - {series: 'webr_outbox_bytes{instance="a", outbox="http"}', values: 60x120}
      - {series: 'webr_outbox_max_bytes{instance="a"}', values: 100x120}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="WebrDaemonDown"}', value: 1}
          - {labels: '{alertname="WebrGerritGap"}', value: 2}
          - {labels: '{alertname="WebrGerritStreamClosed"}', value: 1}
          - {labels: '{alertname="WebrSubscriberStuck"}', value: 1}
          - {labels: '{alertname="WebrDeadLetters"}', value: 1}
          - {labels: '{alertname="WebrOutboxFilling"}', value: 1}

  - name: daemons and losses
    interval: 1m
    input_series:
      - {series: 'webr_daemon_silent{instance="b", daemon="worker", host="h", id="1"}', values: 0x100 1x20}
      - {series: 'webr_daemon_reload_failed{instance="b", daemon="worker", host="h", id="1"}', values: 0x100 1x20}
      - {series: 'webr_daemon_problems{instance="b", daemon="worker", host="h", id="1"}', values: 0x100 2x20}
      - {series: webr_config_mismatch, values: 0x100 1x20}
      - {series: webr_lost_events, values: 0x100 3x20}
      - {series: webr_damaged_files, values: 0x100 1x20}
      - {series: 'webr_subscriber_stalled{subscriber="ci"}', values: 0x100 1x20}
      - {series: 'webr_backlog_missing_deliveries{subscriber="ci"}', values: 0x100 4x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 100m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="WebrDaemonSilent"}', value: 1}
          - {labels: '{alertname="WebrReloadFailed"}', value: 1}
          - {labels: '{alertname="WebrDaemonProblem"}', value: 1}
          - {labels: '{alertname="WebrConfigMismatch"}', value: 1}
          - {labels: '{alertname="WebrEventsLost"}', value: 1}
          - {labels: '{alertname="WebrFilesDamaged"}', value: 1}
          - {labels: '{alertname="WebrSubscriberStalled"}', value: 1}
          - {labels: '{alertname="WebrDeliveriesMissing"}', value: 1}
