# Run with: promtool test rules alerts.test.yml
# In each case all is well for half an hour, and then it is not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="tentpeg"}', values: 1x30 0x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegAgentDown"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_agent_has_leader', values: 1x30 0x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegNoLeader"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_server_epoch', values: 1x10 2x20 3+1x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegLeaderFlapping"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_server_commit_failures_total', values: 3x30 4+1x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegCommitsFailing"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_server_commit_seconds_total', values: 0+1x30 130+100x60 }
      - { series: 'tentpeg_server_commits_total', values: 0+100x91 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegCommitsSlow"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_agent_certificate_expiry_timestamp_seconds', values: 1212000x90 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegCertificateExpiring"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_scrape_complete', values: 1x30 0x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegScrapeIncomplete"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_scrape_withheld', values: 0x30 4x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegSeriesWithheld"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_cluster_node_ready', values: 1x30 0x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegNodeDown"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_node_stuck_kills', values: 0x30 1x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegKillStuck"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_node_orphans_pending', values: 0x30 2x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegOrphansRemain"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_cluster_node_strays', values: 0x30 1x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegUnknownWork"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_node_ledger_failing', values: 0x30 1x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegLedgerFailing"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'nomad_client_host_disk_used_percent', values: 90x30 95x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegDiskFilling"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_cluster_oldest_release_seconds', values: 0x20 60+60x70 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegReleaseOverdue"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_cluster_oldest_operation_seconds', values: 0x20 60+60x70 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegOperationOverdue"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_cluster_plugin_healthy', values: 3x30 2x60 }
      - { series: 'tentpeg_cluster_plugin_instances', values: 3x90 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegPluginUnhealthy"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_cluster_pool_free_bytes{node_id="a"}', values: 0x90 }
      - { series: 'tentpeg_cluster_pool_used_bytes{node_id="a"}', values: 100x90 }
      - { series: 'tentpeg_cluster_pool_free_bytes{node_id="b"}', values: 50x30 5x60 }
      - { series: 'tentpeg_cluster_pool_used_bytes{node_id="b"}', values: 50x30 95x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegPoolFilling"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'nomad_nomad_job_summary_queued', values: 0x30 2x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegJobUnplaced"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'nomad_client_allocs_restart', values: 0x10 1x20 2+1x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegTaskRestarting"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'tentpeg_cluster_deployment_failed', values: 0x30 1x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{ labels: '{alertname="TentpegDeploymentFailed"}', value: 1 }]
