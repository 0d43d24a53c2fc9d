"""MLT-DAE on public tables: the paper's experiments, and the default preset against LightGBM."""
