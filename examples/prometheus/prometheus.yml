# Run with: prometheus --config.file=prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: tentpeg
    metrics_path: /v1/metrics
    params: { format: [prometheus] }
    static_configs:
      # Every server and every node.
      - targets: ["127.0.0.1:4646"]
    # With ACLs:
    # authorization: { credentials_file: /etc/prometheus/tentpeg.token }
    # With TLS:
    # scheme: https
    # tls_config: { ca_file: nomad-agent-ca.pem, server_name: localhost }
