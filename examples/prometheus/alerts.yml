# Alert rules for Tentpeg. Prometheus renames the metrics' own label `job` to `exported_job`.
groups:
  - name: tentpeg-agents
    rules:
      - alert: TentpegAgentDown
        expr: up{job="tentpeg"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          runbook: Read `journalctl -u tentpeg` there; its tasks run on, but nothing restarts them.

      - alert: TentpegNoLeader
        expr: tentpeg_agent_has_leader == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is in touch with no leader."
          runbook: Run `tentpeg doctor` there; if the servers say the same, check etcd.

      - alert: TentpegLeaderFlapping
        expr: max(changes(tentpeg_server_epoch[15m])) > 3
        labels: { severity: warning }
        annotations:
          summary: The leader has changed {{ $value }} times in 15 minutes.
          runbook: Check etcd's disks, and the network between it and the servers.

      - alert: TentpegCommitsFailing
        expr: rate(tentpeg_server_commit_failures_total[5m]) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot save changes."
          runbook: Its log has the cause, which is often a full disk or etcd's quota.

      - alert: TentpegCommitsSlow
        expr: rate(tentpeg_server_commit_seconds_total[5m]) / rate(tentpeg_server_commits_total[5m]) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A commit on {{ $labels.instance }} takes {{ $value | humanizeDuration }}.
          runbook: Move the server's data_dir, or etcd, to a disk that tasks do not keep busy.

      - alert: TentpegCertificateExpiring
        expr: tentpeg_agent_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: The certificate of {{ $labels.instance }} has {{ $value | humanizeDuration }} left.
          runbook: Make another with `tentpeg tls cert create`, and send the agent SIGHUP.

      - alert: TentpegScrapeIncomplete
        expr: tentpeg_scrape_complete == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot measure its host, or check the scrape's token."
          runbook: Look for a hung disk under its data_dir, or for a lost server.

      - alert: TentpegSeriesWithheld
        expr: tentpeg_scrape_withheld > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps series from Prometheus, so some alerts cannot fire."
          runbook: Give Prometheus a token that reads jobs, nodes and plugins.

  - name: tentpeg-nodes
    rules:
      - alert: TentpegNodeDown
        expr: tentpeg_cluster_node_ready == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Node {{ $labels.node_name }} is down.
          runbook: Bring it back or, once it is surely off, free its volumes with `tentpeg node fence {{ $labels.node_id }}`.

      - alert: TentpegKillStuck
        expr: tentpeg_node_stuck_kills > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A task on {{ $labels.instance }} cannot be killed.
          runbook: "A process is in uninterruptible I/O: `tentpeg why {{ $labels.node_id }}` names the task, and the kill ends when its mount answers."

      - alert: TentpegOrphansRemain
        expr: tentpeg_node_orphans_pending > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has yet to release what it found at its start."
          runbook: "`tentpeg why {{ $labels.node_id }}` says what each waits for."

      - alert: TentpegUnknownWork
        expr: tentpeg_cluster_node_strays > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Node {{ $labels.node_name }} runs work that the servers never heard of.
          runbook: Settle it with `tentpeg node rejoin -keep` or `-stop`.

      - alert: TentpegLedgerFailing
        expr: tentpeg_node_ledger_failing == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write its ledger, so no task can start there."
          runbook: Free space on the disk of its data_dir.

      - alert: TentpegDiskFilling
        expr: nomad_client_host_disk_used_percent > 90
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The allocations' disk on {{ $labels.instance }} is {{ $value | humanize }}% full.
          runbook: Run `tentpeg system gc`, and look for tasks that write much under {{ $labels.disk }}.

  - name: tentpeg-storage
    rules:
      - alert: TentpegReleaseOverdue
        expr: tentpeg_cluster_oldest_release_seconds > 600
        labels: { severity: critical }
        annotations:
          summary: A volume has waited {{ $value | humanizeDuration }} to be released.
          runbook: The UI's storage page, or /v1/storage/releases, names it and the step that it waits on.

      - alert: TentpegOperationOverdue
        expr: tentpeg_cluster_oldest_operation_seconds > 900
        labels: { severity: warning }
        annotations:
          summary: A storage operation has been pending for {{ $value | humanizeDuration }}.
          runbook: "`tentpeg storage operation list` says what it waits for."

      - alert: TentpegPluginUnhealthy
        expr: tentpeg_cluster_plugin_healthy < tentpeg_cluster_plugin_instances
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Storage plugin {{ $labels.plugin }} has unhealthy {{ $labels.role }} instances.
          runbook: "`tentpeg plugin status {{ $labels.plugin }}` says where and why."

      - alert: TentpegPoolFilling
        expr: |
          sum by (profile) (tentpeg_cluster_pool_free_bytes)
            / sum by (profile) (tentpeg_cluster_pool_free_bytes + tentpeg_cluster_pool_used_bytes) < 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Profile {{ $labels.profile }} has {{ $value | humanizePercentage }} of its space left.
          runbook: Add a disk or delete volumes; `tentpeg storage pool list` shows each node.

  - name: tentpeg-jobs
    rules:
      - alert: TentpegJobUnplaced
        expr: nomad_nomad_job_summary_queued > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Job {{ $labels.exported_job }} has instances with no node.
          runbook: "`tentpeg why -namespace={{ $labels.namespace }} {{ $labels.exported_job }}` says what is lacking."

      - alert: TentpegTaskRestarting
        expr: sum by (namespace, exported_job, task) (increase(nomad_client_allocs_restart[15m])) > 3
        labels: { severity: warning }
        annotations:
          summary: Task {{ $labels.task }} of job {{ $labels.exported_job }} keeps restarting.
          runbook: Read its errors with `tentpeg alloc logs -namespace={{ $labels.namespace }} -stderr -job {{ $labels.exported_job }}`.

      - alert: TentpegDeploymentFailed
        expr: tentpeg_cluster_deployment_failed == 1
        labels: { severity: warning }
        annotations:
          summary: The latest deployment of job {{ $labels.exported_job }} has failed.
          runbook: "`tentpeg job status -namespace={{ $labels.namespace }} {{ $labels.exported_job }}` says why; run a mended version, or `tentpeg job revert`."
