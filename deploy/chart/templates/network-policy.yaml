{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $ours := dict "podSelector" (dict "matchLabels" (include "retainer.selector" (list $ "") | fromYaml)) }}
{{- $callers := dict
  "worker" (dict "9100" $policy.metricsFrom)
  "serving" (dict "8500" (list $ours) "8501" $policy.metricsFrom)
  "dashboard" (dict "8050" $policy.dashboardFrom)
  "commands" (dict) }}
{{- range $component, $ports := $callers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "retainer.metadata" (list $ $component) }}
spec:
  podSelector:
    matchLabels:
      {{- include "retainer.selector" (list $ $component) | nindent 6 }}
  ingress:
    {{- range $port, $peers := $ports }}
    {{- with $peers }}{{/* a rule with no peers would admit everyone */}}
    - { ports: [{ port: {{ $port }} }], from: {{ toJson . }} }
    {{- end }}
    {{- end }}
  {{- if eq $component "serving" }}
  policyTypes: [Ingress, Egress] # it calls nobody
  {{- else if $policy.egress }}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - { ports: [{ port: 8500 }], to: [{{ toJson $ours }}] }
    {{- toYaml $policy.egress | nindent 4 }}
  {{- else }}
  policyTypes: [Ingress]
  {{- end }}
{{- end }}
{{- end }}
