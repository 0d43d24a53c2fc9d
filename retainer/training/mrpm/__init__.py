"""MRPM, the multi-factor aware mobile terminal replacement prediction model.

Two LSTMs read the calls and the data use; a dense head joins them with the subscriber's attributes
and handsets. Nothing here imports TensorFlow: it runs on any Keras backend.
"""

from retainer.training.mrpm.fitting import fit_mrpm

__all__ = ["fit_mrpm"]
