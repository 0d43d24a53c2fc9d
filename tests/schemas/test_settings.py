import re
import tomllib

import pytest

from retainer.schemas.errors import RetainerError
from retainer.settings.example import example_settings
from retainer.settings.load import RUNNING_FILE, Running, announced, load_settings, parse_settings
from retainer.settings.root import Settings


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text="", **variables):
        (tmp_path / "retainer.toml").write_text(text, encoding="utf-8")
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return load_settings()

    return load


RULE = '[rules.r]\nmodel = "churn"\n'


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('[kafka]\nserver = "a:1"', "kafka.server. Did you mean servers?"),
        ('[kafka]\nservers = "no-port"', "kafka.servers"),
        ('time_zone = "Mars/Base"', "time_zone"),
        ('[worker]\ngrace_hours = "soon"', "worker.grace_hours"),
        ("[kafka", "retainer.toml"),
        ('[attributes]\nx = "numbr"', "attributes.x.type"),
        ('[attributes]\ndate = "number"', "'date'"),
        ('[kafka.fields.calls]\nsubscriber = "msisdn"', "kafka.fields.calls"),
        ('[kafka.fields.calls]\nin_calls = "out_calls"', "same name"),
        ('[kafka.sasl]\nmechanism = "PLAIN"\nusername = "u"\npassword = "hunter2"', "kafka.tls"),
        ('[redis]\nurl = "u:hunter2@host"', "redis.url"),
        *((f'[redis]\nurl = "redis://:{c}hunter2@host:1"', "percent-encoded") for c in "/?#["),
        ('[kafka]\ntopics = { calls = "usage", data = "usage" }', "two kinds of message"),
        (RULE + "top_percent = 2\ntopic = 'retainer.withheld'", "two kinds of message"),
        (RULE, "rules.r: needs one of"),
        (RULE + "top_percnt = 2", "Did you mean top_percent?"),
        (RULE + "probability = 40", "rules.r.probability"),
        (RULE + "probability = 0.4\nrearm_probability = 0.5", "rearm_probability"),
        (RULE + "top_percent = 2\nwhere = { region = 'north' }", "'region' is not declared"),
        (RULE + "top_percent = 2\nwhere = { age = 'old' }", "'age' is a number"),
        (RULE + "expected_loss = 10", "value_attribute"),
    ],
)
def test_a_mistyped_setting_is_one_line_that_names_it(load, text, named):
    with pytest.raises(RetainerError, match=re.escape(named)) as caught:
        load(text)
    assert "\n" not in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_variables_override_the_file_and_keep_its_other_settings(load):
    settings = load(
        '\ufeff[kafka]\nservers = "a:1"\ngroup = "g"',
        RETAINER_KAFKA__SERVERS="b:2",
        RETAINER_REDIS__CLUSTER="true",
        RETAINER_ALERTS__QUIET_HOURS='["21:00", "08:00"]',
    )
    assert (settings.kafka.servers, settings.kafka.group, settings.redis.cluster) == (
        "b:2",
        "g",
        True,
    )
    assert settings.alerts.quiet_hours[0].hour == 21


def test_a_password_that_looks_like_json_stays_text(load):
    text = '[kafka.sasl]\nmechanism = "PLAIN"\nusername = "u"\nwithout_tls = true'
    password = load(text, RETAINER_KAFKA__SASL__PASSWORD="1234").kafka.sasl.password
    assert password.get_secret_value() == "1234"


def test_a_variable_may_change_one_default_rule_and_keep_the_rest(load):
    rules = load(RETAINER_RULES__RETENTION__TOP_PERCENT="5").rules
    assert (rules["retention"].top_percent, rules["upgrade"].top_percent) == (5, 2)


@pytest.mark.parametrize("name", ["RETAINER_KAFKA_SERVERS", "RETAINER_KAFKA__SERVER"])
def test_a_mistyped_variable_is_named(load, name):
    with pytest.raises(RetainerError, match=r"RETAINER_KAFKA_SERVERS|kafka\.server"):
        load(**{name: "a:1"})


def test_what_a_killed_run_left_behind_is_ignored(load):
    RUNNING_FILE.parent.mkdir()
    with announced(Running({"kafka": {"servers": "up:1"}})):
        assert load().kafka.servers == "up:1"
        left_behind = RUNNING_FILE.read_bytes()
    RUNNING_FILE.write_bytes(left_behind)
    assert load().kafka.servers is None


def test_the_example_file_states_the_defaults():
    assert parse_settings(tomllib.loads(example_settings())) == Settings()
