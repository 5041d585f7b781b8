apiVersion: 1
providers:
  - {name: spreadgate, type: file, options: {path: /etc/grafana/dashboards}}
