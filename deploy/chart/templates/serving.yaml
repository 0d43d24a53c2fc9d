{{- $it := list $ "serving" }}
{{- $gpu := .Values.serving.gpu }}
apiVersion: v1
kind: ConfigMap
{{ include "retainer.metadata" $it }}
data:
  {{- (.Files.Glob "serving/*").AsConfig | nindent 2 }}
---
apiVersion: v1
kind: Service
{{ include "retainer.metadata" $it }}
spec:
  clusterIP: None # behind one address, a worker's connection would stick to one replica
  publishNotReadyAddresses: true # so that `retainer models` waits for a replica that is starting
  selector:
    {{- include "retainer.selector" $it | nindent 4 }}
  ports: [{ name: grpc, port: 8500 }]
---
apiVersion: apps/v1
kind: Deployment
{{ include "retainer.metadata" $it }}
spec:
  replicas: {{ .Values.serving.replicas }}
  {{- if $gpu }}
  strategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } # there may be no spare GPU
  {{- end }}
  {{- include "retainer.pod" $it | nindent 2 }}
      shareProcessNamespace: true # as process 1, the server would ignore SIGTERM
      containers:
        - name: serving
          image: {{ .Values.serving.image }}{{ if $gpu }}-gpu{{ end }}
          # In place of the image's script, which passes no signal on.
          command:
            - tensorflow_model_server
            - --port=8500
            - --rest_api_port=8501
            - --model_config_file=/models/models.config
            - --model_config_file_poll_wait_seconds=2
            - --allow_version_labels_for_unavailable_models=true # or it cannot start with labels
            # It refuses calls beyond these, and a worker makes up to 32.
            - --grpc_max_threads={{ max 256 (mul 40 (max .Values.worker.replicas .Values.worker.autoscaling.maxReplicas)) }}
            - --enable_batching=true
            - --batching_parameters_file=/etc/serving/batching.config
            - --monitoring_config_file=/etc/serving/monitoring.config
            - --xla_{{ $gpu | ternary "gpu" "cpu" }}_compilation_enabled=true
            # Clients look for new replicas only when a connection ends.
            - --grpc_channel_arguments=grpc.max_connection_age_ms=60000
          env:
            - { name: HOME, value: /tmp }
            - { name: XLA_FLAGS, value: --xla_cpu_prefer_vector_width=512 }
          ports: [{ name: grpc, containerPort: 8500 }, { name: metrics, containerPort: 8501 }]
          # It opens its ports once the models are loaded and warm.
          startupProbe: { tcpSocket: { port: grpc }, periodSeconds: 5, failureThreshold: 120 }
          livenessProbe: { tcpSocket: { port: grpc } }
          readinessProbe: { tcpSocket: { port: grpc } }
          {{- $needed := $gpu | ternary (dict "limits" (dict "nvidia.com/gpu" 1)) (dict) }}
          resources: {{ mergeOverwrite $needed .Values.serving.resources | toJson }}
          {{- include "retainer.confined" $it | nindent 10 }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: config, mountPath: /etc/serving, readOnly: true }
            - { name: models, mountPath: /models, readOnly: true }
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: config, configMap: { name: {{ include "retainer.name" $it }} } }
        {{- include "retainer.models" $it | nindent 8 }}
