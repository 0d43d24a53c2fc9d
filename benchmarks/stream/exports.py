"""Trains once, and exports the same weights twice: our way, and with Keras's stock exporter.

Usage: python -m benchmarks.stream.exports FOLDER
"""

import json
import sys
from pathlib import Path
from unittest import mock

import keras
import msgspec
import tensorflow as tf

from benchmarks.stream.rivals.packed import FEEDS
from benchmarks.stream.rivals.stock import SIDECAR
from retainer.history.simulator import simulate
from retainer.schemas.days import today
from retainer.schemas.vocabulary import codes_by_word
from retainer.settings.load import parse_settings
from retainer.training import pipeline
from retainer.training.export import export


def export_stock(root, network, description, calibration, sample):
    specs = {
        name: tf.TensorSpec((None, *cells.shape[1:]), cells.dtype, name)
        for name, cells in network.encode(sample).items()
    }
    archive = keras.export.ExportArchive()
    archive.track(network.core)
    archive.add_endpoint("serve", lambda inputs: network.core(inputs)["logit"], [specs])
    archive.write_out(str(root / description.model / "1"), verbose=False)
    sidecar = {
        "description": msgspec.to_builtins(description),
        "codes": {name: list(map(codes_by_word, of)) for name, of in network.vocabularies.items()},
        "slope": calibration.slope,
        "intercept": calibration.intercept,
        "knots": calibration.knots.tolist(),
        "ranks": calibration.rank_logits.tolist(),
    }
    (root / description.model / SIDECAR).write_text(json.dumps(sidecar))


def main(folder):
    def export_both(destination, *fitted):
        export(destination, *fitted)
        export_stock(folder / "stock", *fitted)

    settings = parse_settings({"serving": {"models": folder / "ours"}})
    simulate(
        folder / "history", 10_000, seed=1, last_day=today(settings.time_zone) - 1, feeds=FEEDS
    )
    with mock.patch.object(pipeline, "export", export_both):
        pipeline.train(folder / "history", settings)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
