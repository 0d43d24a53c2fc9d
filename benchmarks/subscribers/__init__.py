"""Both models on simulated subscribers: the MRPM paper's experiments, and LightGBM beside them."""

import retainer.training  # noqa: F401 (it quiets TensorFlow, so it must come before Keras)
