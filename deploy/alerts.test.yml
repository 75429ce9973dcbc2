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

  - name: a few refusals are let pass
    interval: 1m
    input_series:
      - series: loopprof_listener_refusals_total{instance="ill", address="/run/app"}
        values: 0x4 50x9
      - series: loopprof_listener_refusals_total{instance="rare", address="/run/app"}
        values: 0+1x14
    alert_rule_test:
      - {eval_time: 4m, alertname: LoopprofListenerRefusals}
      - eval_time: 5m
        alertname: LoopprofListenerRefusals
        exp_alerts:
          - exp_labels: {instance: ill, address: /run/app, severity: warning}
            exp_annotations:
              summary: /run/app on ill refuses connections
              description: Its queue is full. Accept more often, or raise the backlog.

  - name: abandoned requests must be many, and a large share
    interval: 1m
    input_series:
      - series: loopprof_requests_abandoned_total{instance="ill", address="0.0.0.0:80"}
        values: 0+100x20
      - series: loopprof_requests_total{instance="ill", address="0.0.0.0:80"}
        values: 0+900x20
      - series: loopprof_requests_abandoned_total{instance="busy", address="0.0.0.0:80"}
        values: 0+100x20
      - series: loopprof_requests_total{instance="busy", address="0.0.0.0:80"}
        values: 0+90000x20
      - series: loopprof_requests_abandoned_total{instance="idle", address="0.0.0.0:80"}
        values: 0+1x20
      - series: loopprof_requests_total{instance="idle", address="0.0.0.0:80"}
        values: 0+1x20
    alert_rule_test:
      - {eval_time: 9m, alertname: LoopprofRequestsAbandoned}
      - eval_time: 20m
        alertname: LoopprofRequestsAbandoned
        exp_alerts:
          - exp_labels: {instance: ill, address: "0.0.0.0:80", severity: warning}
            exp_annotations:
              summary: 10% of requests at 0.0.0.0:80 on ill get no answer
              description: Clients give up, or the server hangs up on them.

  - name: a peer is unreachable if most connects fail, whatever the error
    interval: 1m
    input_series:
      - series: loopprof_peer_connect_errors_total{instance="ill", address="10.0.0.7:5432", errno="ECONNREFUSED"}
        values: 0+40x20
      - series: loopprof_peer_connect_errors_total{instance="ill", address="10.0.0.7:5432", errno="ETIMEDOUT"}
        values: 0+40x20
      - series: loopprof_peer_connects_total{instance="ill", address="10.0.0.7:5432"}
        values: 0+100x20
      - series: loopprof_peer_connect_errors_total{instance="flaky", address="10.0.0.7:5432", errno="ETIMEDOUT"}
        values: 0+5x20
      - series: loopprof_peer_connects_total{instance="flaky", address="10.0.0.7:5432"}
        values: 0+100x20
      - series: loopprof_peer_connect_errors_total{instance="rare", address="10.0.0.7:5432", errno="ENOENT"}
        values: 0+1x20
      - series: loopprof_peer_connects_total{instance="rare", address="10.0.0.7:5432"}
        values: 0+1x20
    alert_rule_test:
      - {eval_time: 4m, alertname: LoopprofPeerUnreachable}
      - eval_time: 20m
        alertname: LoopprofPeerUnreachable
        exp_alerts:
          - exp_labels: {instance: ill, address: "10.0.0.7:5432", severity: warning}
            exp_annotations:
              summary: 80% of connects from ill to 10.0.0.7:5432 fail
              description: The errno label of loopprof_peer_connect_errors_total says how.

  - name: descriptors run out above 80%
    interval: 1m
    input_series:
      - series: loopprof_descriptors_open_max{instance="ill"}
        values: 900x5
      - series: loopprof_descriptors_limit{instance="ill"}
        values: 1000x5
      - series: loopprof_descriptors_open_max{instance="roomy"}
        values: 700x5
      - series: loopprof_descriptors_limit{instance="roomy"}
        values: 1000x5
    alert_rule_test:
      - {eval_time: 4m, alertname: LoopprofDescriptorsRunningOut}
      - eval_time: 5m
        alertname: LoopprofDescriptorsRunningOut
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: A process at ill has used 90% of its descriptors
              description: Raise RLIMIT_NOFILE, or find the leak.

  - name: the example judges the p99 of its own address alone
    interval: 1m
    input_series:
      - series: loopprof_request_duration_seconds_bucket{instance="ill", address="192.0.2.1:80", le="0.1"}
        values: 0+98x20
      - series: loopprof_request_duration_seconds_bucket{instance="ill", address="192.0.2.1:80", le="0.9"}
        values: 0+100x20
      - series: loopprof_request_duration_seconds_bucket{instance="ill", address="192.0.2.1:80", le="+Inf"}
        values: 0+100x20
      - series: loopprof_request_duration_seconds_bucket{instance="quick", address="192.0.2.1:80", le="0.1"}
        values: 0+100x20
      - series: loopprof_request_duration_seconds_bucket{instance="quick", address="192.0.2.1:80", le="0.9"}
        values: 0+100x20
      - series: loopprof_request_duration_seconds_bucket{instance="quick", address="192.0.2.1:80", le="+Inf"}
        values: 0+100x20
      - series: loopprof_request_duration_seconds_bucket{instance="another", address="0.0.0.0:80", le="0.1"}
        values: 0+0x20
      - series: loopprof_request_duration_seconds_bucket{instance="another", address="0.0.0.0:80", le="0.9"}
        values: 0+100x20
      - series: loopprof_request_duration_seconds_bucket{instance="another", address="0.0.0.0:80", le="+Inf"}
        values: 0+100x20
    alert_rule_test:
      - {eval_time: 9m, alertname: LoopprofSlowRequests}
      - eval_time: 20m
        alertname: LoopprofSlowRequests
        exp_alerts:
          - exp_labels: {instance: ill, address: "192.0.2.1:80", severity: warning}
            exp_annotations:
              summary: The p99 at 192.0.2.1:80 on ill is 500ms
              description: loopprof_request_phase_seconds_total says where the time goes.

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
