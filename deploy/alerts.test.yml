# In each test the instance `ill` must raise the alert, and the others must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a critical finding fires at once, and clears
    interval: 1m
    input_series:
      - series: loopprof_findings{instance="ill", finding="fd-limit", severity="critical"}
        values: 0 1 0
      - series: loopprof_findings{instance="mild", finding="loop-stall", severity="warning"}
        values: 0 1 0
    alert_rule_test:
      - {eval_time: 0m, alertname: LoopprofCriticalFinding}
      - eval_time: 1m
        alertname: LoopprofCriticalFinding
        exp_alerts:
          - exp_labels: {instance: ill, finding: fd-limit, severity: critical}
            exp_annotations:
              summary: ill has fd-limit
              description: Clients are not being served. `loopprof record` gives the cause and the fix.
      - {eval_time: 2m, alertname: LoopprofCriticalFinding}

  - name: a warning must last
    interval: 1m
    input_series:
      - series: loopprof_findings{instance="ill", finding="busy-spin", severity="warning"}
        values: 1x10
      - series: loopprof_findings{instance="brief", finding="busy-spin", severity="warning"}
        values: 1x4 0 1x4
    alert_rule_test:
      - {eval_time: 9m, alertname: LoopprofLastingFinding}
      - eval_time: 10m
        alertname: LoopprofLastingFinding
        exp_alerts:
          - exp_labels: {instance: ill, finding: busy-spin, severity: warning}
            exp_annotations:
              summary: ill has had busy-spin for 10 minutes
              description: "`loopprof record` gives the cause and the fix."

  - name: a loop is saturated above 90%
    interval: 1m
    input_series:
      - series: loopprof_loop_utilization_max_ratio{instance="ill", thread="nginx"}
        values: 0.95x10
      - series: loopprof_loop_utilization_max_ratio{instance="busy", thread="nginx"}
        values: 0.85x10
    alert_rule_test:
      - {eval_time: 9m, alertname: LoopprofLoopSaturated}
      - eval_time: 10m
        alertname: LoopprofLoopSaturated
        exp_alerts:
          - exp_labels: {instance: ill, thread: nginx, severity: warning}
            exp_annotations:
              summary: A loop of nginx on ill is 95% busy
              description: Its clients queue. Add workers, or see where its CPU goes with `loopprof record`.

  - name: drops count if a queue was full, and a restart of the exporter is not a drop
    interval: 1m
    input_series:
      - series: loopprof_listener_drops_total{instance="ill", address="0.0.0.0:80", cause="accept_queue_full"}
        values: 0x4 50x9
      - series: loopprof_listener_drops_total{instance="scanned", address="0.0.0.0:80", cause="unknown"}
        values: 0+50x14
      - series: loopprof_listener_drops_total{instance="restarted", address="0.0.0.0:80", cause="accept_queue_full"}
        values: 900x4 0x9
    alert_rule_test:
      - eval_time: 5m
        alertname: LoopprofListenerDrops
        exp_alerts:
          - exp_labels: {instance: ill, address: "0.0.0.0:80", severity: warning}
            exp_annotations:
              summary: 0.0.0.0:80 on ill drops connection attempts
              description: Each costs its client a second or more. Accept more often, or raise the backlog.
      - {eval_time: 11m, alertname: LoopprofListenerDrops}

  - name: a restart of the server is not an outage
    interval: 1m
    input_series:
      - series: loopprof_target_up{instance="ill"}
        values: 1 0x5
      - series: loopprof_target_up{instance="restarted"}
        values: 1 0 1x3 0
    alert_rule_test:
      - eval_time: 6m
        alertname: LoopprofTargetDown
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: ill has had no server to trace for 5 minutes
              description: It is down, or the selection matches none or several. The exporter's log says which.

  - name: only our own exporters are missed
    interval: 1m
    input_series:
      - series: up{job="web", instance="ill"}
        values: 1 0x20
      - series: loopprof_build_info{job="web", instance="ill", version="1"}
        values: 1 stale
      - series: up{job="node", instance="another-exporter"}
        values: 1 0x20
    alert_rule_test:
      - eval_time: 20m
        alertname: LoopprofExporterDown
        exp_alerts:
          - exp_labels: {job: web, instance: ill, severity: warning}
            exp_annotations:
              summary: The loopprof exporter at ill does not answer
              description: None of its other alerts can fire. See its log.

  - name: a tracer is silent only if it has a target
    interval: 1m
    input_series:
      - {series: 'loopprof_recorded_seconds_total{instance="ill"}', values: 60x20}
      - {series: 'loopprof_target_up{instance="ill"}', values: 1x20}
      - {series: 'loopprof_recorded_seconds_total{instance="well"}', values: 0+60x20}
      - {series: 'loopprof_target_up{instance="well"}', values: 1x20}
      - {series: 'loopprof_recorded_seconds_total{instance="waiting"}', values: 60x20}
      - {series: 'loopprof_target_up{instance="waiting"}', values: 0x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: LoopprofTracerSilent
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: The tracer of ill has stopped reporting
              description: Its figures are stale. Restart the exporter.

  - name: the first loss is seen, and so is a later one
    interval: 1m
    input_series:
      - series: loopprof_losses_total{instance="ill", cause="returns_not_seen"}
        values: _x15 3x14 4x14
    alert_rule_test:
      - eval_time: 16m
        alertname: LoopprofTracerLosses
        exp_alerts: &loss
          - exp_labels: {instance: ill, cause: returns_not_seen, severity: info}
            exp_annotations:
              summary: "The tracer of ill lost data: returns_not_seen"
              description: Some of its figures are too low.
      - {eval_time: 28m, alertname: LoopprofTracerLosses}
      - {eval_time: 31m, alertname: LoopprofTracerLosses, exp_alerts: *loss}
      - {eval_time: 43m, alertname: LoopprofTracerLosses}

  - name: tracing is costly only to a busy server
    interval: 1m
    input_series:
      - {series: 'loopprof_tracer_overhead_seconds_total{instance="ill"}', values: 0+6x25}
      - {series: 'loopprof_target_cpu_seconds_total{instance="ill"}', values: 0+60x25}
      - {series: 'loopprof_tracer_overhead_seconds_total{instance="idle"}', values: 0+1x25}
      - {series: 'loopprof_target_cpu_seconds_total{instance="idle"}', values: 0+3x25}
      - {series: 'loopprof_tracer_overhead_seconds_total{instance="budgeted"}', values: 0+0.6x25}
      - {series: 'loopprof_target_cpu_seconds_total{instance="budgeted"}', values: 0+60x25}
    alert_rule_test:
      - eval_time: 25m
        alertname: LoopprofTracerCostly
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: Tracing takes 10% of the CPU of the server at ill
              description: Run the exporter with --budget 1%.
