{{- $settings := fromToml .Values.settings }}
{{- if $settings.Error }}
  {{- fail "The settings are not valid TOML. `retainer status` names the line." }}
{{- else if not (dig "kafka" "servers" "" $settings) }}
  {{- fail "Pass a retainer.toml that names kafka.servers: --set-file settings=retainer.toml" }}
{{- else if or (contains "@" (dig "redis" "url" "" $settings)) (contains "password=" (dig "redis" "url" "" $settings)) (dig "kafka" "sasl" "password" "" $settings) (dig "dashboard" "token" "" $settings) }}
  {{- fail "The settings go into a ConfigMap. Move redis.url, kafka.sasl.password and dashboard.token to the Secret." }}
{{- else if or (dig "kafka" "registry" "password" "" $settings) (dig "kafka" "registry" "token" "" $settings) (dig "kafka" "registry" "oauth" "client_secret" "" $settings) (dig "kafka" "sasl" "oauth" "client_secret" "" $settings) }}
  {{- fail "The settings go into a ConfigMap. Move the registry's password or token, and any client_secret, to the Secret." }}
{{- else if hasKey (dig "serving" (dict) $settings) "tls" }}
  {{- fail "The chart's model server has no TLS. Remove [serving.tls] from the settings." }}
{{- end }}
apiVersion: v1
kind: ConfigMap
{{ include "retainer.metadata" (list $ "settings") }}
data:
  retainer.toml: {{ toJson .Values.settings }}
