{{/* All of these take (list $ "component"). */}}

{{- define "retainer.name" -}}
{{ (first .).Release.Name }}-{{ last . }}
{{- end }}

{{- define "retainer.selector" -}}
app.kubernetes.io/name: retainer
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{/* The labels come last, so that a caller can add to them. */}}
{{- define "retainer.metadata" -}}
metadata:
  name: {{ include "retainer.name" . }}
  labels:
    {{- include "retainer.selector" . | nindent 4 }}
{{- end }}

{{/* A Deployment's selector, and its pod up to the containers. */}}
{{- define "retainer.pod" -}}
{{- $root := first . -}}
selector:
  matchLabels:
    {{- include "retainer.selector" . | nindent 4 }}
template:
  metadata:
    labels:
      {{- include "retainer.selector" . | nindent 6 }}
    annotations:
      {{- /* Pods read these files once, so a change must restart them. */}}
      {{- $files := eq (last .) "serving" | ternary ($root.Files.Glob "serving/*").AsConfig $root.Values.settings }}
      checksum/files: {{ sha256sum $files | quote }}
  spec:
    enableServiceLinks: false # Retainer refuses variables such as RETAINER_DASHBOARD_PORT
    automountServiceAccountToken: false
    imagePullSecrets: {{ toJson $root.Values.images.pullSecrets }}
    securityContext:
      runAsNonRoot: true
      runAsUser: 10001
      runAsGroup: 10001
      fsGroup: 10001
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile: { type: RuntimeDefault }
    {{- with (get $root.Values (last .)).pod }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- define "retainer.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* What the containers of our own images share. It ends inside `env`. */}}
{{- define "retainer.container" -}}
{{- $root := first . -}}
{{- $image := eq (last .) "worker" | ternary "worker" "full" -}}
name: {{ last . }}
image: {{ get $root.Values.images $image | required (printf "Set images.%s" $image) | quote }}
workingDir: /etc/retainer
resources: {{ toJson (get $root.Values (last .)).resources }}
{{ include "retainer.confined" . }}
env:
  - { name: RETAINER_SERVING__MODELS, value: /models }
  - name: RETAINER_SERVING__ADDRESS
    value: dns:///{{ include "retainer.name" (list $root "serving") }}.{{ $root.Release.Namespace }}.svc:8500
  {{- $secrets := dict "REDIS__URL" "redis-url" }}
  {{- $kafka := fromToml $root.Values.settings | dig "kafka" (dict) }}
  {{- if dig "registry" "oauth" nil $kafka }}
  {{- $_ := set $secrets "KAFKA__REGISTRY__OAUTH__CLIENT_SECRET" "registry-client-secret" }}
  {{- else if dig "registry" "username" nil $kafka }}
  {{- $_ := set $secrets "KAFKA__REGISTRY__PASSWORD" "registry-password" }}
  {{- else if $kafka.registry }}
  - name: RETAINER_KAFKA__REGISTRY__TOKEN
    valueFrom:
      secretKeyRef: { name: {{ quote $root.Values.secrets.credentials }}, key: registry-token, optional: true }
  {{- end }}
  {{- if dig "sasl" "oauth" nil $kafka }}
  {{- $_ := set $secrets "KAFKA__SASL__OAUTH__CLIENT_SECRET" "kafka-client-secret" }}
  {{- else if $kafka.sasl }}
  {{- $_ := set $secrets "KAFKA__SASL__USERNAME" "kafka-username" }}
  {{- $_ := set $secrets "KAFKA__SASL__PASSWORD" "kafka-password" }}
  {{- end }}
  {{- if eq (last .) "dashboard" }}
  {{- $_ := set $secrets "DASHBOARD__TOKEN" "dashboard-token" }}
  {{- end }}
  {{- range $setting, $key := $secrets }}
  - name: RETAINER_{{ $setting }}
    valueFrom:
      secretKeyRef: { name: {{ quote $root.Values.secrets.credentials }}, key: {{ $key }} }
  {{- end }}
{{- end }}

{{- define "retainer.mounts" -}}
- { name: tmp, mountPath: /tmp }
- { name: settings, mountPath: /etc/retainer, readOnly: true }
{{- end }}

{{- define "retainer.volumes" -}}
- { name: tmp, emptyDir: {} }
- name: settings
  projected:
    sources:
      - configMap: { name: {{ include "retainer.name" (list (first .) "settings") }} }
      {{- with (first .).Values.secrets.tlsFiles }}
      - secret: { name: {{ quote . }} }
      {{- end }}
{{- end }}

{{- define "retainer.models" -}}
- name: models
  persistentVolumeClaim: { claimName: {{ quote (first .).Values.models.claim }} }
{{- end }}
