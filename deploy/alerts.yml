# Prometheus alert rules for `loopprof metrics`. They suit a scrape interval of up to a minute,
# under any job name. Test them with `promtool test rules alerts.test.yml`.
groups:
  - name: loopprof-server
    rules:
      - alert: LoopprofCriticalFinding
        expr: loopprof_findings{severity="critical"} > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has {{ $labels.finding }}"
          description: Clients are not being served. `loopprof record` gives the cause and the fix.

      - alert: LoopprofLastingFinding
        expr: loopprof_findings{severity="warning"} > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has had {{ $labels.finding }} for 10 minutes"
          description: "`loopprof record` gives the cause and the fix."

      - alert: LoopprofLoopSaturated
        expr: loopprof_loop_utilization_max_ratio > 0.9
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "A loop of {{ $labels.thread }} on {{ $labels.instance }} is {{ $value | humanizePercentage }} busy"
          description: Its clients queue. Add workers, or see where its CPU goes with `loopprof record`.

      # A drop of unknown cause may be a stray packet. The finding listen-overflow judges those.
      - alert: LoopprofListenerDrops
        expr: sum without (cause) (increase(loopprof_listener_drops_total{cause!="unknown"}[5m])) > 10
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.address }} on {{ $labels.instance }} drops connection attempts"
          description: Each costs its client a second or more. Accept more often, or raise the backlog.

      - alert: LoopprofListenerRefusals
        expr: increase(loopprof_listener_refusals_total[5m]) > 10
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.address }} on {{ $labels.instance }} refuses connections"
          description: Its queue is full. Accept more often, or raise the backlog.

      - alert: LoopprofRequestsAbandoned
        expr: |
          rate(loopprof_requests_abandoned_total[5m])
            / (rate(loopprof_requests_abandoned_total[5m]) + rate(loopprof_requests_total[5m])) > 0.05
            and increase(loopprof_requests_abandoned_total[5m]) > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests at {{ $labels.address }} on {{ $labels.instance }} get no answer"
          description: Clients give up, or the server hangs up on them.

      - alert: LoopprofPeerUnreachable
        expr: |
          sum without (errno) (rate(loopprof_peer_connect_errors_total[5m]))
            / rate(loopprof_peer_connects_total[5m]) > 0.5
            and increase(loopprof_peer_connects_total[5m]) > 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of connects from {{ $labels.instance }} to {{ $labels.address }} fail"
          description: The errno label of loopprof_peer_connect_errors_total says how.

      # The finding fd-limit comes only once calls fail.
      - alert: LoopprofDescriptorsRunningOut
        expr: loopprof_descriptors_open_max / loopprof_descriptors_limit > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A process at {{ $labels.instance }} has used {{ $value | humanizePercentage }} of its descriptors"
          description: Raise RLIMIT_NOFILE, or find the leak.

      - alert: LoopprofTargetDown
        expr: loopprof_target_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has had no server to trace for 5 minutes"
          description: It is down, or the selection matches none or several. The exporter's log says which.

  # Only you know how slow is too slow. As it stands this matches nothing: put in your own
  # listener's address, and your own limit in place of 0.25 s.
  - name: loopprof-examples
    rules:
      - alert: LoopprofSlowRequests
        expr: |
          histogram_quantile(0.99, rate(loopprof_request_duration_seconds_bucket{address="192.0.2.1:80"}[5m])) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The p99 at {{ $labels.address }} on {{ $labels.instance }} is {{ $value | humanizeDuration }}"
          description: loopprof_request_phase_seconds_total says where the time goes.

  - name: loopprof-exporter
    rules:
      - alert: LoopprofExporterDown
        expr: up == 0 and on (job, instance) last_over_time(loopprof_build_info[1d])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The loopprof exporter at {{ $labels.instance }} does not answer"
          description: None of its other alerts can fire. See its log.

      - alert: LoopprofTracerSilent
        expr: increase(loopprof_recorded_seconds_total[10m]) == 0 and loopprof_target_up == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The tracer of {{ $labels.instance }} has stopped reporting"
          description: Its figures are stale. Restart the exporter.

      # A cause has no series until its first loss, which `increase` alone would miss.
      - alert: LoopprofTracerLosses
        expr: |
          increase(loopprof_losses_total[10m]) > 0
            or (loopprof_losses_total > 0 unless loopprof_losses_total offset 10m)
        labels:
          severity: info
        annotations:
          summary: "The tracer of {{ $labels.instance }} lost data: {{ $labels.cause }}"
          description: Some of its figures are too low.

      # This needs a calibration. Any share of a server that is nearly idle does no harm.
      - alert: LoopprofTracerCostly
        expr: |
          rate(loopprof_tracer_overhead_seconds_total[5m]) / rate(loopprof_target_cpu_seconds_total[5m]) > 0.05
            and rate(loopprof_target_cpu_seconds_total[5m]) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Tracing takes {{ $value | humanizePercentage }} of the CPU of the server at {{ $labels.instance }}"
          description: Run the exporter with --budget 1%.
