{{- $it := list $ "commands" }}
apiVersion: apps/v1
kind: Deployment
{{ include "retainer.metadata" $it }}
spec:
  replicas: 0
  {{- include "retainer.pod" $it | nindent 2 }}
      shareProcessNamespace: true # as process 1, sleep would ignore SIGTERM
      containers:
        - command: [sleep, infinity]
          {{- include "retainer.container" $it | nindent 10 }}
          volumeMounts:
            {{- include "retainer.mounts" $it | nindent 12 }}
            - { name: models, mountPath: /models }
      volumes:
        {{- include "retainer.volumes" $it | nindent 8 }}
        {{- include "retainer.models" $it | nindent 8 }}
