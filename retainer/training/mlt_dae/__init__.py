"""MLT-DAE: a denoising autoencoder that fills gaps and classifies from one shared code.

Li Guo, Yuan Wen and Wang Huaichao, "Civil aviation passenger loss prediction model for incomplete
data". Nothing here imports TensorFlow: it runs on any Keras backend.
"""

from retainer.training.mlt_dae.fitting import fit_mlt_dae

__all__ = ["fit_mlt_dae"]
