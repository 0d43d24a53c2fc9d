{{- $it := list $ "worker" }}
apiVersion: apps/v1
kind: Deployment
{{ include "retainer.metadata" $it }}
spec:
  {{- if not .Values.worker.autoscaling.enabled }}
  replicas: {{ .Values.worker.replicas }}
  {{- end }}
  {{- include "retainer.pod" $it | nindent 2 }}
      terminationGracePeriodSeconds: {{ fromToml .Values.settings | dig "worker" "stop_timeout_s" 20 | add 10 }}
      containers:
        - args: [worker]
          {{- include "retainer.container" $it | nindent 10 }}
            - { name: RETAINER_WORKER__HTTP_HOST, value: 0.0.0.0 }
            - { name: RETAINER_WORKER__HTTP_PORT, value: "9100" }
          ports: [{ name: metrics, containerPort: 9100 }]
          startupProbe: { httpGet: { path: /live, port: metrics }, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /live, port: metrics }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /ready, port: metrics }, timeoutSeconds: 5 }
          volumeMounts:
            {{- include "retainer.mounts" $it | nindent 12 }}
      volumes:
        {{- include "retainer.volumes" $it | nindent 8 }}
