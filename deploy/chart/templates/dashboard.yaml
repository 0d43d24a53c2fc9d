{{- $it := list $ "dashboard" }}
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "retainer.metadata" $it }}
  annotations:
    helm.sh/resource-policy: keep # its alerts outlive those in Kafka
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: {{ .Values.dashboard.storage }} } }
  {{- with .Values.dashboard.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
---
apiVersion: v1
kind: Service
{{ include "retainer.metadata" $it }}
spec:
  selector:
    {{- include "retainer.selector" $it | nindent 4 }}
  ports: [{ name: http, port: 8050 }]
---
apiVersion: apps/v1
kind: Deployment
{{ include "retainer.metadata" $it }}
spec:
  replicas: 1
  strategy: { type: Recreate } # its store has one writer
  {{- include "retainer.pod" $it | nindent 2 }}
      containers:
        - args: [dashboard]
          {{- include "retainer.container" $it | nindent 10 }}
            - { name: RETAINER_DASHBOARD__HOST, value: 0.0.0.0 }
            - { name: RETAINER_DASHBOARD__PORT, value: "8050" }
            - { name: RETAINER_DASHBOARD__STORE, value: /data/store }
          ports: [{ name: http, containerPort: 8050 }]
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 10 }
          readinessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 10 }
          volumeMounts:
            {{- include "retainer.mounts" $it | nindent 12 }}
            - { name: models, mountPath: /models, readOnly: true }
            - { name: data, mountPath: /data }
      volumes:
        {{- include "retainer.volumes" $it | nindent 8 }}
        {{- include "retainer.models" $it | nindent 8 }}
        - { name: data, persistentVolumeClaim: { claimName: {{ include "retainer.name" $it }} } }
