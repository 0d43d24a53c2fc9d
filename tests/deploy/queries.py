"""The PromQL in the alert rules and the Grafana dashboard."""

import json

import yaml

from tests.deploy.images import DEPLOY

RULES_FILE = DEPLOY / "chart/monitoring/alerts.yaml"
RULES = yaml.safe_load(RULES_FILE.read_text())["groups"][0]["rules"]

_PANELS = json.loads((RULES_FILE.parent / "grafana.json").read_text())["panels"]
PANEL_QUERIES = [
    target["expr"].replace("$__rate_interval", "1m")
    for panel in _PANELS
    for target in panel["targets"]
]
