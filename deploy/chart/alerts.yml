# Example alert rules for Prometheus. The thresholds suit the default settings; docs/monitoring.md describes the metrics.
# The replicas of one gateway are the targets that share `job`, `namespace` and `service`.
groups:
  - name: fleetgate
    rules:
      - alert: FleetgateDown
        expr: up{job="fleetgate"} == 0 unless on (job, namespace, service) fleetgate_replica_connected == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Prometheus cannot scrape the gateway {{ $labels.instance }}."

      - alert: FleetgateAbsent
        expr: absent(up{job="fleetgate"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Prometheus finds no gateway to scrape. On Kubernetes, its pod may be pending."

      - alert: FleetgateCloudFailing
        expr: sum without (state) (fleetgate_cloud_state{state=~"failing|unreachable|denied"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Calls to {{ $labels.cloud }} fail. The dashboard shows the last error."

      - alert: FleetgateCloudThrottling
        expr: sum without (action) (rate(fleetgate_cloud_calls_total{outcome="throttled"}[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cloud }} is throttling. Find the client under Top clients, or lower the cloud's budget."

      - alert: FleetgateRequestsFailing
        # A standby counts only its own probes and scrapes, and its readiness has alerts of its own.
        expr: >
          sum without (result) (rate(fleetgate_requests_total{result="failed"}[5m]))
          / sum without (result) (rate(fleetgate_requests_total[5m])) > 0.05
          unless on (job, instance) fleetgate_replica_active == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "More than 5% of the requests for {{ $labels.cloud }} fail."

      - alert: FleetgateRequestsSlow
        expr: histogram_quantile(0.99, rate(fleetgate_request_duration_seconds_bucket[5m])) > 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One request in a hundred for {{ $labels.cloud }} takes more than five seconds."

      - alert: FleetgateServingStale
        expr: rate(fleetgate_cache_requests_total{result="stale"}[2m]) > 0
        for: 4m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cache }} of {{ $labels.cloud }} is served stale, and fails once stale_if_error has passed."

      - alert: FleetgateDataOld
        expr: fleetgate_data_age_seconds > 300
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "Some {{ $labels.kind }} data of {{ $labels.cloud }} has not been read for five minutes."

      - alert: FleetgateEventQueueFailing
        expr: sum without (state) (fleetgate_event_queue_state{state=~"failing|denied|missing"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The event queue of {{ $labels.cloud }} fails, so changes show only with the next refresh."

      - alert: FleetgateBudgetExhausted
        expr: min_over_time(fleetgate_budget_queued_calls[5m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Calls keep waiting for the {{ $labels.bucket }} budget of {{ $labels.cloud }}."

      - alert: FleetgateWriteUnsettled
        expr: fleetgate_unsettled_operations > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "A write to {{ $labels.cloud }} has an unknown outcome, and its group takes no other."

      - alert: FleetgateAutoscalerSilent
        # The time is 0 until the first call, so this also fires for one that stays away after a restart of the gateway.
        expr: time() - fleetgate_autoscaler_last_call_timestamp_seconds > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The autoscaler {{ $labels.autoscaler }} has not called for five minutes, so its cluster does not scale."

      - alert: FleetgateFreezeForgotten
        # A takeover moves the series to another pod after a gap, which must not start the hours again.
        expr: max without (instance, pod) (max_over_time(fleetgate_freezes[3m])) > 0
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: "Writes to {{ $labels.cloud }} have been frozen for four hours."

      - alert: FleetgateTaskRestarted
        # The series appears with the first death, which increase() alone would miss.
        expr: >
          increase(fleetgate_task_restarts_total[15m]) > 0
          or (fleetgate_task_restarts_total unless fleetgate_task_restarts_total offset 15m)
        labels: { severity: warning }
        annotations:
          summary: "The background task {{ $labels.task }} died and was restarted. The log has the cause."

      - alert: FleetgateReloadRefused
        expr: fleetgate_reload_refused > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "New settings were refused ({{ $labels.reason }}), so a revoked token may still work. The log has the cause."

      - alert: FleetgateRestartNeeded
        expr: fleetgate_settings_needing_restart > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "Some new settings take a restart. The dashboard names them."

      - alert: FleetgateCertificateExpiring
        # Lower this if your certificates are renewed later than a week before they expire.
        expr: fleetgate_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The certificate on {{ $labels.listener }} expires within a week."

      - alert: FleetgateFilesRunningOut
        expr: process_open_fds{job="fleetgate"} / process_max_fds > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The gateway {{ $labels.instance }} has nearly as many connections as it may."

      - alert: FleetgateNoActiveReplica
        # Not `fleetgate_replica_active`: a standby also vouches for an active replica that Prometheus cannot scrape.
        expr: max by (job, namespace, service) (fleetgate_replica_connected) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No replica is active or can reach one that is, so the gateway answers no request."

      - alert: FleetgateReplicaDown
        expr: up{job="fleetgate"} == 0 and on (job, namespace, service) fleetgate_replica_connected == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Prometheus cannot scrape the replica {{ $labels.instance }}. Another one serves."

      - alert: FleetgateReplicaCutOff
        expr: fleetgate_replica_connected == 0 and on (job, namespace, service) fleetgate_replica_connected == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The replica {{ $labels.instance }} cannot reach the active one. Is the replicas' port open to it?"

      - alert: FleetgateDatabaseDown
        expr: fleetgate_database_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The replica {{ $labels.instance }} cannot reach PostgreSQL. The log has the cause."

      - alert: FleetgateReplicasDiffer
        expr: max by (job, namespace, service) (fleetgate_replicas_differing) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The replicas have different settings or versions, so a takeover would change what is in force."

      - alert: FleetgateTakeoversFrequent
        # A rolling update may cause one for each replica.
        expr: >
          changes((max by (job, namespace, service) (fleetgate_lease_epoch))[30m:15s])
          > 2 + max by (job, namespace, service) (max_over_time(fleetgate_replicas[30m]))
        labels: { severity: warning }
        annotations:
          summary: "The active replica changed {{ $value }} times in half an hour. Look for crashes or a slow database."
