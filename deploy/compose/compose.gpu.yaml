# Serves the models on an NVIDIA GPU: docker compose -f compose.yaml -f compose.gpu.yaml up -d
services:
  serving:
    image: tensorflow/serving:2.21.0-gpu
    command: [--xla_gpu_compilation_enabled=true]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]
