# For `promtool test rules`. Each alert must fire for the instance, service or cloud `bad`, and for no other.
rule_files: [../../deploy/chart/alerts.yml]
tests:
  - name: FleetgateDown
    interval: 1m
    input_series:
      - { series: 'up{instance="bad", job="fleetgate"}', values: 0x5 }
      - { series: 'up{instance="good", job="fleetgate"}', values: 1 1 0 0 1 }
      - { series: 'up{instance="standby", job="fleetgate", service="replicas"}', values: 0x5 }
      - { series: 'fleetgate_replica_connected{instance="active", job="fleetgate", service="replicas"}', values: 1x5 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateDown", alertstate="firing"})
        eval_time: 3m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  # It has no instance. It fires in the long gap, and not in the short one.
  - name: FleetgateAbsent
    interval: 1m
    input_series:
      - { series: 'up{instance="bad", job="fleetgate"}', values: 1 stale _x2 1 stale }
    promql_expr_test:
      - expr: count(count_over_time(ALERTS{alertname="FleetgateAbsent", alertstate="firing"}[15m]) == 2)
        eval_time: 11m
        exp_samples: [{ labels: "{}", value: 1 }]

  - name: FleetgateCloudFailing
    interval: 1m
    input_series:
      - { series: 'fleetgate_cloud_state{instance="bad", state="denied"}', values: 1x10 }
      - { series: 'fleetgate_cloud_state{instance="bad", state="throttled"}', values: 0x10 }
      - { series: 'fleetgate_cloud_state{instance="good", state="denied"}', values: 0x10 }
      - { series: 'fleetgate_cloud_state{instance="good", state="throttled"}', values: 1x10 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateCloudFailing", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateCloudThrottling
    interval: 1m
    input_series:
      - { series: 'fleetgate_cloud_calls_total{instance="bad", action="a", outcome="throttled"}', values: 0+12x20 }
      - { series: 'fleetgate_cloud_calls_total{instance="good", action="a", outcome="throttled"}', values: 0+3x20 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateCloudThrottling", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateRequestsFailing
    interval: 1m
    input_series:
      - { series: 'fleetgate_requests_total{instance="bad", result="failed"}', values: 0+10x15 }
      - { series: 'fleetgate_requests_total{instance="bad", result="answered"}', values: 0+90x15 }
      - { series: 'fleetgate_requests_total{instance="good", result="failed"}', values: 0+2x15 }
      - { series: 'fleetgate_requests_total{instance="good", result="answered"}', values: 0+98x15 }
      - { series: 'fleetgate_replica_active{instance="bad"}', values: 1x15 }
      - { series: 'fleetgate_requests_total{instance="standby", result="failed"}', values: 0+6x15 }
      - { series: 'fleetgate_replica_active{instance="standby"}', values: 0x15 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateRequestsFailing", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateRequestsSlow
    interval: 1m
    input_series:
      - { series: 'fleetgate_request_duration_seconds_bucket{instance="bad", le="5.0"}', values: 0+95x20 }
      - { series: 'fleetgate_request_duration_seconds_bucket{instance="bad", le="15.0"}', values: 0+100x20 }
      - { series: 'fleetgate_request_duration_seconds_bucket{instance="bad", le="+Inf"}', values: 0+100x20 }
      - { series: 'fleetgate_request_duration_seconds_bucket{instance="good", le="5.0"}', values: 0+100x20 }
      - { series: 'fleetgate_request_duration_seconds_bucket{instance="good", le="15.0"}', values: 0+100x20 }
      - { series: 'fleetgate_request_duration_seconds_bucket{instance="good", le="+Inf"}', values: 0+100x20 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateRequestsSlow", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateServingStale
    interval: 1m
    input_series:
      - { series: 'fleetgate_cache_requests_total{instance="bad", result="stale"}', values: 0+1x10 }
      - { series: 'fleetgate_cache_requests_total{instance="good", result="stale"}', values: 0 5x9 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateServingStale", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateDataOld
    interval: 1m
    input_series:
      - { series: 'fleetgate_data_age_seconds{instance="bad"}', values: 200+60x5 }
      - { series: 'fleetgate_data_age_seconds{instance="good"}', values: 60x5 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateDataOld", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateEventQueueFailing
    interval: 1m
    input_series:
      - { series: 'fleetgate_event_queue_state{instance="bad", state="missing"}', values: 1x10 }
      - { series: 'fleetgate_event_queue_state{instance="bad", state="healthy"}', values: 0x10 }
      - { series: 'fleetgate_event_queue_state{instance="good", state="missing"}', values: 0x10 }
      - { series: 'fleetgate_event_queue_state{instance="good", state="healthy"}', values: 1x10 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateEventQueueFailing", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateBudgetExhausted
    interval: 1m
    input_series:
      - { series: 'fleetgate_budget_queued_calls{instance="bad"}', values: 3x11 }
      - { series: 'fleetgate_budget_queued_calls{instance="good"}', values: 3 3 0 3 3 0 3 3 0 3 3 0 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateBudgetExhausted", alertstate="firing"})
        eval_time: 11m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateWriteUnsettled
    interval: 1m
    input_series:
      - { series: 'fleetgate_unsettled_operations{instance="bad"}', values: 1x6 }
      - { series: 'fleetgate_unsettled_operations{instance="good"}', values: 0x4 1 1 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateWriteUnsettled", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateAutoscalerSilent
    interval: 1m
    input_series:
      - { series: 'fleetgate_autoscaler_last_call_timestamp_seconds{instance="bad"}', values: 0x8 }
      - { series: 'fleetgate_autoscaler_last_call_timestamp_seconds{instance="good"}', values: 0+60x8 }
      - { series: 'fleetgate_autoscaler_last_call_timestamp_seconds{instance="stood-down"}', values: 0 stale }
      - { series: 'fleetgate_autoscaler_last_call_timestamp_seconds{instance="took-over"}', values: _ 0 0 180+60x5 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateAutoscalerSilent", alertstate="firing"})
        eval_time: 8m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  # The freeze outlasts a takeover.
  - name: FleetgateFreezeForgotten
    interval: 1m
    input_series:
      - { series: 'fleetgate_freezes{cloud="bad", instance="a", pod="a"}', values: 1x150 stale }
      - { series: 'fleetgate_freezes{cloud="bad", instance="b", pod="b"}', values: _x152 1x148 }
      - { series: 'fleetgate_freezes{cloud="good", instance="a", pod="a"}', values: 0x120 1x180 }
    promql_expr_test:
      - expr: count by (cloud) (ALERTS{alertname="FleetgateFreezeForgotten", alertstate="firing"})
        eval_time: 5h
        exp_samples: [{ labels: '{cloud="bad"}', value: 1 }]

  - name: FleetgateTaskRestarted
    interval: 1m
    input_series:
      - { series: 'fleetgate_task_restarts_total{instance="bad"}', values: _x25 1x5 }
      - { series: 'fleetgate_task_restarts_total{instance="good"}', values: 1x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateTaskRestarted", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateReloadRefused
    interval: 1m
    input_series:
      - { series: 'fleetgate_reload_refused{instance="bad", reason="tls"}', values: 1x6 }
      - { series: 'fleetgate_reload_refused{instance="good", reason="tls"}', values: 1 1 0x4 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateReloadRefused", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateRestartNeeded
    interval: 1m
    input_series:
      - { series: 'fleetgate_settings_needing_restart{instance="bad"}', values: 1x61 }
      - { series: 'fleetgate_settings_needing_restart{instance="good"}', values: 1x30 0x31 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateRestartNeeded", alertstate="firing"})
        eval_time: 61m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateCertificateExpiring
    interval: 1m
    input_series:
      - { series: 'fleetgate_certificate_expiry_timestamp_seconds{instance="bad"}', values: 500000x11 }
      - { series: 'fleetgate_certificate_expiry_timestamp_seconds{instance="good"}', values: 700000x11 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateCertificateExpiring", alertstate="firing"})
        eval_time: 11m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateFilesRunningOut
    interval: 1m
    input_series:
      - { series: 'process_open_fds{instance="bad", job="fleetgate"}', values: 950x6 }
      - { series: 'process_max_fds{instance="bad", job="fleetgate"}', values: 1000x6 }
      - { series: 'process_open_fds{instance="good", job="fleetgate"}', values: 500x6 }
      - { series: 'process_max_fds{instance="good", job="fleetgate"}', values: 1000x6 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateFilesRunningOut", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateNoActiveReplica
    interval: 1m
    input_series:
      - { series: 'fleetgate_replica_connected{service="bad", instance="a"}', values: 1 0x4 }
      - { series: 'fleetgate_replica_connected{service="bad", instance="b"}', values: 1 0x4 }
      - { series: 'fleetgate_replica_connected{service="one-cut-off", instance="a"}', values: 1x5 }
      - { series: 'fleetgate_replica_connected{service="one-cut-off", instance="b"}', values: 0x5 }
      - { series: 'fleetgate_replica_connected{service="taking-over", instance="a"}', values: 1 1 1 0 1 }
    promql_expr_test:
      - expr: count by (service) (ALERTS{alertname="FleetgateNoActiveReplica", alertstate="firing"})
        eval_time: 3m
        exp_samples: [{ labels: '{service="bad"}', value: 1 }]

  - name: FleetgateReplicaDown
    interval: 1m
    input_series:
      - { series: 'up{instance="bad", job="fleetgate"}', values: 0x6 }
      - { series: 'up{instance="restarting", job="fleetgate"}', values: 1x3 0x2 }
      - { series: 'fleetgate_replica_connected{instance="active", job="fleetgate"}', values: 1x6 }
      - { series: 'up{instance="none-serves", job="fleetgate", service="other"}', values: 0x6 }
      - { series: 'fleetgate_replica_connected{instance="b", job="fleetgate", service="other"}', values: 0x6 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateReplicaDown", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateReplicaCutOff
    interval: 1m
    input_series:
      - { series: 'fleetgate_replica_connected{instance="bad"}', values: 0x4 }
      - { series: 'fleetgate_replica_connected{instance="active"}', values: 1x4 }
      - { series: 'fleetgate_replica_connected{instance="starting"}', values: _x3 0 0 }
      - { series: 'fleetgate_replica_connected{instance="none-is-active", service="other"}', values: 0x4 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateReplicaCutOff", alertstate="firing"})
        eval_time: 4m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateDatabaseDown
    interval: 1m
    input_series:
      - { series: 'fleetgate_database_up{instance="bad"}', values: 1 0x3 }
      - { series: 'fleetgate_database_up{instance="good"}', values: 1 1 0 0 1 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FleetgateDatabaseDown", alertstate="firing"})
        eval_time: 3m
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: FleetgateReplicasDiffer
    interval: 1m
    input_series:
      - { series: 'fleetgate_replicas_differing{service="bad", instance="a"}', values: 1x8 stale }
      - { series: 'fleetgate_replicas_differing{service="bad", instance="b"}', values: _x9 1x7 }
      - { series: 'fleetgate_replicas_differing{service="good", instance="a"}', values: 0x10 1x5 }
    promql_expr_test:
      - expr: count by (service) (ALERTS{alertname="FleetgateReplicasDiffer", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{ labels: '{service="bad"}', value: 1 }]

  # Three replicas may have five, on whichever pods they are seen.
  - name: FleetgateTakeoversFrequent
    interval: 1m
    input_series:
      - { series: 'fleetgate_lease_epoch{service="bad", instance="a"}', values: 40+1x3 stale }
      - { series: 'fleetgate_lease_epoch{service="bad", instance="b"}', values: _x4 44+1x2 }
      - { series: 'fleetgate_replicas{service="bad", instance="b"}', values: 3x6 }
      - { series: 'fleetgate_lease_epoch{service="updated", instance="a"}', values: 40 41 42 stale }
      - { series: 'fleetgate_lease_epoch{service="updated", instance="b"}', values: _ 0 42 43 44 45 45 }
      - { series: 'fleetgate_replicas{service="updated", instance="b"}', values: 3x6 }
      - { series: 'fleetgate_lease_epoch{service="restored", instance="a"}', values: 40x2 1x3 }
      - { series: 'fleetgate_replicas{service="restored", instance="a"}', values: 3x6 }
    promql_expr_test:
      - expr: count by (service) (ALERTS{alertname="FleetgateTakeoversFrequent", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{ labels: '{service="bad"}', value: 1 }]
