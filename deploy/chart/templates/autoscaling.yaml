{{- if .Values.worker.autoscaling.enabled }}
{{- $it := list $ "worker" }}
{{- $kafka := fromToml .Values.settings | dig "kafka" (dict) }}
{{- $secrets := list }}
{{- $oauth := dict }}
{{- with dig "sasl" "oauth" nil $kafka }}
  {{- $oauth = dict "username" .client_id "oauthTokenEndpointUri" .token_url }}
  {{- with .scope }}
    {{- $_ := set $oauth "scopes" (replace " " "," .) }}
  {{- end }}
  {{- $pairs := list }}
  {{- range $name, $value := $kafka.sasl.extensions }}
    {{- $pairs = append $pairs (print $name "=" $value) }}
    {{- $_ := set $oauth "oauthExtensions" (join "," $pairs) }}
  {{- end }}
{{- end }}
{{- if $oauth }}
  {{- $secrets = list (dict "parameter" "password" "name" $.Values.secrets.credentials "key" "kafka-client-secret") }}
  {{- range keys $oauth | sortAlpha }}
    {{- $secrets = append $secrets (dict "parameter" . "name" (include "retainer.name" (list $ "scaler")) "key" .) }}
  {{- end }}
{{- else if $kafka.sasl }}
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
        sasl: {{ get (dict "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512" "OAUTHBEARER" "oauthbearer") .mechanism }}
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
{{- with $oauth }}
---
# None of this is secret, but KEDA does not take it from a trigger's metadata.
apiVersion: v1
kind: Secret
{{ include "retainer.metadata" (list $ "scaler") }}
stringData: {{ toJson . }}
{{- end }}
{{- end }}
