"""Both networks keep the contract when loaded as TensorFlow Serving loads them."""

import msgspec
import numpy as np
import pytest
import tensorflow as tf
from msgspec.structs import replace
from scipy.special import logit
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from retainer.schemas.contract import (
    DESCRIBE,
    EXPLAIN,
    FEATURE_VERSION,
    HANDSET_SLOTS,
    MAX_BATCH,
    PREDICT,
    STEPS,
    Description,
    ModelInput,
)
from retainer.training.calibration import calibrate
from retainer.training.export import BLOCK_ROWS, WARM_UP_FILE, export
from retainer.training.mlt_dae import fit_mlt_dae
from retainer.training.mrpm import fit_mrpm
from retainer.training.mrpm.presets import PRESETS
from retainer.training.network import take_rows

ROWS = 1501  # odd, so that a median is one of the values
NUMBERS = [ModelInput(name, "number", name) for name in ("cause", "noise", "age")]
CATEGORIES = [ModelInput("plan", "category", "plan")]


def planted_rows(with_tensors):
    rng = np.random.default_rng(0)
    inputs = {
        "numbers": rng.normal(size=(ROWS, 3)).astype(np.float32),
        "categories": rng.choice(["pré", "post", ""], (ROWS, 1), p=[0.6, 0.3, 0.1]).astype(object),
    }
    labels = (inputs["numbers"][:, 0] + rng.normal(0, 0.3, ROWS) > 1).astype(int)
    inputs["numbers"][::7, 1] = np.nan
    if with_tensors:
        inputs["calls"], inputs["data"] = rng.random((2, ROWS, STEPS, 4), np.float32)
        handsets = (ROWS, HANDSET_SLOTS, 2)
        inputs["handset_categories"] = rng.choice(["a", "b", ""], handsets).astype(object)
        inputs["handset_numbers"] = rng.random(handsets, np.float32)
    return inputs, labels


class Exported:
    def __init__(self, model, folder):
        self.inputs, labels = planted_rows(with_tensors=model == "upgrade")
        data = (self.inputs, labels, self.inputs, labels)
        groups = ["cause", "noise", "age", "plan"]
        if model == "upgrade":
            names = [column.name for column in NUMBERS]
            recipe = PRESETS["default"]
            self.network = fit_mrpm(*data, number_names=names, recipe=recipe, max_epochs=15)
            groups += ["call_pattern", "data_pattern", "handset"]
        else:
            self.network = fit_mlt_dae(*data, classes=2, positive=1, max_epochs=6)
        tensors = [name for name in self.inputs if name not in ("numbers", "categories")]
        self.description = Description(model, FEATURE_VERSION, NUMBERS, CATEGORIES, groups, tensors)
        self.logits = self.network.logits(self.inputs)
        self.calibration = calibrate(self.logits, labels == 1)
        self.folder = folder
        export(folder, self.network, self.description, self.calibration, self.inputs)
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        with self.session.graph.as_default():
            self.graph = tf.compat.v1.saved_model.loader.load(self.session, ["serve"], str(folder))

    def call(self, name, inputs):
        signature = self.graph.signature_def[name]
        assert set(signature.inputs) == set(inputs)
        return self.session.run(
            {key: output.name for key, output in signature.outputs.items()},
            {signature.inputs[key].name: cells for key, cells in inputs.items()},
        )

    def rows(self, rows):
        return take_rows(self.inputs, rows)


@pytest.fixture(scope="module", params=["upgrade", "churn"])
def model(request, tmp_path_factory):
    exported = Exported(request.param, tmp_path_factory.mktemp("model") / "1")
    yield exported
    exported.session.close()


def test_predict_and_explain_each_have_an_xla_core_without_text(model):
    functions = model.graph.graph_def.library.function
    compiled = [f for f in functions if "_XlaMustCompile" in f.attr and f.attr["_XlaMustCompile"].b]
    assert len(compiled) == 2 + len(model.network.branches)
    assert all(arg.type != tf.string for f in compiled for arg in f.signature.input_arg)
    assert not any("Cudnn" in node.op for f in functions for node in f.node_def)


def test_predictions_are_the_calibrated_network(model):
    served = model.call(PREDICT, model.inputs)
    assert served.keys() == {"probability", "percentile"}
    expected = model.calibration.probability(model.logits)
    np.testing.assert_allclose(served["probability"], expected, atol=1e-5)
    ranks = 100 * (model.logits.argsort().argsort() + 0.5) / ROWS
    np.testing.assert_allclose(served["percentile"], ranks, atol=1.5)
    assert abs((served["percentile"] >= 98).sum() - 0.02 * ROWS) <= 3


def test_percentiles_rise_strictly_with_the_logit(model):
    order = model.logits.argsort()
    rises = np.diff(model.call(PREDICT, model.inputs)["percentile"][order])
    assert (rises[np.diff(model.logits[order]) > 1e-3] > 0).all()


@pytest.mark.parametrize("count", [0, 1, 9, 65, 300])
def test_a_row_does_not_depend_on_its_batch(model, count):
    whole = model.call(PREDICT, model.rows(slice(MAX_BATCH)))
    rows = np.random.default_rng(count).permutation(MAX_BATCH)[:count]
    part = model.call(PREDICT, model.rows(rows))
    np.testing.assert_allclose(part["probability"], whole["probability"][rows], atol=2e-6)
    np.testing.assert_allclose(part["percentile"], whole["percentile"][rows], atol=1e-3)


@pytest.mark.parametrize("number", [np.nan, 1e15, -3e38, np.inf])
@pytest.mark.parametrize("text", ["", "never seen"])
def test_outputs_are_finite_for_any_input(model, number, text):
    odd = {
        name: np.full_like(cells[:3], text if cells.dtype == object else number)
        for name, cells in model.inputs.items()
    }
    for output in (model.call(PREDICT, odd) | model.call(EXPLAIN, odd)).values():
        assert np.isfinite(output).all()


def test_an_effect_is_the_fall_of_the_logit_when_its_group_is_typical(model):
    rows = model.rows(slice(20))
    effects = model.call(EXPLAIN, rows)["effects"]
    assert effects.shape == (20, len(model.description.groups))
    numbers = rows["numbers"].copy()
    numbers[:, 0] = np.median(model.inputs["numbers"][:, 0])
    resets = {0: {"numbers": numbers}, 3: {"categories": np.full((20, 1), "pré", object)}}
    for group, reset in resets.items():
        now, typical = (
            logit(model.call(PREDICT, x)["probability"].astype(float)) for x in (rows, rows | reset)
        )
        np.testing.assert_allclose(effects[:, group], now - typical, atol=0.02)


def test_the_planted_cause_comes_first(model):
    effects = model.call(EXPLAIN, model.rows(model.logits.argsort()[-30:]))["effects"]
    assert (effects.argmax(axis=1) == 0).all()


def test_only_mlt_dae_fills_gaps(model):
    rows = model.rows(slice(20))
    explained = model.call(EXPLAIN, rows)
    assert ("filled" in explained) == (model.description.model == "churn")
    if "filled" in explained:
        seen = ~np.isnan(rows["numbers"])
        np.testing.assert_array_equal(explained["filled"][seen], rows["numbers"][seen])


def test_it_describes_itself(model):
    texts = model.call(DESCRIBE, {"request": np.zeros(2, np.int32)})["description"]
    assert [msgspec.json.decode(text, type=Description) for text in texts] == [
        replace(
            model.description,
            summary_width=32 if model.network.branches else 0,
            vocabularies=model.network.vocabularies,
        )
    ] * 2


def test_warm_up_runs_every_size_that_xla_will_see(model):
    warmed = set()
    for record in tf.data.TFRecordDataset(str(model.folder / WARM_UP_FILE)):
        request = PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        outputs = model.call(request.model_spec.signature_name, inputs)
        warmed.add((request.model_spec.signature_name, len(next(iter(outputs.values())))))
    assert warmed >= {(name, size) for name, sizes in BLOCK_ROWS.items() for size in sizes}
