# Retainer on one host. Run ./setup.sh first; docs/deployment.md has the steps after it.
name: retainer

x-service: &service
  restart: unless-stopped
  logging: { driver: local } # it rotates

x-confined: &confined
  user: ${RUN_AS:?run ./setup.sh first}
  init: true # without it, a process that has no handler for SIGTERM ignores it
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-retainer: &retainer
  <<: *confined
  build: { context: ../.., dockerfile: deploy/Dockerfile, target: full }
  platform: linux/amd64 # Faust has no wheel for Linux on Arm
  volumes: ["./work:/srv/retainer"]
  environment:
    RETAINER_KAFKA__SERVERS: kafka:19092
    RETAINER_REDIS__URL: redis://:${REDIS_PASSWORD:?run ./setup.sh first}@redis:6379
    RETAINER_SERVING__ADDRESS: dns:///serving:8500
    RETAINER_SERVING__MODELS: /srv/retainer/models
    RETAINER_WORKER__HTTP_HOST: 0.0.0.0
    RETAINER_WORKER__HTTP_PORT: 9100
    RETAINER_DASHBOARD__HOST: 0.0.0.0
    RETAINER_DASHBOARD__PORT: 8050
    RETAINER_DASHBOARD__TOKEN: ${DASHBOARD_TOKEN:?run ./setup.sh first}
  depends_on:
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }

services:
  # For commands, as in: docker compose run --rm retainer status
  retainer:
    <<: *retainer
    profiles: [commands]

  worker:
    <<: [*service, *retainer]
    build: { context: ../.., dockerfile: deploy/Dockerfile, target: worker }
    volumes: ["./work:/srv/retainer:ro"]
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 30s # above worker.stop_timeout_s

  dashboard:
    <<: [*service, *retainer]
    command: [dashboard]
    ports: ["127.0.0.1:8050:8050"]

  serving:
    <<: [*service, *confined]
    image: tensorflow/serving:2.21.0
    platform: linux/amd64
    # In place of the image's script, which passes no signal on.
    entrypoint:
      - tensorflow_model_server
      - --port=8500
      - --rest_api_port=8501
      - --model_config_file=/models/models.config
      - --model_config_file_poll_wait_seconds=2
      - --allow_version_labels_for_unavailable_models=true # or it cannot start with labels
      - --grpc_max_threads=256 # it refuses calls beyond these, and a worker makes up to 32
      - --enable_batching=true
      - --batching_parameters_file=/etc/serving/batching.config
      - --monitoring_config_file=/etc/serving/monitoring.config
    command: [--xla_cpu_compilation_enabled=true]
    environment: { HOME: /tmp, XLA_FLAGS: --xla_cpu_prefer_vector_width=512 }
    volumes: ["./work/models:/models:ro", "../chart/serving:/etc/serving:ro"]
    ports: ["127.0.0.1:8500:8500"]

  kafka:
    <<: *service
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_RETENTION_HOURS: 720 # workers that are down for longer lose events
    volumes: ["kafka:/var/lib/kafka/data"]
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/19092"]
      interval: 5s
      retries: 30

  redis:
    <<: *service
    image: redis:8.2.3
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD}
      - --maxmemory-policy
      - noeviction
      - --appendonly # a backfill is not in Kafka, and could not be read again
      - "yes"
      - --save
      - ""
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: ["redis:/data"]
    stop_grace_period: 1m
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      retries: 120 # it does not answer while it loads its file

  prometheus:
    <<: *service
    image: prom/prometheus:v3.7.3
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../chart/monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *service
    image: grafana/grafana:12.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./setup.sh first}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/retainer.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/retainer.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/retainer.yaml:ro
      - ../chart/monitoring/grafana.json:/etc/dashboards/retainer.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

volumes: { kafka: {}, redis: {}, prometheus: {}, grafana: {} }
