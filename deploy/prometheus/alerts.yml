# Alert rules for the scrape job `gangline`; see docs/monitoring.md.
# Every API process reports the whole cluster, so the rules take the `max` over instances.
groups:
  - name: gangline-control-plane
    rules:
      - alert: GanglineApiDown
        expr: up{job="gangline"} == 0 or absent(up{job="gangline"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: An API process gives no metrics. It or Kafka is down, or the token has expired.
      - alert: GanglineKafkaUnreachable
        expr: gangline_kafka_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The API cannot read offsets from Kafka. Run `gangline doctor`.
      - alert: GanglinePartDown
        expr: max by (job, part) (gangline_processes{part=~"monitor|decider"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No {{ $labels.part }} runs. Jobs run on, but no fault is seen to.
      - alert: GanglineNotifierDown
        expr: |
          max by (job) (gangline_processes{part="notifier"}) == 0
          and max by (job) (max_over_time(gangline_processes{part="notifier"}[1d])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The notifier has stopped, so no webhook is sent.
      - alert: GanglinePartStalled
        expr: |
          max by (job, part, topic) (
            gangline_lag_offsets{part!="notifier"} > 0 and changes(gangline_read_offset[2m]) == 0
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.part }} has stopped reading {{ $labels.topic }}. See its log.
      - alert: GanglinePartBehind
        expr: |
          max by (job, part, topic) (
            (gangline_lag_offsets > 100) / (deriv(gangline_read_offset[5m]) > 0)
          ) > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.part }} is over 30 s behind on {{ $labels.topic }}.
      - alert: GanglinePartFlapping
        expr: max by (job, pool, part) (increase(gangline_gaps_total{part="decider"}[30m])) > 5
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} keeps changing its decider. See their logs.
      - alert: GanglineStepsSlow
        expr: |
          max by (job, pool) (histogram_quantile(0.9, rate(gangline_step_seconds_bucket[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the steps of pool {{ $labels.pool }} take over a second.
      - alert: GanglineDeadLetters
        expr: max by (job) (delta(gangline_dead_letters_end_offset[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Some input could not be read. `gangline tail dead-letters` shows why.
      - alert: GanglineApiCrashes
        expr: increase(gangline_http_crashes_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A request hit a bug. The API's log has the traceback.
  - name: gangline-cluster
    rules:
      - alert: GanglineOutageSuspected
        expr: max by (job, pool) (gangline_outage_suspected) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            Many nodes of pool {{ $labels.pool }} went silent together, and no job restarts.
            If they are really gone, run `gangline confirm-outage`.
      - alert: GanglineDevicesOut
        expr: |
          sum by (job, pool) (max by (job, pool, state) (gangline_devices{state=~"faulty|repairing|offline"}))
          / sum by (job, pool) (max by (job, pool, state) (gangline_devices)) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the devices of pool {{ $labels.pool }} are out.
      - alert: GanglineNodesLost
        expr: max by (job, pool) (gangline_nodes{state="lost"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} has lost nodes. Bring them back, or decommission them.
      - alert: GanglineNodesIsolated
        expr: max by (job, pool) (gangline_nodes_awaiting_release) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Nodes of pool {{ $labels.pool }} wait for a person. `gangline status` names them.
      - alert: GanglineRepairsHeldBack
        expr: max by (job, pool) (gangline_repairs_held_back) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} needs more repairs at once than `repair_percent` allows.
      - alert: GanglineRestartsSlow
        expr: |
          max by (job, pool) (histogram_quantile(0.5, sum without (cause) (
            rate(gangline_fault_to_restart_seconds_bucket{until="running"}[1h])
          ))) > 600
        labels: {severity: warning}
        annotations:
          summary: Half the jobs of pool {{ $labels.pool }} that a fault hit were down over 10 minutes.
      - alert: GanglineQueueStarved
        expr: |
          max by (job, pool, queue) (gangline_queue_oldest_wait_seconds) > 4 * 3600
          and max by (job, pool, queue) (gangline_queue_devices{kind="used"})
            < max by (job, pool, queue) (gangline_queue_devices{kind="guarantee"}) / 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Queue {{ $labels.queue }} has under half its guarantee, and a job has waited for hours.
            `gangline why JOB` tells the reason.
