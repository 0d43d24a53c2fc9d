"""`retainer train` on whole history folders."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from retainer.features.inputs import why_unfeedable
from retainer.history.simulator import simulate
from retainer.schemas.days import to_date
from retainer.schemas.errors import RetainerError
from retainer.schemas.feeds import SHIPPED_FEEDS
from retainer.serving.repository import ModelRepository
from retainer.settings.load import parse_settings
from retainer.settings.training import EXAMPLE, TrainingSettings
from retainer.training.pipeline import train
from retainer.training.splits import UntrainableError

LAST_DAY = 20_500
HOSTILE = "<script>alert(1)</script>"


def settings_for(folder, **training):
    training = {"max_epochs": 2} | training
    return parse_settings({"serving": {"models": str(folder / "models")}, "training": training})


def rewrite(folder, source, change):
    (path,) = (folder / source).iterdir()
    change(pl.read_parquet(path)).write_parquet(path)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    simulate(folder, 800, 1, last_day=LAST_DAY, days=240)
    rewrite(
        folder,
        "subscribers",
        lambda rows: rows.with_columns(pl.col("plan").replace("premium", HOSTILE)),
    )
    return folder


@pytest.fixture
def copy(history, tmp_path):
    return shutil.copytree(history, tmp_path / "history")


@pytest.fixture(scope="module")
def trained(history, tmp_path_factory):
    return train(history, settings_for(tmp_path_factory.mktemp("first")), seed=5)


def test_both_models_go_live_with_metrics_and_references(trained):
    served = ModelRepository(trained.report.parents[1]).served()
    assert {model: entry.labels for model, entry in served.items()} == {
        "churn": {"live": 1},
        "upgrade": {"live": 1},
    }
    for found in trained.findings.values():
        described = found.description
        names = {column.name for column in described.numbers + described.categories}
        assert described.references.keys() == names | {"probability"}
        assert not names & {"left", "opted_out", "opted_in", "account_id", "gender"}
        assert described.metrics["auc"] > 0.5
        assert described.simulated
        assert (
            0
            < np.sum(described.idle_ranks[4:])
            < np.sum(described.idle_ranks)
            <= len(found.positive)
        )
        assert why_unfeedable(described, parse_settings({})) is None


def test_probabilities_average_to_the_base_rate(trained):
    for found in trained.findings.values():
        probability = next(iter(found.scores.values()))
        assert probability.mean() == pytest.approx(found.positive.mean(), rel=0.1)


def test_the_report_is_self_contained_and_keeps_users_text_as_text(trained):
    page = trained.report.read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in page
    assert "<script" not in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 6
    for words in ("simulated", "LightGBM", "Days since last use", "prepaid", "favourite_app"):
        assert words in page


@pytest.mark.slow
def test_the_command_repeats_for_a_seed_and_prints_no_library_noise(history, tmp_path):
    # In processes of their own: TensorFlow's rounding follows options that other tests have set.
    clean = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}

    def run(folder):
        folder.mkdir()
        done = subprocess.run(
            [sys.executable, "-m", "retainer", "train", str(history), "--seed", "5"],
            cwd=folder,
            env=clean | {"RETAINER_TRAINING__MAX_EPOCHS": "2"},
            capture_output=True,
            text=True,
            check=True,
        )
        [report] = (folder / "models/reports").iterdir()
        return done, hashlib.sha256(report.read_bytes()).hexdigest()

    with ThreadPoolExecutor() as pool:
        (done, first), (_, second) = pool.map(run, (tmp_path / "first", tmp_path / "second"))
    assert first == second  # the charts hold every curve's points, so the scores are equal too
    assert "upgrade: epoch 2" in done.stderr
    ours = (
        r"(Reading|Building|(calls|data|sms|topups|balance|subscribers|handsets|churn|upgrade):) "
    )
    assert [line for line in done.stderr.splitlines() if not re.match(ours, line)] == []
    assert "churn version 1 (live)" in done.stdout


def test_churn_trains_on_calls_and_undated_attributes_alone(copy, tmp_path):
    shutil.rmtree(copy / "handsets")
    shutil.rmtree(copy / "data")
    rewrite(
        copy, "subscribers", lambda rows: rows.drop("date").unique("subscriber_id", keep="first")
    )
    done = train(copy, settings_for(tmp_path, segments=["gender"]))
    assert {segment.attribute for segment in done.findings["churn"].segments} == {"gender"}
    assert (done.versions, done.skipped) == (
        {"churn": 1},
        {"upgrade": "the history has no handsets"},
    )
    described = done.findings["churn"].description
    attributes = {c.name for c in described.numbers + described.categories if c.kind != "derived"}
    assert attributes == {"age", "joined"}  # those declared unchanging, less gender
    assert not {"data_use", "handset"} & set(described.groups)
    assert "Undated values of contract_end" in done.report.read_text(encoding="utf-8")


def test_the_papers_mrpm_trains_on_one_feed_without_attributes(copy, tmp_path):
    shutil.rmtree(copy / "calls")
    shutil.rmtree(copy / "subscribers")
    rewrite(copy, "handsets", lambda rows: rows.filter(pl.col("date") <= to_date(LAST_DAY - 20)))
    done = train(copy, settings_for(tmp_path, models=["upgrade"], preset="paper"))
    described = done.findings["upgrade"].description
    assert (described.preset, described.categories) == ("paper", [])
    assert described.trained_through <= to_date(LAST_DAY - 20)  # later replacements are unknown
    assert described.groups == ["handset_age", "data_pattern", "handset"]


def test_too_little_history_says_how_much_is_needed(tmp_path):
    simulate(tmp_path / "short", 50, last_day=LAST_DAY, days=80)
    with pytest.raises(RetainerError, match=r"churn: it needs 150 days.*upgrade: it needs 90 days"):
        train(tmp_path / "short", settings_for(tmp_path))


def test_a_history_without_replacements_is_a_clear_message(copy, tmp_path):
    rewrite(copy, "handsets", lambda rows: rows.unique("subscriber_id", keep="first"))
    with pytest.raises(RetainerError, match="0 replaced their handset"):
        train(copy, settings_for(tmp_path, models=["upgrade"]))


def test_a_history_without_usage_points_to_table_train(copy, tmp_path):
    for feed in SHIPPED_FEEDS:
        shutil.rmtree(copy / feed.name)
    with pytest.raises(RetainerError, match="retainer table train"):
        train(copy, settings_for(tmp_path))


def test_an_unknown_segment_is_refused_before_anything_is_read(tmp_path):
    with pytest.raises(RetainerError, match="'tariff' is not one of"):
        train(tmp_path / "absent", settings_for(tmp_path, segments=["tariff"]))


def test_the_example_settings_are_the_defaults():
    example = tomllib.loads(re.sub(r"(?m)^# ?", "", EXAMPLE))
    assert parse_settings(example).training == TrainingSettings(segments=["plan"])


def test_erased_subscribers_give_no_examples(history, tmp_path, monkeypatch):
    everyone = pl.read_parquet(history / "subscribers")["subscriber_id"].unique().sort()
    erased, seen = set(everyone[::2]), set()

    def note(earlier, later, seed):
        seen.update(earlier.ids, later.ids)
        raise UntrainableError("that is enough")

    monkeypatch.setattr("retainer.training.pipeline.split_examples", note)
    with pytest.raises(RetainerError, match="enough"):
        train(history, settings_for(tmp_path), erased=erased)
    assert len(seen) > 200
    assert not seen & erased
