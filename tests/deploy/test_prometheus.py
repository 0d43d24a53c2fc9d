"""The alert rules, the panels' queries and the scrape config, checked by promtool."""

import shutil

import pytest
import yaml

from tests.deploy.images import DEPLOY, run
from tests.deploy.queries import PANEL_QUERIES, RULES, RULES_FILE

pytestmark = pytest.mark.skipif(
    not shutil.which("promtool"), reason="promtool, from Prometheus, is not on PATH"
)

# Two hours of a healthy deployment, in promtool's notation: start+step x minutes.
HEALTHY = {
    'up{job="retainer-serving"}': "1+0x120",
    "up{WORKER}": "1+0x120",
    "retainer_waits_total{WORKER}": "0+0x100 9+0x20",  # a short outage
    'retainer_step_seconds_count{WORKER,step="decode"}': "0+120x120",
    'retainer_model_version{WORKER,model="churn"}': "1+0x120",
    'retainer_model_version{WORKER,model="upgrade"}': "0+0x120",  # one model is enough
    "retainer_lag_events{WORKER}": "0+0x100 900000+0x20",  # a daily file has just come
    'retainer_feed_late_days{WORKER,feed="calls"}': "0+0x120",
    'retainer_feed_unhealthy_days{WORKER,feed="calls"}': "0+0x120",
    "retainer_event_wait_seconds{WORKER}": "0+0x118 60+60x2",
    'retainer_day_close_wait_seconds{WORKER,feed="calls"}': "0+0x110 60+60x10",
    'retainer_rule_held{WORKER,rule="retention"}': "0+0x120",
    "retainer_damaged_profiles{WORKER}": "0+0x120",
    'retainer_events_total{WORKER,topic="calls"}': "0+1000000x120",
    'retainer_events_total{WORKER,topic="subscribers"}': "0+1000x120",
    'retainer_dead_letters_total{WORKER,topic="subscribers",reason="invalid"}': "0+5x120",
    'retainer_dead_letters_total{WORKER,topic="subscribers",reason="no_known_field"}': "0+5x120",
    'retainer_usage_events_total{WORKER,feed="calls",outcome="filled"}': "0+900x120",
    'retainer_usage_events_total{WORKER,feed="calls",outcome="lower"}': "0+50x120",
    "retainer_unscored_total{WORKER}": "0+0x120",
    "retainer_rewinds_total{WORKER}": "0+0x120",
}
# Alert -> the series that differ, by a part of their names.
FAULTS = {
    "RetainerNoWorker": {"up{WORKER}": "1+0x100 stale"},
    "RetainerWorkerWaiting": {"waits": "0+0x100 30+30x20", "decode": "0+120x100 12000+0x20"},
    "RetainerWorkerStalled": {"decode": "0+120x100 12000+0x20"},
    "RetainerModelServerDown": {"retainer-serving": "1+0x100 0+0x20"},
    "RetainerNoModel": {"churn": "0+0x120"},
    "RetainerLagging": {"lag": "0+10000x120"},
    "RetainerFeedLate": {"late_days": "1+0x120"},
    "RetainerFeedIncomplete": {"unhealthy": "1+0x120"},
    "RetainerAlertStorm": {"rule_held": "1+0x120"},
    "RetainerDeadLetters": {"invalid": "0+50x120"},
    "RetainerNoKnownField": {"no_known_field": "0+50x120"},
    "RetainerEventsWaiting": {"event_wait": "0+0x110 60+60x10"},
    "RetainerDayNotClosing": {"close_wait": "0+60x120"},
    "RetainerDamagedProfiles": {"damaged": "1+0x120"},
    "RetainerTotalsGoDown": {"lower": "0+400x120"},
    "RetainerUnscored": {"unscored": "0+30x120"},
    "RetainerRedisLostWrites": {"rewinds": "0+0x110 1+0x10"},
}


def scenario(alert):
    def values(name):
        changed = (value for part, value in FAULTS.get(alert, {}).items() if part in name)
        return next(changed, HEALTHY[name])

    worker = 'job="retainer-worker",instance="a"'
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "interval": "1m",
        "input_series": [
            {"series": name.replace("WORKER", worker), "values": values(name)} for name in HEALTHY
        ],
        "promql_expr_test": [{"expr": query, "eval_time": "2h", "exp_samples": firing}],
    }


def test_each_fault_fires_its_alert_alone_and_health_fires_none(tmp_path):
    assert FAULTS.keys() == {rule["alert"] for rule in RULES}
    tests = {"rule_files": [str(RULES_FILE)], "tests": [*map(scenario, [None, *FAULTS])]}
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump(tests))
    run("promtool", "test", "rules", tmp_path / "tests.yaml")


def test_the_panels_queries_parse(tmp_path):
    rules = [{"record": f"panel_{n}", "expr": query} for n, query in enumerate(PANEL_QUERIES)]
    (tmp_path / "panels.yaml").write_text(
        yaml.safe_dump({"groups": [{"name": "p", "rules": rules}]})
    )
    run("promtool", "check", "rules", tmp_path / "panels.yaml")


def test_the_scrape_config_loads_the_rules(tmp_path):
    shutil.copy(RULES_FILE, tmp_path)
    config = shutil.copy(DEPLOY / "compose/prometheus.yaml", tmp_path)
    assert f"{len(RULES)} rules found" in run("promtool", "check", "config", config).stdout
