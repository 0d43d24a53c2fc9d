global:
  scrape_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: retainer-worker
    dns_sd_configs: [{ names: [worker], type: A, port: 9100 }] # one address per worker
  - job_name: retainer-serving
    static_configs: [{ targets: ["serving:8501"] }]
