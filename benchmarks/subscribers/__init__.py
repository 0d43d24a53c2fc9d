"""Both models on simulated subscribers: the MRPM paper's experiments, and LightGBM beside them."""
