"""Data sets, MRPM, MLT-DAE, evaluation, export and backtest."""

import os

# TensorFlow reads these as it loads. It announces oneDNN at any log level, and gains nothing
# from it on networks this small.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
