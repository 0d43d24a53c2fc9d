# Your retainer.toml: --set-file settings=retainer.toml. It must name kafka.servers.
settings: ""

# Built from deploy/Dockerfile, and pushed where your cluster can pull them. Both are required.
images:
  worker: ""
  full: ""
  pullSecrets: [] # as in: [{name: my-registry}]

secrets:
  # A Secret with the keys redis-url and dashboard-token. With [kafka.sasl] in the settings, also
  # kafka-username and kafka-password. docs/message-formats.md has those for OAuth and a registry.
  credentials: retainer
  # A Secret with the certificates and keys that the settings name. They appear beside
  # retainer.toml, so name them without a folder: tls = { ca_file = "ca.pem" }.
  tlsFiles: ""

models:
  # A ReadWriteMany PersistentVolumeClaim for the model repository, writable by user 10001.
  claim: retainer-models

worker:
  replicas: 1 # the fewest, with autoscaling
  autoscaling:
    enabled: true # needs KEDA
    maxReplicas: 4 # more than an input topic has partitions would sit idle
    lagPerReplica: 50000 # events
  resources:
    requests: { cpu: "1", memory: 1Gi }
    limits: { memory: 2Gi }
  pod: {} # more fields of the pod's spec, such as nodeSelector, tolerations or affinity

serving:
  image: tensorflow/serving:2.21.0 # on GPUs, "-gpu" is added
  gpu: true # one NVIDIA GPU per replica
  replicas: 1
  resources:
    requests: { cpu: "2", memory: 4Gi }
    limits: { memory: 8Gi }
  pod:
    nodeSelector: { kubernetes.io/arch: amd64 }
    tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]

dashboard:
  storage: 10Gi # the log of alerts and their outcomes
  storageClass: "" # the cluster's default
  resources:
    requests: { cpu: 250m, memory: 1Gi }
    limits: { memory: 4Gi }
  pod: {}

# A pod for train, backfill and the other commands. It has no replica until you scale it up.
commands:
  resources:
    requests: { cpu: "2", memory: 8Gi }
  pod: {}

# Pod monitors, alert rules and a ConfigMap for Grafana's sidecar. Needs the Prometheus Operator.
monitoring:
  enabled: false
  labels: {} # those that your Prometheus selects by

networkPolicy:
  enabled: true
  # Who may scrape metrics. On the model server, that port also answers predictions.
  metricsFrom:
    - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } }
  # Who may open the dashboard, such as an ingress controller. `kubectl port-forward` always may.
  dashboardFrom: []
  # Egress rules for Kafka, Redis, and any schema registry or token endpoint.
  # With any, pods reach only those, DNS and the model server.
  egress: []
