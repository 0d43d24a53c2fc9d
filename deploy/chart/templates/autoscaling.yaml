{{- if .Values.worker.autoscaling.enabled }}
{{- $it := list $ "worker" }}
{{- $kafka := fromToml .Values.settings | dig "kafka" (dict) }}
{{- $secrets := list }}
{{- if $kafka.sasl }}
  {{- range list "username" "password" }}
    {{- $secrets = append $secrets (dict "parameter" . "name" $.Values.secrets.credentials "key" (print "kafka-" .)) }}
  {{- end }}
{{- end }}
{{- range $parameter := list "ca" "cert" "key" }}
  {{- with dig "tls" (print $parameter "_file") "" $kafka }}
    {{- $secret := required "The settings name TLS files: set secrets.tlsFiles" $.Values.secrets.tlsFiles }}
    {{- $secrets = append $secrets (dict "parameter" $parameter "name" $secret "key" (base .)) }}
  {{- end }}
{{- end }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
{{ include "retainer.metadata" $it }}
spec:
  scaleTargetRef: { name: {{ include "retainer.name" $it }} }
  # Never none: workers also close days and rescore silent subscribers.
  minReplicaCount: {{ max 1 .Values.worker.replicas }}
  maxReplicaCount: {{ .Values.worker.autoscaling.maxReplicas }}
  triggers:
    # With no topic named, KEDA adds up the lag in all of the group's topics.
    - type: kafka
      metadata:
        bootstrapServers: {{ $kafka.servers | default "" | nospace | quote }}
        consumerGroup: {{ $kafka.group | default "retainer" | quote }}
        lagThreshold: {{ int .Values.worker.autoscaling.lagPerReplica | quote }}
        offsetResetPolicy: earliest
        excludePersistentLag: "true" # more workers are no help while a server is down
        tls: {{ hasKey $kafka "tls" | ternary "enable" "disable" }}
        {{- with $kafka.sasl }}
        sasl: {{ get (dict "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512") .mechanism }}
        {{- end }}
{{- with $secrets }}
      authenticationRef: { name: {{ include "retainer.name" $it }} }
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
{{ include "retainer.metadata" $it }}
spec:
  secretTargetRef:
    {{- toYaml . | nindent 4 }}
{{- end }}
{{- end }}
