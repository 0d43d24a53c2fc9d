# Two images, built from the repository's root:
#   docker build -f deploy/Dockerfile --target worker -t retainer-worker:0.1.0 .
#   docker build -f deploy/Dockerfile --target full -t retainer:0.1.0 .
ARG PYTHON_IMAGE=python:3.12.12-slim-trixie

FROM ${PYTHON_IMAGE} AS build
ENV VIRTUAL_ENV=/opt/retainer UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /src
COPY pyproject.toml constraints.txt ./
RUN python -m pip install --no-cache-dir -c constraints.txt uv
RUN uv venv $VIRTUAL_ENV

FROM build AS build-wheel
COPY . .
RUN uv build --wheel

# Dependencies come before the wheel, so that a change to the code installs none of them again.
FROM build AS build-worker
RUN uv pip install -c constraints.txt --group worker
COPY --from=build-wheel /src/dist dist
RUN uv pip install --no-deps dist/*.whl

FROM build AS build-full
RUN uv pip install -c constraints.txt -r pyproject.toml
COPY --from=build-wheel /src/dist dist
RUN uv pip install --no-deps dist/*.whl

FROM ${PYTHON_IMAGE} AS runtime
# Caches go to /tmp, so that any user id can run it on a read-only file system.
ENV PATH=/opt/retainer/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba PYTHONUNBUFFERED=1
RUN install -d -o 10001 -g 10001 /srv/retainer
WORKDIR /srv/retainer
ENTRYPOINT ["retainer"]

FROM runtime AS worker
COPY --from=build-worker /opt/retainer /opt/retainer
USER 10001:10001
CMD ["worker"]

FROM runtime AS full
# For LightGBM
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-full /opt/retainer /opt/retainer
USER 10001:10001
CMD ["--help"]
