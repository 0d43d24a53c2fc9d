"""What every entry of the table of predictions must have."""

import json
import subprocess
import sys
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np
import pytest
from typer.testing import CliRunner

import retainer.cli.backtest
import retainer.cli.models  # noqa: F401
from retainer.cli.app import app
from retainer.features.builder import derived_inputs
from retainer.features.labels import labels_after
from retainer.insights.export import score_table
from retainer.insights.scoreboard import Scoreboard
from retainer.profiles.batch import Profiles
from retainer.schemas.contract import MODELS, ModelName
from retainer.schemas.days import HORIZON_DAYS
from retainer.schemas.feeds import SHIPPED_FEEDS
from retainer.schemas.outputs import Score
from retainer.schemas.predictions import PREDICTIONS
from retainer.scoring.scores import Prediction, record_scores, score_messages
from retainer.settings.load import parse_settings
from retainer.settings.rules import AlertPolicy
from retainer.settings.training import ChurnLabel
from tests.builders import NOW_MS, TODAY, changes, closed_through, profile
from tests.deployment import environment


def test_the_table_is_in_the_order_of_the_stored_scores():
    assert tuple(PREDICTIONS) == MODELS == get_args(ModelName)


@pytest.mark.parametrize("model", PREDICTIONS)
def test_its_label_and_baselines_exist(model):
    spec, nobody = PREDICTIONS[model], Profiles.blank(["a", "b"])
    assert spec.wait_days >= HORIZON_DAYS
    assert set(spec.baselines.values()) <= {column.name for column in derived_inputs(SHIPPED_FEEDS)}
    assert labels_after(model, nobody, closed_through(TODAY), TODAY, ChurnLabel()).shape == (2,)


def test_an_undeclared_prediction_gets_nobody_elses_label():
    with pytest.raises(KeyError):
        labels_after("roaming", Profiles.blank(["a"]), closed_through(TODAY), TODAY, ChurnLabel())


@pytest.mark.parametrize("model", PREDICTIONS)
def test_its_score_is_stored_sent_ranked_and_exported_under_its_own_name(model):
    profiles, one = profile(changes(calls=[(TODAY, [1] * 4)])), np.ones(1, np.float32)
    scored = {model: Prediction(7, one / 4, one * 99)}
    record_scores(profiles, one > 0, np.array([TODAY], np.int32), scored, NOW_MS)
    profiles.fixed["active"] = 1
    profiles = Profiles.from_bytes(profiles.ids, profiles.to_bytes())

    sent = msgspec.json.encode(score_messages(profiles)[0])
    own = {"probability": 0.25, "percentile": 99, "version": 7}
    assert {m: json.loads(sent)[m] for m in MODELS} == dict.fromkeys(MODELS) | {model: own}
    board = Scoreboard()
    board.apply([msgspec.json.decode(sent, type=Score)], {})
    assert [m for m in MODELS if board.riskiest(m, 5)] == [model]
    row = score_table(profiles, AlertPolicy(), closed_through(TODAY), TODAY).row(0, named=True)
    assert [m for m in MODELS if row[f"{m}_version"]] == [model]


@pytest.mark.parametrize("model", PREDICTIONS)
def test_rules_and_commands_take_its_name(model):
    assert parse_settings({"rules": {"r": {"model": model, "top_percent": 1}}}).rules["r"].model
    assert f"--{model}-version" in CliRunner().invoke(app, ["backtest", "--help"]).stdout
    assert model in CliRunner().invoke(app, ["models", "promote", "--help"]).stdout


def test_what_was_stored_before_a_prediction_was_added_has_no_score_of_it():
    stored = (Path(__file__).parents[1] / "profiles" / "profile-format-3.bin").read_bytes()
    versions = Profiles.from_bytes(["007"], [stored]).scores["version"][0].tolist()
    assert versions == [3, 4] + [0] * (len(MODELS) - 2)
    old = b'{"subscriber_id":"a","as_of":"2024-10-04","scored_at_ms":1,"active":true,"churn":null}'
    assert not any(map(msgspec.json.decode(old, type=Score).of, MODELS))


@pytest.mark.skipif("renewal" in PREDICTIONS, reason="this is that run")
def test_all_this_holds_with_a_prediction_that_only_the_test_declares():
    command = [sys.executable, "-m", "tests.contract.third_prediction", "pytest", "-v", __file__]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert done.stdout.count("[renewal] PASSED") == 3
