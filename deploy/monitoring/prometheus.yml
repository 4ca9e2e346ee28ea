global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [alerts.yml]
scrape_configs:
  - job_name: holue-worker
    dns_sd_configs: [{names: [worker], type: A, port: 9100}] # every replica
  - job_name: holue-console
    dns_sd_configs: [{names: [console], type: A, port: 9100}]
