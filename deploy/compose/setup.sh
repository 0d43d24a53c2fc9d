#!/bin/sh
# Makes the working folder, and a .env with new secrets. It keeps a .env that exists.
set -eu
cd "$(dirname "$0")"
umask 077
mkdir -p work/models

# The containers run as you, so that they and you can both write in work/. Never as root.
owner="$(id -u):$(id -g)"
if [ "$(id -u)" = 0 ]; then
    owner=10001:10001
    chown -R "$owner" work
fi

secret() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }
[ -e .env ] || cat >.env <<END
RUN_AS=$owner
REDIS_PASSWORD=$(secret)
DASHBOARD_TOKEN=$(secret)
GRAFANA_PASSWORD=$(secret)
END
echo "The dashboard's token and Grafana's password are in $PWD/.env"
