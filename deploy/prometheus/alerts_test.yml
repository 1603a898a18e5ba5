# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy cluster with short troubles raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="gangline"}', values: 1x9 0 1x50}
      - {series: gangline_kafka_up, values: 1x60}
      - {series: 'gangline_processes{part="decider"}', values: 1x60}
      - {series: 'gangline_processes{part="notifier"}', values: 0x60}
      - {series: 'gangline_lag_offsets{part="monitor",topic="heartbeats"}', values: 500x60}
      - {series: 'gangline_read_offset{part="monitor",topic="heartbeats"}', values: 0+60000x60}
      - {series: 'gangline_lag_offsets{part="decider",topic="jobs"}', values: 0x9 1 0x50}
      - {series: 'gangline_read_offset{part="decider",topic="jobs"}', values: 7x10 8x49}
      - {series: 'gangline_gaps_total{part="decider"}', values: 0x9 1x50}
      - {series: 'gangline_step_seconds_bucket{le="0.01"}', values: 0+99x60}
      - {series: 'gangline_step_seconds_bucket{le="10"}', values: 0+100x60}
      - {series: 'gangline_step_seconds_bucket{le="+Inf"}', values: 0+100x60}
      - {series: gangline_dead_letters_end_offset, values: 4x60}
      - {series: gangline_http_crashes_total, values: 2x9 0x50}
      - {series: gangline_outage_suspected, values: 0x60}
      - {series: 'gangline_devices{state="busy"}', values: 95x60}
      - {series: 'gangline_devices{state="faulty"}', values: 5x60}
      - {series: 'gangline_nodes{state="lost"}', values: 0x9 1x9 0x40}
      - {series: gangline_nodes_awaiting_release, values: 0x60}
      - {series: gangline_repairs_held_back, values: 0x9 1x9 0x40}
      - {series: 'gangline_fault_to_restart_seconds_bucket{until="running",le="30"}', values: 0+1x60}
      - {series: 'gangline_fault_to_restart_seconds_bucket{until="running",le="+Inf"}', values: 0+1x60}
      - {series: 'gangline_queue_oldest_wait_seconds{queue="a"}', values: 90000x60}
      - {series: 'gangline_queue_devices{queue="a",kind="used"}', values: 16x60}
      - {series: 'gangline_queue_devices{queue="a",kind="guarantee"}', values: 16x60}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 59m
        exp_samples: []

  - name: each trouble raises its alert once, however many API processes tell of it
    interval: 1m
    input_series:
      - {series: 'up{job="gangline",instance="c"}', values: 0x60}
      - {series: 'gangline_kafka_up{instance="d"}', values: 0x60}
      - {series: 'gangline_processes{part="decider",instance="a"}', values: 0x60}
      - {series: 'gangline_processes{part="decider",instance="b"}', values: 0x60}
      - {series: 'gangline_processes{part="notifier"}', values: 1x9 0x50}
      - {series: 'gangline_lag_offsets{part="decider",topic="jobs"}', values: 1x60}
      - {series: 'gangline_read_offset{part="decider",topic="jobs"}', values: 7x60}
      - {series: 'gangline_lag_offsets{part="monitor",topic="heartbeats"}', values: 40000x60}
      - {series: 'gangline_read_offset{part="monitor",topic="heartbeats"}', values: 0+60000x60}
      - {series: 'gangline_gaps_total{part="decider"}', values: 0+1x60}
      - {series: 'gangline_step_seconds_bucket{le="1"}', values: 0+5x60}
      - {series: 'gangline_step_seconds_bucket{le="10"}', values: 0+10x60}
      - {series: 'gangline_step_seconds_bucket{le="+Inf"}', values: 0+10x60}
      - {series: gangline_dead_letters_end_offset, values: 0x54 1x5}
      - {series: gangline_http_crashes_total, values: 0x54 1x5}
      - {series: 'gangline_outage_suspected{instance="a"}', values: 1x60}
      - {series: 'gangline_outage_suspected{instance="b"}', values: 1x60}
      - {series: 'gangline_devices{state="busy"}', values: 88x60}
      - {series: 'gangline_devices{state="faulty"}', values: 6x60}
      - {series: 'gangline_devices{state="offline"}', values: 6x60}
      - {series: 'gangline_nodes{state="lost"}', values: 1x60}
      - {series: gangline_nodes_awaiting_release, values: 1x60}
      - {series: gangline_repairs_held_back, values: 2x60}
      - {series: 'gangline_fault_to_restart_seconds_bucket{until="running",le="600"}', values: 0x60}
      - {series: 'gangline_fault_to_restart_seconds_bucket{until="running",le="1800"}', values: 0+1x60}
      - {series: 'gangline_fault_to_restart_seconds_bucket{until="running",le="+Inf"}', values: 0+1x60}
      - {series: 'gangline_queue_oldest_wait_seconds{queue="a"}', values: 90000x60}
      - {series: 'gangline_queue_devices{queue="a",kind="used"}', values: 4x60}
      - {series: 'gangline_queue_devices{queue="a",kind="guarantee"}', values: 16x60}
    promql_expr_test:
      - expr: count by (alertname, part) (ALERTS{alertstate="firing"})
        eval_time: 59m
        exp_samples:
          - {labels: '{alertname="GanglineApiDown"}', value: 1}
          - {labels: '{alertname="GanglineKafkaUnreachable"}', value: 1}
          - {labels: '{alertname="GanglinePartDown",part="decider"}', value: 1}
          - {labels: '{alertname="GanglineNotifierDown"}', value: 1}
          - {labels: '{alertname="GanglinePartStalled",part="decider"}', value: 1}
          - {labels: '{alertname="GanglinePartBehind",part="monitor"}', value: 1}
          - {labels: '{alertname="GanglinePartFlapping",part="decider"}', value: 1}
          - {labels: '{alertname="GanglineStepsSlow"}', value: 1}
          - {labels: '{alertname="GanglineDeadLetters"}', value: 1}
          - {labels: '{alertname="GanglineApiCrashes"}', value: 1}
          - {labels: '{alertname="GanglineOutageSuspected"}', value: 1}
          - {labels: '{alertname="GanglineDevicesOut"}', value: 1}
          - {labels: '{alertname="GanglineNodesLost"}', value: 1}
          - {labels: '{alertname="GanglineNodesIsolated"}', value: 1}
          - {labels: '{alertname="GanglineRepairsHeldBack"}', value: 1}
          - {labels: '{alertname="GanglineRestartsSlow"}', value: 1}
          - {labels: '{alertname="GanglineQueueStarved"}', value: 1}

  - name: an API that Prometheus does not know of at all is down too
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x5}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="GanglineApiDown"}', value: 1}
