apiVersion: 1
providers:
  - {name: holue, type: file, options: {path: /etc/grafana/holue}}
