{{- if .Values.monitoring.enabled }}
{{- /* The files name the jobs retainer-worker and retainer-serving. Each release gets its own. */}}
{{- $jobs := printf "%s/%s-" .Release.Namespace .Release.Name }}
{{- range list "worker" "serving" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "retainer.metadata" (list $ .) }}
    {{- with $.Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "retainer.selector" (list $ .) | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      relabelings: [{ targetLabel: job, replacement: {{ print $jobs . | quote }} }]
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "retainer.metadata" (list $ "alerts") }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | replace "job=\"retainer-" (print "job=\"" $jobs) | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
{{ include "retainer.metadata" (list $ "grafana") }}
    grafana_dashboard: "1"
data:
  retainer.json: {{ .Files.Get "monitoring/grafana.json" | toJson }}
{{- end }}
