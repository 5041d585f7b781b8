global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [/etc/prometheus/alerts.yml]

alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]

scrape_configs:
  # List every replica here, not a load balancer. Workers have no port: their figures come through the store.
  - job_name: spreadgate
    static_configs: [{targets: ["gateway:8000"]}]
