apiVersion: 1
providers:
  - { name: Retainer, type: file, options: { path: /etc/dashboards } }
